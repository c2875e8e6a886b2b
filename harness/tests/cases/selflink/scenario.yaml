# After kubernetes-sigs/nfs-subdir-external-provisioner#25.
description: From 1.20 metadata.selfLink is empty.
steps:
  - apply: pvc.yaml
  - when: "..1.19"
    assert:
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: scratch, selfLink: "/api/v1/namespaces/${namespace}/persistentvolumeclaims/scratch"}
  - when: "1.20.."
    assert: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: scratch, selfLink: null}}
