#!/usr/bin/env bash
# Writes a CRD of about 300 KiB to a new file, and prints the file's name.
set -euo pipefail

file=$(mktemp)
filler=$(printf 'Filler that makes the schema large. %.0s' {1..28})
{
  cat <<YAML
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rivets.demo.example.com}
spec:
  group: demo.example.com
  scope: Namespaced
  names: {kind: Rivet, plural: rivets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
YAML
  for field in {1..300}; do
    echo "                f$field: {type: string, description: $filler}"
  done
} >"$file"
echo "$file"
