# shellcheck shell=bash
# Defines `call METHOD PATH [BODY]`, a request with the token of $KUBECONFIG that costs far less than kubectl.
server=$(awk '$1 == "server:" { print $2 }' "$KUBECONFIG")
token=$(awk '$1 == "token:" { print $2 }' "$KUBECONFIG")
own=/api/v1/namespaces/$NAMESPACE

call() {
  local type=json
  [[ $1 != PATCH ]] || type=merge-patch+json
  curl --silent --insecure --output /dev/null --write-out "$1 %{http_code}\n" --request "$1" --data "${3-}" \
    --header "Authorization: Bearer $token" --header "Content-Type: application/$type" "$server$2"
}

# annotate OBJECT NAME: changes that annotation, again and again.
annotate() {
  while sleep 0.2; do call PATCH "$own/$1" "{\"metadata\": {\"annotations\": {\"$2\": \"$RANDOM\"}}}"; done
}
