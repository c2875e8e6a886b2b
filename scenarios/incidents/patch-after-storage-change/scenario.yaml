description: An operator upgrade changes the storage version and adds a webhook. Can it still patch its old objects?
tags: [incident, operator]
allowRestarts: [statefulset/demo, statefulset/leaving] # the image has no quorum-member
knownFailure:
  when: "..1.13.9"
  step: patch the old Store through v1
  error: no kind "Store" is registered for version "quorum.example.com/v1"
  logs:
    of: operator
    contains: 'removing the finalizer: Internal error occurred: no kind "Store" is registered'
  reason: The API server cannot hand an object of an old stored version to a webhook (kubernetes/kubernetes#73752).
steps:
  - include: upgrade.yaml
  - include: ../../operator/steps/start.yaml
  - name: the operator tries to remove its finalizer
    logs: operator
    contains: {matches: "store leaving: (finalized|removing the finalizer)"}
  - name: patch the old Store through v1
    patch: stores.v1.quorum.example.com/demo
    with: {metadata: {labels: {release: "2"}}}
  - name: the deleted Store goes
    wait: stores.v1.quorum.example.com/leaving
    for: delete
