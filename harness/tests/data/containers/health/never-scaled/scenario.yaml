description: Passes with a warning. No step waits for the second Pod, which the quota refuses.
steps:
  - include: ../app.yaml
    vars: {script: sleep 600, liveness: 600, patience: 3m}
  - apply: {apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {pods: 1}}}
  - assert: {apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, status: {used: {pods: "1"}}}
  - {scale: deployment/app, replicas: 2}
  - assert: {apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, status: {conditions: [{type: ReplicaFailure}]}}
