# After nmaupu/vault-secret#40 and redhat-cop/patch-operator#43.
description: From 1.24 a ServiceAccount gets no token Secret, but one that is asked for is still filled.
steps:
  - apply: sa.yaml
  - apply: manual-secret.yaml
  - name: the Secret is filled
    assert: manual-secret.yaml
    cel: has(self.data) && has(self.data.token)
  - name: a Secret is generated
    when: "..1.23"
    assert: sa.yaml
    cel: has(self.secrets) && size(self.secrets) == 1
  - name: no Secret is generated
    when: "1.24.."
    assert: {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: null}
    holds: 1s
