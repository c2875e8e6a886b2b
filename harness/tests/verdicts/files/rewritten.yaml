{apiVersion: v1, kind: ConfigMap, metadata: {name: rewritten}, data: {colour: red}}
