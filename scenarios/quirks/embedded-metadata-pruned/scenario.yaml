# After kubernetes/kubernetes#103739.
description: The same schema keeps a template's labels as a v1beta1 CRD and prunes them as a v1 CRD.
tags: [quirk, crd]
steps:
  - apply: crd-v1beta1.yaml
    expect:
      when: "1.22.."
      error: no matches for kind
  - apply: cr-under-v1beta1.yaml
    when: "..1.21"
    validate: false
  - name: the labels are kept
    when: "..1.21"
    assert: cr-under-v1beta1.yaml
  - apply: crd-v1.yaml
    expect:
      when: "..1.15"
      error: no matches for kind
  - apply: cr-under-v1.yaml
    when: "1.16.."
    expect:
      when: "1.25.."
      error: 'strict decoding error: unknown field "spec.template.metadata.labels"'
  - name: apply it without validation
    when: "1.25.."
    apply: cr-under-v1.yaml
    validate: false
  - name: the labels are gone
    when: "1.16.."
    assert:
      apiVersion: demo.example.com/v1
      kind: Eyelet
      metadata: {name: one}
      spec: {template: {metadata: {labels: null}}}
