# Starts the operator with no store to call: enough for a scenario that never changes the number of members.
- name: operator
  start: ["${rootDir}/target/debug/quorum-operator"]
  serviceAccount: quorum-system/quorum-operator
  serve: {service: quorum-webhook, namespace: quorum-system}
  ready: watching stores
