description: Fails, since the container exits after it was found ready, although it comes back.
steps:
  - include: ../app.yaml
    vars: {script: "until test -e /tmp/go; do sleep 1; done; echo lost my database; exit 3", liveness: 600, patience: 3m}
  - {exec: deployment/app, command: touch /tmp/go}
  - assert: {apiVersion: v1, kind: Pod, metadata: {labels: {app: app}}}
    cel: self.status.containerStatuses[0].restartCount > 0
