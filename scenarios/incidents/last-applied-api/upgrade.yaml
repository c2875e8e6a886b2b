# The last check took the requests into account; this one has only the objects to go by.
- name: check the created Ingress
  checkApis: next
  expect:
    error: Ingress/created was written as networking.k8s.io/v1beta1
- run: [kubectl, get, ingresses.v1.networking.k8s.io/applied, "--output=jsonpath={.metadata.uid}"]
  capture: uid
- upgradeCluster: next
- name: the object is intact
  assert:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: applied, uid: "${uid}"}
    spec: {rules: [{host: shop.example.com, http: {paths: [{backend: {service: {name: web, port: {number: 80}}}}]}}]}
- name: its manifest is refused
  apply: applied-v1beta1.yaml
  expect: {error: no matches for kind "Ingress" in version "networking.k8s.io/v1beta1"}
- name: migrate both
  apply: [applied-v1.yaml, created-v1.yaml]
- name: nothing names the old API any more
  checkApis: "1.22"
