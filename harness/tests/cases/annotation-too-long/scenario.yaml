# After prometheus-operator/prometheus-operator#4367.
description: A CRD over 256 KiB does not fit in the last-applied annotation, so only client-side apply refuses it.
kubernetes: "1.16.."
steps:
  - name: write the CRD
    run: bash big-crd.sh
    capture: big
  - name: client-side apply
    apply: ${big}
    validate: false
    expect:
      error: {matches: "metadata.annotations: Too long: .* 262144 "}
  - name: server-side apply
    apply: ${big}
    mode: server
    validate: false
    expect:
      when: "1.16"
      error: conflicts with "before-first-apply"
  - delete: crd/rivets.demo.example.com
    when: "1.17.."
  - name: create
    apply: ${big}
    mode: create
    validate: false
  - delete: crd/rivets.demo.example.com
finally:
  - run: [rm, "${big}"]
