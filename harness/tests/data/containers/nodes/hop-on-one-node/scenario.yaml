description: With nowhere to go the Pods stay, and a caller that needs DNS and the proxy is answered all through the hop.
steps:
  - apply: [../app.yaml, budget.yaml]
  - wait: deployment/app
  - apply: caller.yaml
  - {logs: pod/caller, contains: UP, count: 3}
  - {name: hop, upgradeCluster: next}
  - {logs: pod/caller, since: hop, contains: UP, count: 10}
  - run: sleep 3
  - {logs: pod/caller, lacks: DOWN}
