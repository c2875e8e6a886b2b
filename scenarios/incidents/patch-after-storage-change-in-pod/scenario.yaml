description: The upgrade of patch-after-storage-change, with the operator and its webhook in a Pod.
requires: [containers, linux]
tags: [incident, operator]
allowRestarts: [statefulset/demo, statefulset/leaving] # the image has no quorum-member
stepTimeout: 3m
knownFailure:
  when: "..1.13.9"
  step: patch the old Store through v1
  error: no kind "Store" is registered for version "quorum.example.com/v1"
  reason: The API server cannot hand an object of an old stored version to a webhook (kubernetes/kubernetes#73752).
steps:
  - include: ../patch-after-storage-change/upgrade.yaml
  - include: ../../operator/steps/deploy.yaml
  - name: the webhook in the Pod answers
    apply: {apiVersion: quorum.example.com/v1, kind: Store, metadata: {name: empty}, spec: {members: 0, image: none}}
    retry: true # the Service's route may lag behind the Pod's readiness
    expect: {error: "a store has 1 to 7 members, not 0"}
  - name: patch the old Store through v1
    patch: stores.v1.quorum.example.com/demo
    with: {metadata: {labels: {release: "2"}}}
  - name: the deleted Store goes
    wait: stores.v1.quorum.example.com/leaving
    for: delete
