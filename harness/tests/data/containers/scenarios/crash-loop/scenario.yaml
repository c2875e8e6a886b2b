description: Fails on a real node, since the container exits at once.
isolation: namespace
steps:
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: doomed}
      spec:
        selector:
          matchLabels: {app: doomed}
        template:
          metadata:
            labels: {app: doomed}
          spec:
            containers:
              - {name: main, image: "busybox:1.36", command: [sh, -c, "expr 6 \\* 7 | sed 's/^/gave up at /'; exit 3"]}
  - wait: deployment/doomed
    timeout: 45s
