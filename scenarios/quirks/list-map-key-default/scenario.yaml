# After kubernetes/kubernetes#91395 and prometheus-operator/prometheus-operator#3122.
description: From 1.18 a list-map key must be required or have a default, and only the v1 CRD API allows defaults.
tags: [quirk, crd]
steps:
  - name: an optional key, through v1beta1
    apply: v1beta1.yaml
    validate: false
    expect:
      - when: "1.18..1.21"
        error: must have a default or be a required property
      - when: "1.22.."
        error: no matches for kind
  - name: an optional key, through v1
    apply: v1.yaml
    validate: false
    expect:
      - when: "..1.15"
        error: no matches for kind
      - when: "1.18.."
        error: must have a default or be a required property
  - name: a default, through v1beta1
    apply: v1beta1-default.yaml
    validate: false
    expect:
      - when: "..1.14"
        error: "default: Forbidden: default is not supported"
      - when: "..1.21"
        error: "default: Forbidden: must not be set"
      - error: no matches for kind
  - name: a default, through v1
    apply: fixed-v1.yaml
    validate: false
    expect:
      when: "..1.15"
      error: no matches for kind
