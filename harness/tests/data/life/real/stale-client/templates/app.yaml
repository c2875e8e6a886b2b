apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.36
          command:
            - sh
            - -c
            - |
              token=$(cat /var/run/secrets/kubernetes.io/serviceaccount/token)
              ask() { wget -q -O - --header "Authorization: Bearer $token" "https://$KUBERNETES_SERVICE_HOST/apis/$1"; }
              while true; do ask apps/v1beta1/deployments; sleep 1; done
