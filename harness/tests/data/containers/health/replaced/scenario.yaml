description: Passes with no warning. Both Pods are killed, and neither has crashed.
steps:
  - include: ../app.yaml
    vars: {script: sleep 600, liveness: 600, patience: 3m}
  - {delete: pod, selector: app=app}
  - wait: deployment/app
  - delete: deployment/app
