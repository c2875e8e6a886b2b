requires: [containers]
axes:
  ready: [true, false]
steps:
  - name: install
    helm: chart
    set: {readinessProbe: "${ready}"}
  - probe: service/web
    expect: {body: release}
  - name: upgrade
    helm: chart
    set: {readinessProbe: "${ready}", release: two}
