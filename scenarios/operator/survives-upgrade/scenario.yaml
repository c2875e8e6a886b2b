description: The example operator uses no doomed API, and keeps reconciling and serving its webhooks across an upgrade.
kubernetes: "1.15,1.21" # the next version of each removes APIs
tags: [operator, upgrade]
allowRestarts: [statefulset/demo] # the image has no quorum-member
steps:
  - include: ../steps/install.yaml
  - include: ../steps/start.yaml
  - apply:
      apiVersion: quorum.example.com/v1
      kind: Store
      metadata: {name: demo}
      spec: {members: 1, image: "${image}"}
  - assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}, spec: {replicas: 1}}
  - checkApis: next
  - upgradeCluster: next

  - name: the webhook still refuses
    patch: stores.v1beta1.quorum.example.com/demo
    with: {spec: {size: 0}}
    expect: {error: "a store has 1 to 7 members, not 0"}
  - name: change the image
    patch: stores.v1.quorum.example.com/demo
    with: {spec: {image: "quorum-operator:next"}}
  - name: the operator still reconciles
    assert:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: demo}
      spec: {template: {spec: {containers: [{image: "quorum-operator:next"}]}}}
  - delete: stores.v1.quorum.example.com/demo
