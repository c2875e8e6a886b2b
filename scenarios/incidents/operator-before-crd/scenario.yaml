description: An operator exits with "no matches for kind" for three different reasons. A non-structural schema is not one.
tags: [incident, operator]
allowRestarts: [statefulset/demo] # the image has no quorum-member
vars:
  refusal: 'no matches for kind "Store" in version "quorum.example.com/v1": the CRD stores.quorum.example.com'
steps:
  - apply: ${rootDir}/examples/quorum-operator/deploy/base.yaml
  - name: start with no CRD
    start: ["${rootDir}/target/debug/quorum-operator"]
    serviceAccount: quorum-system/quorum-operator
    expect: {exitCode: 1, error: "${refusal} is not installed"}

  - name: another CRD takes the short name
    when: "..1.15"
    apply: rival-1.12.yaml
  - name: another CRD takes the short name
    when: "1.16.."
    apply: rival.yaml
  - name: install the CRD of release 1
    when: "..1.21"
    apply: ../patch-after-storage-change/release-1-1.12.yaml
    waitServed: false
  - name: install the CRD of release 1
    when: "1.22.."
    apply: ../patch-after-storage-change/release-1.yaml
    waitServed: false
  - wait: crd/stores.quorum.example.com
    for: condition=NamesAccepted=False
  - name: start with a CRD that is not established
    start: ["${rootDir}/target/debug/quorum-operator"]
    serviceAccount: quorum-system/quorum-operator
    expect: {exitCode: 1, error: '${refusal} is not established: "qs" is already in use'}

  - delete: crd/queues.quorum.example.com
  - wait: crd/stores.quorum.example.com
    for: condition=Established
  - name: start with a CRD that serves only v1beta1
    start: ["${rootDir}/target/debug/quorum-operator"]
    serviceAccount: quorum-system/quorum-operator
    expect: {exitCode: 1, error: "${refusal} does not serve v1; it serves [v1beta1]"}

  - name: the v1 CRD API refuses a non-structural schema
    when: "1.22.."
    apply: non-structural-v1.yaml
    expect: {error: "type: Required value: must not be empty at the root"}
  - name: the v1beta1 CRD API takes one
    when: "..1.21"
    include: non-structural-works.yaml
