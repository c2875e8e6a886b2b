release: one
readinessProbe: true
