description: Fails, although the Deployment is available for two seconds at a time.
steps:
  - include: ../app.yaml
    vars: {script: "sleep 2; echo bad config; exit 1", liveness: 600, patience: 30s}
