# Runs a shard of the matrix per Pod, on Kubernetes 1.22 or newer. The Pods need no privileges.
# The image holds bash, kubematrix and your project, with matrix.toml in its working directory.
#
# This Job completes when every shard has written its results, whatever they are. report.yaml gives the verdict.
apiVersion: batch/v1
kind: Job
metadata:
  name: kubematrix
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 3
  activeDeadlineSeconds: 7200
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: shard
          image: registry.example/my-project-tests:latest
          command:
            - bash
            - -c
            - |
              index=$((JOB_COMPLETION_INDEX + 1))
              out="${RESULTS:?}/shards/$index"
              rm -rf "$out"
              kubematrix matrix --strict --backend process --shard "$index/$SHARDS" --out "$out"
              status=$?
              # A failed Pod would be run again, and would in the end stop the other shards.
              if [[ $status == [13] && -s $out/results.json ]]; then exit 0; fi
              exit "$status"
          env:
            - {name: SHARDS, value: "3"} # the same as `completions`
            - {name: RESULTS, value: /results}
            - {name: KUBEMATRIX_CACHE, value: /cache}
          resources:
            requests: {cpu: "2", memory: 3Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: results, mountPath: /results}
            - {name: cache, mountPath: /cache}
      volumes:
        - {name: results, persistentVolumeClaim: {claimName: kubematrix-results}}
        - {name: cache, emptyDir: {}}
