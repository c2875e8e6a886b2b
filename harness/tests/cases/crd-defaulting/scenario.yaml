# After kubernetes/kubernetes#91872 and kubernetes-sigs/controller-tools#478.
description: Schema defaults work only through the v1 CRD API.
steps:
  - apply: v1beta1.yaml
    validate: false
    expect:
      - when: "..1.14"
        error: "default: Forbidden: default is not supported"
      - when: "..1.21"
        error: "default: Forbidden: must not be set"
      - error: no matches for kind
  - apply: v1.yaml
    expect:
      when: "..1.15"
      error: no matches for kind
  - apply: cr.yaml
    when: "1.16.."
  - assert: {apiVersion: demo.example.com/v1, kind: Clamp, metadata: {name: one}, spec: {size: 1}}
    when: "1.16.."
