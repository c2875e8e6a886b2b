# After kubemod/kubemod#93.
description: A field at the wrong level is refused by kubectl, from 1.25 by the server, and dropped without validation.
steps:
  - apply: job.yaml
    expect:
      - when: "..1.24"
        error: 'ValidationError(Job.spec): unknown field "serviceAccountName"'
      - error: 'strict decoding error: unknown field "spec.serviceAccountName"'
  - name: apply it without validation
    apply: job.yaml
    validate: false
  - assert: {apiVersion: batch/v1, kind: Job, metadata: {name: stray}, spec: {serviceAccountName: null}}
