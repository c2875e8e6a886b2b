description: Three ways for an operator to get past kubernetes/kubernetes#73752, on the versions that have the bug.
kubernetes: "..1.13.9"
tags: [incident, operator]
allowRestarts: [statefulset/demo, statefulset/leaving] # the image has no quorum-member
axes:
  workaround: [delete-webhook, write-through-v1beta1, no-webhook-admission]
cluster:
  when: {workaround: no-webhook-admission} # as in OpenShift 3.11
  apiServerArgs: ["--disable-admission-plugins=ValidatingAdmissionWebhook,MutatingAdmissionWebhook"]
steps:
  - include: ../patch-after-storage-change/upgrade.yaml
  - include: ../../operator/steps/start.yaml
  - name: an apply that changes nothing
    when: {workaround: write-through-v1beta1}
    apply: ../patch-after-storage-change/stores.yaml
    template: true
  - name: the bug is there
    when: {workaround: [delete-webhook, write-through-v1beta1]}
    patch: stores.v1.quorum.example.com/demo
    with: {metadata: {labels: {release: "2"}}}
    expect: {error: no kind "Store" is registered for version "quorum.example.com/v1"}

  - when: {workaround: delete-webhook}
    delete: validatingwebhookconfiguration/quorum-operator
  - name: store both anew, by changing them through v1beta1
    when: {workaround: write-through-v1beta1}
    run: [kubectl, annotate, stores.v1beta1.quorum.example.com, --all, rewritten=true]

  - name: the operator removes its finalizer
    wait: stores.v1.quorum.example.com/leaving
    for: delete
  - name: patch the old Store through v1
    patch: stores.v1.quorum.example.com/demo
    with: {metadata: {labels: {release: "2"}}}
