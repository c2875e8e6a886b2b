# After k-orc/openstack-resource-controller#196.
description: A CEL function newer than the server is refused, but only once the server compiles rules at all.
steps:
  - apply: crd.yaml
    validate: false
    expect:
      - when: "..1.15"
        error: no matches for kind
      - when: "1.25..1.30"
        error: undeclared reference to 'isCIDR'
