# Where the shards leave their results, and where the report and its history stay.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kubematrix-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
