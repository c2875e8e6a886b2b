apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      # The server ignores SIGTERM, and so keeps answering while the cluster takes it out of the Service.
      terminationGracePeriodSeconds: 3
      containers:
        - name: web
          image: busybox:1.36
          # Like many servers, it needs a while before it listens.
          command: [sh, -c, "echo release {{ .Values.release }} >/tmp/index.html; sleep 10; exec httpd -f -p 8080 -h /tmp"]
          {{- if .Values.readinessProbe }}
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
          {{- end }}
