# What the operator needs on every version, wherever it runs.
apiVersion: v1
kind: Namespace
metadata:
  name: quorum-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorum-operator
  namespace: quorum-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorum-operator
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [quorum.example.com]
    resources: [stores]
    verbs: [list, watch, patch]
  - apiGroups: [quorum.example.com]
    resources: [stores/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [deletecollection]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [stores.quorum.example.com]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorum-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quorum-operator
subjects:
  - kind: ServiceAccount
    name: quorum-operator
    namespace: quorum-system
---
apiVersion: v1
kind: Service
metadata:
  name: quorum-webhook
  namespace: quorum-system
spec:
  selector:
    app: quorum-operator
  ports:
    - port: 443
      targetPort: 8443
