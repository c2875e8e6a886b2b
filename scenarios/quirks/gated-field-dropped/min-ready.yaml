apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slow
spec:
  replicas: 0
  serviceName: slow
  minReadySeconds: 30
  selector:
    matchLabels:
      app: slow
  template:
    metadata:
      labels:
        app: slow
    spec:
      containers:
      - name: main
        image: ${image}
