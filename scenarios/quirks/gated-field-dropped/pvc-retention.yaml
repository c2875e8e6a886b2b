apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidy
spec:
  replicas: 0
  serviceName: tidy
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
    whenScaled: Retain
  selector:
    matchLabels:
      app: tidy
  template:
    metadata:
      labels:
        app: tidy
    spec:
      containers:
      - name: main
        image: ${image}
