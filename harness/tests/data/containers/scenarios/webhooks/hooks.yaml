apiVersion: v1
kind: Pod
metadata:
  name: in-pod
  labels: {app: in-pod}
spec:
  containers:
    - {name: main, image: "busybox:1.36", command: [httpd, -f, -p, "8080"]}
---
apiVersion: v1
kind: Service
metadata: {name: in-pod}
spec:
  selector: {app: in-pod}
  ports:
    - {port: 443, targetPort: 8080}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hooks}
webhooks:
  - name: on-host.example.com
    clientConfig:
      service: {name: on-host, namespace: "${namespace}"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
    # The listener only prints what it is sent.
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: in-pod.example.com
    clientConfig:
      service: {name: in-pod, namespace: "${namespace}"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [resourcequotas]}
    sideEffects: None
    admissionReviewVersions: [v1]
