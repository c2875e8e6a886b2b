apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: web-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 16Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, release: "r${release}"}
    spec:
      serviceAccountName: web
      # httpd ignores SIGTERM, so it keeps answering for this long while the cluster takes it out of the Service.
      terminationGracePeriodSeconds: 3
      containers:
        - name: web
          image: ${image}
          command: [sh, -c, "touch /data/healthy && exec httpd -f -p 8080 -h /data"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 3}
          ports:
            - containerPort: 8080
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: web-data}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
