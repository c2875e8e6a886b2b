# After devfile/devworkspace-operator#627, openshift/cluster-dns-operator#294 and elastic/cloud-on-k8s#5663.
description: An operator that compares a Service's whole spec settles on 1.21, and writes it for ever from 1.22.
kubernetes: "1.21.."
tags: [incident, operator]
allowRestarts: [statefulset/demo] # the image has no quorum-member
axes:
  compare: [whole-spec, own-fields]
knownFailure:
  when: {kubernetes: "1.22..", compare: whole-spec}
  step: the operator stops writing
  error: spec.internalTrafficPolicy
  reason: From 1.22 the server fills in internalTrafficPolicy, so the Service never equals what the operator wants.
steps:
  - include: ../../operator/steps/install.yaml
  - name: operator
    start: ["${rootDir}/target/debug/quorum-operator", "--compare=${compare}"]
    serviceAccount: quorum-system/quorum-operator
    serve: {service: quorum-webhook, namespace: quorum-system}
    ready: watching stores
  - apply:
      apiVersion: quorum.example.com/v1
      kind: Store
      metadata: {name: demo}
      spec: {members: 1, image: "${image}"}
    validate: false # saves waiting for the server to publish the schema
  - name: the Service is right, which is all that most tests ask
    assert: {apiVersion: v1, kind: Service, metadata: {name: demo}, spec: {clusterIP: None, ports: [{name: member}]}}
  - name: the operator stops writing
    settles: operator
    timeout: 15s
