description: A node that falls silent by itself turns NotReady, and its application is no longer available.
cluster: {workers: 1}
steps:
  - apply: ../app.yaml
  - wait: deployment/app
  - {run: "kubectl get pods -o 'jsonpath={.items[0].spec.nodeName}'", capture: node}
  - run: docker pause "$VAR_NODE"
  - {wait: "node/${node}", for: condition=Ready=Unknown}
  - {wait: deployment/app, for: condition=Available=False}
  - {name: the application is up, wait: deployment/app, timeout: 1s}
finally:
  - run: docker unpause "$VAR_NODE"
