# Applies the operator's manifests for the running version, all but its Deployment.
# The CRD comes last, because files after a CRD cost another call of kubectl.
- name: install
  when: "..1.14"
  apply:
    - ${rootDir}/examples/quorum-operator/deploy/base.yaml
    - ${rootDir}/examples/quorum-operator/deploy/webhook-1.12.yaml
    - ${rootDir}/examples/quorum-operator/deploy/crd-1.12.yaml
- name: install
  when: "1.15"
  apply:
    - ${rootDir}/examples/quorum-operator/deploy/base.yaml
    - ${rootDir}/examples/quorum-operator/deploy/webhook-1.12.yaml
    - ${rootDir}/examples/quorum-operator/deploy/crd-1.15.yaml
- name: install
  when: "1.16.."
  apply:
    - ${rootDir}/examples/quorum-operator/deploy/base.yaml
    - ${rootDir}/examples/quorum-operator/deploy/webhook.yaml
    - ${rootDir}/examples/quorum-operator/deploy/crd.yaml
