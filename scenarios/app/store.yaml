apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  selector: {app: store}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  serviceName: store
  replicas: ${members}
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      # httpd ignores SIGTERM, so it keeps answering for this long while the cluster takes it out of the Service.
      terminationGracePeriodSeconds: 3
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: store}
      containers:
        - name: store
          image: ${image}
          command: [sh, -c, "hostname >/data/index.html && exec httpd -f -p 8080 -h /data"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 3}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 16Mi}
