# For Kubernetes 1.12 to 1.15.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: ValidatingWebhookConfiguration
metadata:
  name: quorum-operator
webhooks:
  - name: stores.quorum.example.com
    clientConfig:
      service: {name: quorum-webhook, namespace: quorum-system, path: /validate}
      caBundle: "" # kubectl 1.12 insists on the key
    rules:
      - apiGroups: [quorum.example.com]
        apiVersions: [v1, v1beta1]
        resources: [stores]
        operations: [CREATE, UPDATE]
    failurePolicy: Fail
    sideEffects: None
