description: A model of an Elasticsearch 7.0.0 bug. A store shrinks by one member, but stalls when asked to lose two.
tags: [incident, operator]
allowRestarts: [statefulset/demo] # the image has no quorum-member
axes:
  release: ["7.0.0", "7.0.1"]
  members: [2, 1]
vars: {exclude: together}
knownFailure:
  when: {release: "7.0.0", members: 1}
  step: the StatefulSet shrinks
  error: spec.replicas
  logs:
    of: operator
    contains: '400 Bad Request: {"error":"no member is named [demo-2,demo-1]"}'
  reason: The store's release 7.0.0 reads a comma-separated list of members as one name, and answers 400.
steps:
  - include: downscale.yaml
