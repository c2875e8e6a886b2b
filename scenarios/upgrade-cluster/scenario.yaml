description: The cluster goes up one minor and drains its nodes. A store under a budget keeps serving, and keeps its data.
kubernetes: ..1.21
tags: [basic]
cluster: {workers: 2}
stepTimeout: 2m
vars:
  members: 2
  objects: service/store statefulset/store pdb/store pvc/data-store-0 pvc/data-store-1
steps:
  - apply: ../app/store.yaml
    template: true
  - apply:
      apiVersion: policy/v1beta1
      kind: PodDisruptionBudget
      metadata: {name: store}
      spec:
        minAvailable: 1
        selector:
          matchLabels: {app: store}
  - wait: statefulset/store
  - name: store a value
    when: {backend: [kind, hybrid]}
    exec: pod/store-0
    command: echo kept >/data/value
  - name: note every object's UID
    run: kubectl get $VAR_OBJECTS --output 'jsonpath={.items[*].metadata.uid}'
    capture: uids
    expect:
      stdout: {matches: '^([0-9a-f-]{36} ?){5}$'}
  - name: note the first member's UID
    run: [kubectl, get, pod/store-0, --output, "jsonpath={.metadata.uid}"]
    capture: member
  - probe: service/store

  - upgradeCluster: next
  - name: all three nodes have the kubelet of the new version
    assert: {apiVersion: v1, kind: Node}
    cel: self.status.nodeInfo.kubeletVersion.startsWith("v${kubelet}.")
    count: 3
  - wait: statefulset/store
  - name: the drain has replaced the member
    assert: {apiVersion: v1, kind: Pod, metadata: {name: store-0}}
    cel: self.metadata.uid != "${member}"
  - name: the value has followed it
    when: {backend: [kind, hybrid]}
    http: pod/store-0
    port: 8080
    path: /value
    expect: {body: kept}
  - name: every object has kept its UID
    run: kubectl get $VAR_OBJECTS --output 'jsonpath={.items[*].metadata.uid}'
    expect:
      stdout: ${uids}
  - scale: statefulset/store
    replicas: 3
  - wait: statefulset/store
