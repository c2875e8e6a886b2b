apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: test}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: m, image: "busybox:1.36", command: [sh, -c, 'echo fine']}]
