description: An upgrade keeps every object and a volume's content, and moves the server and the kubelet.
steps:
  - apply: keeper.yaml
  - wait: statefulset/keeper
  - exec: pod/keeper-0
    command: [sh, -c, echo written before > /data/note]
  - run: &uids kubectl get statefulsets,pods,persistentvolumeclaims,persistentvolumes,serviceaccounts,nodes -o 'jsonpath={..metadata.uid}'
    capture: before
  - upgradeCluster: next
  - run: *uids
    capture: after
  - run: test "$VAR_BEFORE" = "$VAR_AFTER" && test "$(wc -w <<<"$VAR_AFTER")" -ge 6
  - run: [kubectl, get, --raw, /version]
    expect:
      stdout: v1.22.
  - run: [kubectl, get, nodes, -o, "jsonpath={..kubeletVersion}"]
    expect:
      stdout: v1.22.
  - name: a new Pod finds the file
    delete: pod/keeper-0
  - wait: pod/keeper-0
    for: condition=Ready
  - exec: pod/keeper-0
    command: [cat, /data/note]
    expect:
      stdout: written before
