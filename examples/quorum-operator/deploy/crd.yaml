# For Kubernetes 1.16 and later.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1, v1beta1]
      clientConfig:
        service: {name: quorum-webhook, namespace: quorum-system, path: /convert}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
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
      subresources: {status: {}}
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
