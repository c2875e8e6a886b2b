# The CRD of the operator's first release, for Kubernetes 1.12 to 1.21.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: stores.quorum.example.com
spec:
  group: quorum.example.com
  scope: Namespaced
  names: {kind: Store, plural: stores, shortNames: [qs]}
  subresources: {status: {}}
  versions:
    - {name: v1beta1, served: true, storage: true}
