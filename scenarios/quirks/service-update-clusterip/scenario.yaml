# After cisco-open/operator-tools#58. The fix for 1.22 also went into 1.20.11 and 1.21.5 (kubernetes/kubernetes#104674
# and #104673).
description: Before 1.20.11 and 1.21.5 a Service cannot be replaced without its clusterIP, as a naive reconciler tries.
tags: [quirk]
steps:
  - apply: 1-service.yaml
  - name: replace the Service
    apply: 2-update.yaml
    mode: replace
    expect:
      - when: "..1.19"
        error: 'spec.clusterIP: Invalid value: "": field is immutable'
      - when: "1.20..1.20.10, 1.21..1.21.4"
        error: primary clusterIP can not be unset
  - name: the port is unchanged
    when: "..1.20.10, 1.21..1.21.4"
    assert: 1-service.yaml
  - name: the port is changed
    when: "1.20.11..1.20, 1.21.5.."
    assert: 2-update.yaml
