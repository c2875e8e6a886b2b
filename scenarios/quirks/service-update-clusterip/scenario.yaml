# After cisco-open/operator-tools#58.
description: Below 1.22 a Service cannot be replaced without its allocated clusterIP, as a naive reconciler tries to.
tags: [quirk]
steps:
  - apply: 1-service.yaml
  - name: replace the Service
    apply: 2-update.yaml
    mode: replace
    expect:
      - when: "..1.19"
        error: 'spec.clusterIP: Invalid value: "": field is immutable'
      - when: "..1.21"
        error: primary clusterIP can not be unset
  - name: the port is unchanged
    when: "..1.21"
    assert: 1-service.yaml
  - name: the port is changed
    when: "1.22.."
    assert: 2-update.yaml
