# Merges what job.yaml left into site/ on the same volume. This Job fails if the run does.
apiVersion: batch/v1
kind: Job
metadata:
  name: kubematrix-report
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: report
          image: registry.example/my-project-tests:latest
          command:
            - bash
            - -ec
            - |
              cd "${RESULTS:?}"
              ls shards
              rm -rf reported site
              # Moved aside, so that none of these shards can stand in for a missing one next time.
              mv shards reported
              kubematrix report reported/*/results.json --out site --history history
          env:
            - {name: RESULTS, value: /results}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: results, mountPath: /results}
      volumes:
        - {name: results, persistentVolumeClaim: {claimName: kubematrix-results}}
