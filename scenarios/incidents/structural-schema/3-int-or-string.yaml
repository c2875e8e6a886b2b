# No conversion and no pruning, but one x-kubernetes extension.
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
  validation:
    openAPIV3Schema:
      type: object
      properties:
        metadata:
          type: object
          properties:
            labels: {type: object, additionalProperties: {type: string}}
        spec:
          type: object
          properties:
            storage:
              x-kubernetes-int-or-string: true
              anyOf: [{type: integer}, {type: string}]
