apiVersion: v1
kind: Secret
metadata:
  name: shop
data:
  password: {{ randAlphaNum 16 | b64enc }}
