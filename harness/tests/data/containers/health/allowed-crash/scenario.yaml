description: Passes with no warning.
allowRestarts: [deploy/app]
steps:
  - include: ../app.yaml
    vars: {script: "until test -e /tmp/go; do sleep 1; done; exit 3", liveness: 600, patience: 3m}
  - {exec: deployment/app, command: touch /tmp/go}
  - assert: {apiVersion: v1, kind: Pod, metadata: {labels: {app: app}}}
    cel: self.status.containerStatuses[0].restartCount > 0
