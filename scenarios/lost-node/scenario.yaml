description: A store loses a node without warning. The other member takes the requests, and the lost one comes back.
kubernetes: "1.15, 1.22.." # each cell costs a cluster of three nodes
tags: [nodes]
cluster: {workers: 2}
stepTimeout: 2m
allowRestarts: [statefulset/store]
vars:
  members: 2
steps:
  - apply: ../app/store.yaml
    template: true
  - wait: statefulset/store
  - name: store a value
    when: {backend: [kind, hybrid]}
    exec: pod/store-1
    command: echo kept >/data/value
  # Requests go to the lost member until the cluster notices.
  - probe: service/store
    maxOutage: 30s

  - stopNode: pod/store-1
  - name: only the other member is behind the Service
    assert: {apiVersion: v1, kind: Endpoints, metadata: {name: store}}
    cel: self.subsets[0].addresses.map(address, address.targetRef.name) == ["store-0"]
  - startNode: pod/store-1
  - wait: statefulset/store
  - name: the lost member still has its value
    when: {backend: [kind, hybrid]}
    http: pod/store-1
    port: 8080
    path: /value
    expect: {body: kept}
