# Shrinks a store from 3 members. Takes the variables `release`, `members` and `exclude`.
- include: ../../operator/steps/install.yaml
- name: store
  start:
    - ${rootDir}/target/debug/quorum-member
    - --store=demo
    - --release=${release}
    - --listen=127.0.0.1:${storePort}
  ports: [storePort]
  ready: listening
- name: operator
  start:
    - ${rootDir}/target/debug/quorum-operator
    - --exclude=${exclude}
    - --store-address=127.0.0.1:${storePort}
  serviceAccount: quorum-system/quorum-operator
  serve: {service: quorum-webhook, namespace: quorum-system}
  ready: watching stores
- apply:
    apiVersion: quorum.example.com/v1
    kind: Store
    metadata: {name: demo}
    spec: {members: 3, image: "${image}"}
  validate: false # saves waiting for the server to publish the schema
- assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}, spec: {replicas: 3}}
- name: ask for fewer members
  patch: stores.v1.quorum.example.com/demo
  with: {spec: {members: "${members}"}}
- name: the operator asks the store to exclude them
  logs: operator
  contains: the store answered
- name: the StatefulSet shrinks
  assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}, spec: {replicas: "${members}"}}
  timeout: 10s
- name: the store has excluded the last member to go
  logs: store
  contains: "excluded from voting: demo-${members}"
