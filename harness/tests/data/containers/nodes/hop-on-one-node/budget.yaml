apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: strict}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: app}}}
