# The root and `storage` have no type, which makes the schema non-structural.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
  subresources: {status: {}}
  version: v1
  versions:
    - {name: v1, served: true, storage: true}
    - {name: v1beta1, served: true, storage: false}
  validation:
    openAPIV3Schema:
      properties:
        spec:
          type: object
          properties:
            members: {type: integer}
            image: {type: string}
            storage:
              anyOf: [{type: integer}, {type: string}]
