# Each object here tempts a false alarm.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: dead, namespace: ignored}
webhooks:
- name: dead.example.com
  admissionReviewVersions: [v1beta1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig: {service: {namespace: absent, name: hook}}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [pods, secrets, gears]}]
---
apiVersion: demo.example.com/v2
kind: Gear
metadata: {name: converted, namespace: absent, labels: {}}
spec: {teeth: 0}
---
apiVersion: demo.example.com/v1
kind: Gear
metadata: {name: stored, namespace: absent}
spec: {cogs: 3}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gears.demo.example.com, creationTimestamp: null}
spec:
  group: demo.example.com
  scope: Namespaced
  preserveUnknownFields: false
  names: {kind: Gear, plural: gears}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1beta1]
      clientConfig: {service: {namespace: absent, name: hook}}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, nullable: false, description: "", properties: {cogs: {type: integer}}}
  - name: v2
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {teeth: {type: integer}}}
status:
  acceptedNames: {kind: "", plural: ""}
  conditions: []
  storedVersions: []
---
apiVersion: v1
kind: Pod
metadata: {name: plain, namespace: absent}
spec:
  hostNetwork: false
  serviceAccountName: later
  tolerations: [{key: dedicated, operator: Exists}]
  volumes: [{name: scratch, emptyDir: {}}]
  containers:
  - name: main
    image: registry.example.com/app:1
    args: []
    env: [{name: EMPTY, value: ""}]
    resources: {requests: {cpu: 0.5, memory: 1024Mi}}
    volumeMounts: [{name: scratch, mountPath: /scratch, readOnly: false}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: later, namespace: absent}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Secret
  metadata: {name: exported, namespace: absent, resourceVersion: "12345", uid: 5b0f6b1e-0000-4000-8000-000000000000}
  stringData: {password: Hunter}
- apiVersion: v1
  kind: Service
  metadata: {name: fixed}
  spec: {clusterIP: 10.96.0.10, ports: [{port: 53, targetPort: 0, nodePort: 0}]}
- apiVersion: v1
  kind: Service
  metadata: {name: open}
  spec: {clusterIP: "", publishNotReadyAddresses: false, ports: [{port: 80}]}
- apiVersion: v1
  kind: Namespace
  metadata: {name: kube-system, labels: {team: blue}}
