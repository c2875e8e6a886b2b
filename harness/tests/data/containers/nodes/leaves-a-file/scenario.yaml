description: It writes to a folder of the node, which the next cell must not find.
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: writer}
      spec:
        volumes: [{name: state, hostPath: {path: /var/lib/agent, type: DirectoryOrCreate}}]
        containers:
          - {name: main, image: "busybox:1.36", command: [sleep, "600"], volumeMounts: [{name: state, mountPath: /state}]}
  - {wait: pod/writer, for: condition=Ready}
  - {exec: pod/writer, command: [touch, /state/token]}
