# kind creates this file's objects as the network add-on. The entrypoint has set up the network
# already, so all that is left is a permission: the image's CoreDNS reads EndpointSlices, which
# older kubeadm releases do not let it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: coredns-endpointslices
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: coredns-endpointslices
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: coredns-endpointslices
subjects:
  - kind: ServiceAccount
    name: coredns
    namespace: kube-system
