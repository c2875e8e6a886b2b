- upgradeCluster: next
- name: the Ingress survives and reads as v1
  assert:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: web}
    spec:
      rules:
        - http:
            paths:
              - backend:
                  service: {name: web, port: {number: 80}}
- name: its manifest no longer applies
  apply: ingress.yaml
  expect:
    error: no matches for kind "Ingress"
