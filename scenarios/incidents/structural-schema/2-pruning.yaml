# The same, with the first refusal answered.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
  preserveUnknownFields: false
  version: v1
  versions:
    - {name: v1, served: true, storage: true}
    - {name: v1beta1, served: true, storage: false}
  conversion:
    strategy: Webhook
    webhookClientConfig:
      service: {name: quorum-webhook, namespace: quorum-system, path: /convert}
  validation:
    openAPIV3Schema:
      type: object
      properties:
        metadata:
          type: object
          properties:
            labels: {type: object, additionalProperties: {type: string}}
