# After elastic/cloud-on-k8s#4824.
description: Below 1.17 x-kubernetes-map-type fails kubectl's validation, and the server drops it.
steps:
  - apply: crd.yaml
    expect:
      - when: "..1.16"
        error: unknown field "x-kubernetes-map-type"
      - when: "1.19..1.21"
        warning: apiextensions.k8s.io/v1beta1 CustomResourceDefinition is deprecated
      - when: "1.22.."
        error: no matches for kind
  - name: apply it without kubectl's validation
    when: "..1.16"
    apply: crd.yaml
    validate: false
  - name: the extension is dropped
    when: "..1.16"
    assert:
      apiVersion: apiextensions.k8s.io/v1beta1
      kind: CustomResourceDefinition
      metadata: {name: augers.demo.example.com}
      spec:
        validation:
          openAPIV3Schema: {properties: {spec: {properties: {pick: {type: object, x-kubernetes-map-type: null}}}}}
  - name: the extension is stored
    when: "1.17..1.21"
    assert: crd.yaml
