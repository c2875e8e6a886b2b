# The operator as a Pod. It needs the Secret quorum-webhook, with a certificate for quorum-webhook.quorum-system.svc.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quorum-operator
  namespace: quorum-system
spec:
  selector:
    matchLabels: {app: quorum-operator}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: quorum-operator}
    spec:
      serviceAccountName: quorum-operator
      containers:
        - name: operator
          image: quorum-operator:dev
          command: [quorum-operator, --cert-dir, /certs]
          readinessProbe:
            tcpSocket: {port: 8443}
            periodSeconds: 2
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          secret: {secretName: quorum-webhook}
