# For Kubernetes 1.15, which converts through webhooks but has no v1 CRD API.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
  preserveUnknownFields: false
  subresources: {status: {}}
  conversion:
    strategy: Webhook
    webhookClientConfig:
      service: {name: quorum-webhook, namespace: quorum-system, path: /convert}
  # Spelt out, because on an upgrade the old value would stay and no longer match the first of `versions`.
  version: v1
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                members: {type: integer}
                image: {type: string}
                storage:
                  x-kubernetes-int-or-string: true
                  anyOf: [{type: integer}, {type: string}]
            status:
              type: object
              properties:
                readyMembers: {type: integer}
                observedGeneration: {type: integer}
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                size: {type: integer}
                image: {type: string}
                storage:
                  x-kubernetes-int-or-string: true
                  anyOf: [{type: integer}, {type: string}]
            status:
              type: object
              properties:
                readyMembers: {type: integer}
                observedGeneration: {type: integer}
