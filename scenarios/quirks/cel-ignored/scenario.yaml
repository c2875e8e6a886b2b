# After clusternet/clusternet#821 and apecloud/kubeblocks#7505.
description: Below 1.25 the server drops a CRD's CEL rules, so an object that breaks them gets in.
tags: [quirk, crd]
steps:
  - name: apply a CRD with a rule
    apply: crd.yaml
    expect:
      - when: "..1.15"
        error: no matches for kind "CustomResourceDefinition" in version "apiextensions.k8s.io/v1"
      - when: "..1.22"
        error: unknown field "x-kubernetes-validations"
  - name: apply it without kubectl's validation
    when: "1.16..1.22"
    apply: crd.yaml
    validate: false
  - name: the rule is gone
    when: "1.16..1.24"
    assert: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: urns.demo.example.com}}
    cel: "!('x-kubernetes-validations' in self.spec.versions[0].schema.openAPIV3Schema.properties.spec)"
  - name: the rule is stored
    when: "1.25.."
    assert: crd.yaml
  - name: apply an object that breaks the rule
    when: "1.16.."
    apply: cr-invalid.yaml
    expect:
      when: "1.25.."
      error: rule broken
