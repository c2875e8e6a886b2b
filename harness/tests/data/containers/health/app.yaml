# Steps that run `${script}` as a Deployment, and wait for it.
- apply:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: app}
    spec:
      selector:
        matchLabels: {app: app}
      template:
        metadata:
          labels: {app: app}
        spec:
          terminationGracePeriodSeconds: 1
          volumes: [{name: state, emptyDir: {}}]
          containers:
            - name: main
              image: busybox:1.36
              command: [sh, -c, "${script}"]
              volumeMounts: [{name: state, mountPath: /state}]
              livenessProbe: {exec: {command: [test, "!", -e, /tmp/stuck]}, periodSeconds: "${liveness}", failureThreshold: 1, timeoutSeconds: 30}
- {name: ready, wait: deployment/app, timeout: "${patience}"}
