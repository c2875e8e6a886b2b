namePrefix: my-
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator:
  - {name: made, literals: [a=b]}
