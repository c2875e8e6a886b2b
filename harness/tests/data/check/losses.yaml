apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: urns.demo.example.com
spec:
  group: demo.example.com
  scope: Namespaced
  names:
    kind: Urn
    plural: urns
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              low:
                type: integer
              high:
                type: integer
            x-kubernetes-validations:
            - rule: self.low <= self.high
              message: rule broken
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slow
spec:
  serviceName: slow
  minReadySeconds: 30
  selector:
    matchLabels:
      app: slow
  template:
    metadata:
      labels:
        app: slow
    spec:
      containers:
      - name: main
        image: registry.example.com/app:1
---
apiVersion: batch/v1
kind: Job
metadata:
  name: stray
spec:
  serviceAccountName: robot
  template:
    metadata:
      labels:
        app: stray
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.example.com/app:1
---
apiVersion: demo.example.com/v1
kind: Urn
metadata:
  name: one
spec:
  low: 1
  high: 2
  colour: ""
---
apiVersion: v1
kind: Pod
metadata:
  name: zeros
spec:
  hostUsers: false
  hostNetwork: false
  containers:
  - name: main
    image: registry.example.com/app:1
---
apiVersion: networking.k8s.io/v1beta1
kind: Ingress
metadata:
  name: old
spec:
  backend: {serviceName: web, servicePort: 80}
---
apiVersion: v1
kind: Service
metadata:
  name: broken
spec:
  sessionAffinity: Sticky
  ports:
  - port: 70000
    targetPort: 80
