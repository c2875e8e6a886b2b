apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cellar
  labels:
    version: {{ .Chart.AppVersion }}
spec:
  serviceName: cellar
  selector:
    matchLabels: {app: cellar}
  template:
    metadata:
      labels: {app: cellar}
    spec:
      containers:
        - name: main
          image: busybox:1.36
          command: [sleep, "3600"]
  volumeClaimTemplates:
    - metadata:
        name: data
        labels:
          app: cellar
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
