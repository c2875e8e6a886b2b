# For Kubernetes 1.16 and later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: quorum-operator
webhooks:
  - name: stores.quorum.example.com
    clientConfig:
      service: {name: quorum-webhook, namespace: quorum-system, path: /validate}
    rules:
      - apiGroups: [quorum.example.com]
        apiVersions: [v1, v1beta1]
        resources: [stores]
        operations: [CREATE, UPDATE]
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1, v1beta1]
