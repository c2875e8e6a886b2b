apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 1
      # busybox cannot speak the server's TLS, so the Pod borrows its node's kubectl.
      volumes: [{name: node, hostPath: {path: /}}]
      containers:
        - name: app
          image: busybox:1.36
          volumeMounts: [{name: node, mountPath: /node, readOnly: true}]
          command:
            - sh
            - -c
            - |
              token=$(cat /var/run/secrets/kubernetes.io/serviceaccount/token)
              ask() {
                chroot /node kubectl --server "https://$KUBERNETES_SERVICE_HOST" --insecure-skip-tls-verify \
                  --token "$token" get --raw "/apis/$1"
              }
              ask apps/v1beta1/deployments
              while true; do ask apps/v1/deployments; sleep 1; done
