- apply: non-structural.yaml
- name: the CRD is flagged, and established all the same
  when: "1.15.."
  assert:
    apiVersion: apiextensions.k8s.io/v1beta1
    kind: CustomResourceDefinition
    metadata: {name: stores.quorum.example.com}
    status:
      conditions:
        - {type: NonStructuralSchema, status: "True", reason: Violations}
        - {type: Established, status: "True"}
- include: ../../operator/steps/start.yaml
- name: a valid Store is accepted
  apply:
    apiVersion: quorum.example.com/v1
    kind: Store
    metadata: {name: demo}
    spec: {members: 1, image: "${image}"}
- name: the operator reconciles it
  assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}, spec: {replicas: 1}}
- name: the schema still refuses an invalid one
  patch: stores.v1.quorum.example.com/demo
  with: {spec: {members: many}}
  expect: {error: spec.members in body must be of type integer}
