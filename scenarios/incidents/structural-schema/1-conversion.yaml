# Webhook conversion as it was written for 1.13, with a schema for `metadata` as generators then made.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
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
