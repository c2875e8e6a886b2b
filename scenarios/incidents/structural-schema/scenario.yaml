description: A CRD with webhook conversion that 1.13 and 1.14 accept is refused from 1.15, until its schema is structural.
tags: [incident, operator, crd]
allowRestarts: [statefulset/demo] # the image has no quorum-member
cluster:
  when: "1.13..1.14" # 1.12 does not boot with this gate
  featureGates: {CustomResourceWebhookConversion: true}
steps:
  - name: webhook conversion
    apply: 1-conversion.yaml
    validate: false
    expect:
      - when: "1.15..1.21"
        error: must be None if spec.preserveUnknownFields is true
      - when: "1.22.."
        error: no matches for kind "CustomResourceDefinition" in version "apiextensions.k8s.io/v1beta1"
  - name: webhook conversion with pruning
    when: "..1.21"
    apply: 2-pruning.yaml
    validate: false
    expect:
      when: "1.15.."
      error: "properties[metadata]: Forbidden: must not specify anything other than name and generateName"
  - name: int-or-string alone
    when: "..1.21"
    apply: 3-int-or-string.yaml
    expect:
      - when: "..1.14"
        error: unknown field "x-kubernetes-int-or-string"
      - error: "properties[metadata]: Forbidden: must not specify anything other than name and generateName"
  - name: int-or-string without kubectl's validation
    when: "..1.14"
    apply: 3-int-or-string.yaml
    validate: false

  - name: install the fixed CRD
    when: "..1.14"
    apply:
      - ${rootDir}/examples/quorum-operator/deploy/base.yaml
      - ${rootDir}/examples/quorum-operator/deploy/crd-1.15.yaml
    validate: false
  - name: install the fixed CRD
    when: "1.15"
    apply:
      - ${rootDir}/examples/quorum-operator/deploy/base.yaml
      - ${rootDir}/examples/quorum-operator/deploy/crd-1.15.yaml
  - name: install the fixed CRD
    when: "1.16.."
    apply:
      - ${rootDir}/examples/quorum-operator/deploy/base.yaml
      - ${rootDir}/examples/quorum-operator/deploy/crd.yaml
  - include: ../../operator/steps/start.yaml
  - name: write a Store through v1beta1
    apply:
      apiVersion: quorum.example.com/v1beta1
      kind: Store
      metadata: {name: demo}
      spec: {size: 1, image: "${image}", storage: 1048576}
  - name: 1.12 has dropped the conversion
    when: "1.12"
    assert: {apiVersion: quorum.example.com/v1, kind: Store, metadata: {name: demo}, spec: {size: 1, members: null}}
  - name: v1 shows it converted
    when: "1.13.."
    assert: {apiVersion: quorum.example.com/v1, kind: Store, metadata: {name: demo}, spec: {members: 1, size: null}}
  - name: the operator did the converting
    when: "1.13.."
    logs: operator
    contains: to quorum.example.com/v1
