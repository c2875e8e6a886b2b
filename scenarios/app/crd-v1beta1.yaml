apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: greetings.demo.example.com
spec:
  group: demo.example.com
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - {name: v1, served: true, storage: true}
  validation:
    openAPIV3Schema:
      properties:
        spec:
          type: object
          required: [text]
          properties:
            text: {type: string, maxLength: 20}
