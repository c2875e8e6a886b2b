description: The example operator and the store's members run as Pods, and the operator calls the store to scale it down.
kubernetes: "1.16.."
requires: [containers]
tags: [operator]
stepTimeout: 3m
steps:
  - name: load the image
    run: [bash, load-image.sh]
  - include: ../steps/install.yaml
  - name: make a certificate
    run: [bash, certificate.sh]
    capture: caBundle
  - patch: crd/stores.quorum.example.com
    with: {spec: {conversion: {webhook: {clientConfig: {caBundle: "${caBundle}"}}}}}
  - patch: validatingwebhookconfiguration/quorum-operator
    type: json
    with: [{op: add, path: /webhooks/0/clientConfig/caBundle, value: "${caBundle}"}]
  - name: deploy the operator
    apply: ${rootDir}/examples/quorum-operator/deploy/deployment.yaml
  - wait: deployment/quorum-operator
    namespace: quorum-system

  - name: create a Store through the old API
    apply:
      apiVersion: quorum.example.com/v1beta1
      kind: Store
      metadata: {name: demo}
      spec: {size: 3, image: "quorum-operator:dev"}
    retry: true # the Service's route may lag behind the Pod's readiness
  - name: three members are ready
    assert:
      apiVersion: quorum.example.com/v1
      kind: Store
      metadata: {name: demo}
      spec: {members: 3}
      status: {readyMembers: 3}
  - name: the validating webhook refuses an empty store
    patch: stores.v1.quorum.example.com/demo
    with: {spec: {members: 0}}
    expect: {error: "a store has 1 to 7 members, not 0"}

  - name: scale down
    patch: stores.v1.quorum.example.com/demo
    with: {spec: {members: 1}}
  - wait: pod/demo-1
    for: delete
  - name: the first member has excluded the others
    logs: pod/demo-0
    contains: "excluded from voting: demo-1 demo-2"
  - delete: stores.v1.quorum.example.com/demo
  - logs: deployment/quorum-operator
    namespace: quorum-system
    contains: "store demo: finalized"
