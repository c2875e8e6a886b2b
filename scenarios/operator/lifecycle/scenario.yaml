description: The example operator creates, validates, converts, scales and finalizes a Store, with only its own rights.
tags: [operator]
allowRestarts: [statefulset/demo] # the image has no quorum-member
steps:
  - include: ../steps/install.yaml
  - name: store
    start: ["${rootDir}/target/debug/quorum-member", --store, demo, --listen, "127.0.0.1:${storePort}"]
    ports: [storePort]
    ready: listening
  - name: operator
    start: ["${rootDir}/target/debug/quorum-operator", --store-address, "127.0.0.1:${storePort}"]
    serviceAccount: quorum-system/quorum-operator
    serve: {service: quorum-webhook, namespace: quorum-system}
    ready: watching stores

  - name: create a Store through the old API
    apply:
      apiVersion: quorum.example.com/v1beta1
      kind: Store
      metadata: {name: demo}
      spec: {size: 3, image: "${image}", storage: 1Gi}
  - name: the conversion webhook renames its size
    when: "1.15.."
    assert: {apiVersion: quorum.example.com/v1, kind: Store, metadata: {name: demo}, spec: {members: 3, size: null}}
  - name: the operator makes a StatefulSet
    assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}, spec: {replicas: 3}}
  - name: each member gets a claim
    assert: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {labels: {quorum.example.com/store: demo}}}
    count: 3

  - name: the validating webhook refuses an empty store
    patch: stores.v1.quorum.example.com/demo
    with: {spec: {members: 0}}
    expect: {error: "a store has 1 to 7 members, not 0"}

  - name: scale down
    patch: stores.v1.quorum.example.com/demo
    with: {spec: {members: 2}}
  - logs: store
    contains: "excluded from voting: demo-2"
  - assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}, spec: {replicas: 2}}
  - name: the status catches up
    assert: {apiVersion: quorum.example.com/v1, kind: Store, metadata: {name: demo}}
    cel: self.status.observedGeneration == self.metadata.generation

  - delete: stores.v1.quorum.example.com/demo
  - name: the finalizer has deleted the claims
    assert:
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {labels: {quorum.example.com/store: demo}, deletionTimestamp: null}
    count: 0
