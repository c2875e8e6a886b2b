apiVersion: quorum.example.com/v1beta1
kind: Store
metadata:
  name: demo
spec:
  size: 1
  image: ${image}
---
apiVersion: quorum.example.com/v1beta1
kind: Store
metadata:
  name: leaving
  finalizers: [quorum.example.com/claims]
spec:
  size: 1
  image: ${image}
