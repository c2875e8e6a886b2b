description: A release with a CRD, RBAC, a Deployment and a Service installs, and each part works.
tags: [basic]
vars:
  release: 1
steps:
  - apply: ../app/crd-v1beta1.yaml
    when: ..1.15
  - apply: ../app/crd-v1.yaml
    when: 1.16..
  - include: ../app/deploy.yaml
  - name: both Pods are ready
    assert:
      apiVersion: v1
      kind: Pod
      metadata:
        labels: {app: web}
      status:
        conditions: [{type: Ready, status: "True"}]
    count: 2
  - name: the Service has both Pods behind it
    assert: {apiVersion: v1, kind: Endpoints, metadata: {name: web}}
    cel: size(self.subsets[0].addresses) == 2 && self.subsets[0].ports[0].port == 8080
  - name: the CRD is served
    apply: &greeting
      apiVersion: demo.example.com/v1
      kind: Greeting
      metadata: {name: hello}
      spec: {text: Hello}
  - assert: *greeting
  - name: its schema is enforced
    patch: greeting/hello
    with:
      spec: {text: More than twenty characters}
    expect:
      error: spec.text
  - name: the ServiceAccount may read greetings
    run: [kubectl, get, greetings, "--as=system:serviceaccount:${namespace}:web"]
    expect:
      stdout: hello
