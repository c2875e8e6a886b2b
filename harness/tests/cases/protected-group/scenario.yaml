# After kubernetes-sigs/external-dns#2008.
description: A CRD under k8s.io without the approval annotation is flagged through v1beta1 and refused through v1.
steps:
  - apply: v1beta1.yaml
    expect:
      when: "1.22.."
      error: no matches for kind
  - wait: crd/hasps.example.k8s.io
    when: "..1.21"
    for: condition=Established
  - name: nothing is flagged
    when: "..1.15"
    assert: v1beta1.yaml
    cel: self.status.conditions.all(c, c.type in ['Established', 'NamesAccepted'])
  - name: the missing approval is flagged
    when: "1.16..1.21"
    assert:
      apiVersion: apiextensions.k8s.io/v1beta1
      kind: CustomResourceDefinition
      metadata: {name: hasps.example.k8s.io}
      status:
        conditions: [{type: KubernetesAPIApprovalPolicyConformant, status: "False", reason: MissingAnnotation}]
  - name: preserveUnknownFields is flagged too
    when: "1.20..1.21"
    wait: crd/hasps.example.k8s.io
    for: condition=NonStructuralSchema
  - apply: v1.yaml
    expect:
      - when: "..1.15"
        error: no matches for kind
      - error: protected groups must have approval annotation
