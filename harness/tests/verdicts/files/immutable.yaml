apiVersion: v1
kind: ConfigMap
metadata: {name: misspelt}
datta: {a: b}
