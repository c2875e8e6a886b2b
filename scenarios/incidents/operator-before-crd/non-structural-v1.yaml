# The root has no type, which makes the schema non-structural.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          properties:
            spec: {type: object}
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema: {type: object}
