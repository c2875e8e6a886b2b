apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: shop}
webhooks:
  - name: all.shop.example.com
    clientConfig: {service: {namespace: default, name: shop}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
    sideEffects: None
    admissionReviewVersions: [v1]
---
apiVersion: v1
kind: Secret
metadata:
  name: settings
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}
stringData: {password: {{ randAlphaNum 12 | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate-{{ .Release.Revision }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded}
spec:
  template:
    spec:
      restartPolicy: Never
      hostNetwork: false
      nodeSelector: {pool: elsewhere}
      containers: [{name: main, image: busybox, envFrom: [{secretRef: {name: settings}}]}]
---
apiVersion: v1
kind: Pod
metadata:
  name: announce
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: never-run
  annotations: {helm.sh/hook: test}
spec: {containers: []}
---
apiVersion: v1
kind: Service
metadata: {name: fixed}
spec: {clusterIP: 10.96.0.10, ports: [{port: 53}]}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {ports: [{port: 443}]}
