# After projectcalico/calico#4237 and argoproj/argo-rollouts#1067.
description: A CRD first written through v1beta1 keeps preserveUnknownFields, so its v1 successor installs but does not upgrade.
tags: [quirk, crd]
steps:
  - name: install the old release
    apply: 1-old.yaml
    expect:
      when: "1.22.."
      error: no matches for kind
  - name: apply the new release
    apply: 2-new.yaml
    expect:
      - when: "..1.15"
        error: no matches for kind
      - when: "..1.21"
        error: "spec.preserveUnknownFields: Invalid value: true: must be false in order to use defaults"
  - name: apply it with preserveUnknownFields set to false
    apply: 3-fixed.yaml
    expect:
      when: "..1.15"
      error: no matches for kind
