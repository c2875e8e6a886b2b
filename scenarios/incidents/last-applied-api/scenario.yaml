description: An Ingress written as v1beta1 reads back as v1, so only checkApis sees that 1.22 will refuse its manifest.
kubernetes: "1.20..1.21"
tags: [incident, deprecation, upgrade]
steps:
  - apply: applied-v1beta1.yaml
    expect: {warning: "networking.k8s.io/v1beta1 Ingress is deprecated in v1.19+, unavailable in v1.22+"}
  - name: create one that gets no last-applied annotation
    apply: created-v1beta1.yaml
    mode: create
  - name: both read back as v1
    assert:
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      spec: {rules: [{http: {paths: [{pathType: ImplementationSpecific, backend: {service: {name: web}}}]}}]}
    count: 2
  - assert: {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: created, annotations: null}}
  - name: check the applied Ingress
    checkApis: next
    expect:
      when: "1.21"
      error: Ingress/applied was written as networking.k8s.io/v1beta1
  - include: upgrade.yaml
    when: "1.21"
