# After prometheus-operator/prometheus-operator#4367.
description: A CRD over 256 KiB does not fit in the last-applied annotation, so only client-side apply refuses it.
kubernetes: "1.16.."
steps:
  - name: write the CRD
    run: bash big-crd.sh
    capture: big
  - name: client-side apply
    run: [kubectl, apply, --validate=false, -f, "${big}"]
    expect:
      error: {matches: "metadata.annotations: Too long: .* 262144 "}
  - name: server-side apply
    run: [kubectl, apply, --server-side, --validate=false, -f, "${big}"]
    expect:
      when: "1.16"
      error: conflicts with "before-first-apply"
  - run: [kubectl, delete, crd, rivets.demo.example.com, --ignore-not-found]
  - name: create
    run: [kubectl, create, --validate=false, -f, "${big}"]
  - wait: crd/rivets.demo.example.com
    for: condition=Established
finally:
  - run: [rm, "${big}"]
