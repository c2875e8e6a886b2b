# Takes the short name that the Store CRD asks for. For Kubernetes 1.12 to 1.21.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: queues.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues, shortNames: [qs]}
  version: v1
