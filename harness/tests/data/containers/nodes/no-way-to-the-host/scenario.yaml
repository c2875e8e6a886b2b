description: It finds nothing of the cell before it. Then its node refuses to call this host, which is not the program's fault.
steps:
  - {run: "kubectl get nodes -o 'jsonpath={.items[0].metadata.name}'", capture: node}
  - {name: the node is clean, run: docker exec "$VAR_NODE" test ! -e /var/lib/agent}
  - run: |
      gateway=$(docker inspect --format '{{range .NetworkSettings.Networks}}{{.Gateway}}{{end}}' "$VAR_NODE")
      docker exec "$VAR_NODE" iptables -I OUTPUT -d "$gateway" -p tcp --syn -j REJECT
  - {name: webhook, start: [sleep, "600"], serve: {service: on-host}}
