# Takes the short name that the Store CRD asks for. For Kubernetes 1.16 and later.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues, shortNames: [qs]}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object}
