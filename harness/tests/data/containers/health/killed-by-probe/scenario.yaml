description: Fails, and names the probe.
steps:
  - include: ../app.yaml
    vars: {script: sleep 600, liveness: 3, patience: 3m}
  - {exec: deployment/app, command: touch /tmp/stuck}
  - assert: {apiVersion: v1, kind: Pod, metadata: {labels: {app: app}}}
    cel: self.status.containerStatuses[0].restartCount > 0
