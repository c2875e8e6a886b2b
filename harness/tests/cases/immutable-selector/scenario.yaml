# After zalando/postgres-operator#565 and instana/instana-agent-operator#35.
description: A Deployment's selector can be changed through extensions/v1beta1, but not through apps/v1.
steps:
  - apply: 1-extensions.yaml
    expect:
      when: "1.16.."
      error: no matches for kind "Deployment" in version "extensions/v1beta1"
  - apply: 2-extensions.yaml
    when: "..1.15"
  - assert: 2-extensions.yaml
    when: "..1.15"
  - apply: 1-apps.yaml
  - apply: 2-apps.yaml
    expect:
      error: {matches: "spec.selector: Invalid value: .*field is immutable"}
  - assert: 1-apps.yaml
