# After knative/eventing#2410 and agones-dev/agones#1891.
description: A webhook's sideEffects is required in v1. Left out in v1beta1, it blocks dry runs.
steps:
  - apply: v1.yaml
    validate: false
    expect:
      - when: "..1.15"
        error: no matches for kind
      - error: "webhooks[0].sideEffects: Required value"
  - apply: v1beta1.yaml
    validate: false
    expect:
      when: "1.22.."
      error: no matches for kind
  - when: "..1.21"
    assert:
      apiVersion: admissionregistration.k8s.io/v1beta1
      kind: ValidatingWebhookConfiguration
      metadata: {name: effects-beta}
      webhooks: [{sideEffects: Unknown}]
  - when: "..1.17"
    run: [kubectl, apply, --server-dry-run, -f, configmap.yaml]
    expect:
      - when: "1.12"
        error: the dryRun alpha feature is disabled
      - error: admission webhook "effects-beta.example.com" does not support dry run
  - when: "1.18..1.21"
    run: [kubectl, apply, --dry-run=server, -f, configmap.yaml]
    expect:
      error: admission webhook "effects-beta.example.com" does not support dry run
  - apply: configmap.yaml
    when: "..1.21"
