description: A Service answers with the page that its Pods serve.
tags: [http]
steps:
  - apply: web.yaml
    template: true
  - wait: deployment/web
  - http: service/web
    path: /index.html
    expect:
      status: 200
      body: Served from ${namespace}
  - name: a page that is not there
    http: service/web
    path: /missing.html
    expect:
      status: 404
