description: Release 2 replaces release 1 with no failed request, keeps its data and leaves no old Pod.
tags: [basic]
steps:
  - include: ../app/deploy.yaml
    vars: {release: 1}
  - name: note which volume holds the data
    run: kubectl get pvc web-data --output 'jsonpath={.spec.volumeName}'
    capture: volume
    retry: true
    expect:
      stdout: {matches: .+}
  - probe: service/web
    path: /healthy
  - include: ../app/deploy.yaml
    vars: {release: 2}
  - name: two Pods of release 2 run with the claim
    assert:
      apiVersion: v1
      kind: Pod
      metadata:
        labels: {app: web, release: r2}
      spec:
        volumes: [{persistentVolumeClaim: {claimName: web-data}}]
      status: {phase: Running}
    count: 2
  - name: no Pod of release 1 is left
    assert:
      apiVersion: v1
      kind: Pod
      metadata:
        labels: {app: web, release: r1}
    count: 0
  - name: the claim still has the same volume
    assert:
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: web-data}
      spec: {volumeName: "${volume}"}
      status: {phase: Bound}
