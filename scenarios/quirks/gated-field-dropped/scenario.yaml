# After prometheus-operator/prometheus-operator#5067 and zalando/postgres-operator#2599.
description: While a field's feature gate is off, the field passes validation and is dropped without a word.
tags: [quirk]
steps:
  - apply: min-ready.yaml
    template: true
    expect:
      when: "..1.21"
      error: unknown field "minReadySeconds"
  - apply: pvc-retention.yaml
    template: true
    expect:
      when: "..1.22"
      error: unknown field "persistentVolumeClaimRetentionPolicy"
  - name: apply minReadySeconds without kubectl's validation
    when: "..1.21"
    apply: min-ready.yaml
    template: true
    validate: false
  - name: apply the retention policy without kubectl's validation
    when: "..1.22"
    apply: pvc-retention.yaml
    template: true
    validate: false
  - name: minReadySeconds is dropped
    when: "..1.22"
    assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: slow}, spec: {minReadySeconds: null}}
  - name: minReadySeconds is stored
    when: "1.23.."
    assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: slow}, spec: {minReadySeconds: 30}}
  - name: the retention policy is dropped
    when: "..1.26"
    assert:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: tidy}
      spec: {persistentVolumeClaimRetentionPolicy: null}
  - name: the retention policy is stored
    when: "1.27.."
    assert:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: tidy}
      spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}}
