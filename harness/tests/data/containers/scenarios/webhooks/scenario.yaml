description: One Service's webhook calls reach a program on the host, while another's still reach its Pod.
requires: [containers]
steps:
  - name: listener
    start: sleep 600 | openssl s_server -accept "$SERVE_ADDR" -cert "$CERT_DIR/tls.crt" -key "$CERT_DIR/tls.key"
    serve: {service: on-host}
    ready: ACCEPT
  - apply: hooks.yaml
    template: true
  - run: [kubectl, create, configmap, seen-on-host]
  - logs: listener
    contains: seen-on-host
  - wait: pod/in-pod
    for: condition=Ready
  - name: the Pod answers, though without TLS
    run: [kubectl, create, quota, seen-in-pod]
    retry: true
    expect:
      error: {matches: "HTTP response to HTTPS client|does not look like a TLS handshake"}
