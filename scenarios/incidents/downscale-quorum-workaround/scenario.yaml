description: Excluding members one at a time takes even the store's faulty release from 3 members to 1.
tags: [incident, operator]
allowRestarts: [statefulset/demo] # the image has no quorum-member
vars: {release: "7.0.0", members: 1, exclude: one-at-a-time}
steps:
  - include: ../downscale-quorum/downscale.yaml
