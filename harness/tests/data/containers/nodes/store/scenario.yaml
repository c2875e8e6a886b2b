description: A store keeps its data through a drain, a lost node and a drained hop.
cluster: {workers: 2}
steps:
  - apply: store.yaml
  - wait: statefulset/store
  - name: the volume belongs to the fsGroup
    exec: pod/store-0
    command: echo precious >/data/index.html; stat -c %g /data /data/index.html | xargs
    expect: {stdout: 4321 4321}

  - {run: &where "kubectl get pod store-0 -o 'jsonpath={.spec.nodeName}'", capture: drained}
  - drain: pod/store-0
  - wait: statefulset/store
  - {assert: {apiVersion: v1, kind: Pod, spec: {nodeName: "${drained}"}}, count: 0}
  - &data-is-there {exec: pod/store-0, command: [cat, /data/index.html], expect: {stdout: precious}}
  - uncordon: pod/store-0

  - {run: "kubectl get pod store-0 -o 'jsonpath={.status.podIP}'", capture: address}
  - {run: "kubectl get nodes -l node-role.kubernetes.io/control-plane -o 'jsonpath={..metadata.name}'", capture: plane}
  - run: &call docker exec "$VAR_PLANE" timeout 2 bash -c "exec 3<>/dev/tcp/$VAR_ADDRESS/8080" || echo "ended with $?"; echo tried
    expect: {stdout: {matches: ^tried}}
  - {run: *where, capture: lost}
  - stopNode: pod/store-0
  - {run: kubectl get node "$VAR_LOST", expect: {stdout: NotReady}}
  - run: test "$(kubectl get statefulset store -o 'jsonpath={.status.readyReplicas}')" != 2
  - {name: a caller hangs, run: *call, expect: {stdout: ended with 124}}
  - startNode: pod/store-0
  - wait: statefulset/store
  - {assert: {apiVersion: v1, kind: Pod, metadata: {name: store-0}}, cel: "self.status.containerStatuses[0].restartCount == 1"}
  - *data-is-there

  - {run: "kubectl get pod store-0 -o 'jsonpath={.metadata.uid}'", capture: uid}
  - upgradeCluster: next
  - wait: statefulset/store
  - {assert: {apiVersion: v1, kind: Pod, metadata: {uid: "${uid}"}}, count: 0}
  - {assert: {apiVersion: v1, kind: Node}, cel: 'self.status.nodeInfo.kubeletVersion.startsWith("v1.22.")', count: 3}
  - *data-is-there
