description: A store shrinks from three members and keeps serving; the highest ordinals go and their claims stay.
tags: [basic]
axes:
  to: [2, 1]
vars:
  members: 3
steps:
  - apply: ../app/store.yaml
    template: true
  - wait: statefulset/store
  - probe: service/store
  - scale: statefulset/store
    replicas: ${to}
  - wait: pod/store-2
    for: delete
  - wait: pod/store-1
    for: delete
    when: {to: 1}
  - wait: statefulset/store
  - name: only the lowest ordinals are left
    assert:
      apiVersion: v1
      kind: Pod
      metadata:
        labels: {app: store}
        deletionTimestamp: null
      status: {phase: Running}
    cel: self.metadata.name < "store-${to}"
    count: ${to}
  - name: all three claims stay
    assert:
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        labels: {app: store}
        deletionTimestamp: null
      status: {phase: Bound}
    count: 3
