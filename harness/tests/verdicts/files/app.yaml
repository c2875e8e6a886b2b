apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {app: web}
data: {colour: blue, size: large}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: web:1
          resources:
            limits: {cpu: 0.5, memory: 1024Mi}
