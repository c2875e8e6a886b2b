description: Objects that nothing acts on here. The policy is gone again before the cell ends.
steps:
  - apply: [../app.yaml, objects.yaml]
  - wait: deployment/app
  - delete: networkpolicy/deny-all
