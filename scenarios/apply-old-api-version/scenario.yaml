description: Old manifests apply until their API goes. What they made outlives it; the manifests do not.
tags: [basic, deprecation]
steps:
  - name: apply an extensions/v1beta1 Deployment
    apply: deployment.yaml
    template: true
    expect:
      - when: 1.16..
        error: no matches for kind "Deployment"
  - name: it reads as apps/v1 and runs
    when: ..1.15
    assert:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: legacy}
      spec:
        selector:
          matchLabels: {app: legacy}
      status: {availableReplicas: 1}
  - name: apply a v1beta1 Ingress
    apply: ingress.yaml
    expect:
      - when: 1.22..
        error: no matches for kind "Ingress"
      - when: 1.19..
        warning: unavailable in v1.22+
      - noWarnings: true
  - when: ..1.21
    assert: {apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: web}}
  - include: across-1.22.yaml
    when: 1.21
