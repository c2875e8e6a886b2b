# Steps that several scenarios include: they bring the demo application to the release in ${release}.
- name: apply release ${release}
  apply: [rbac.yaml, web.yaml]
  template: true
- name: release ${release} rolls out
  wait: deployment/web
  # Two Pods share the claim, and some schedulers leave the one that loses the race to bind it aside for a minute.
  timeout: 2m
