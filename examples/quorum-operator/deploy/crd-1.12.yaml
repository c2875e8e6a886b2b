# For Kubernetes 1.12 to 1.14. Conversion is None, the default, so both versions share one schema.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
  subresources: {status: {}}
  # Spelt out, because on an upgrade the old value would stay and no longer match the first of `versions`.
  version: v1
  versions:
    - {name: v1, served: true, storage: true}
    - {name: v1beta1, served: true, storage: false}
  validation:
    openAPIV3Schema:
      required: [spec]
      properties:
        spec:
          type: object
          required: [image]
          properties:
            members: {type: integer}
            size: {type: integer}
            image: {type: string}
            storage:
              anyOf: [{type: integer}, {type: string}]
