#!/usr/bin/env bash
# What one would write without kubematrix: boot a cluster, then apply, check and delete each scenario with kubectl.
#
#   loop.sh plane SCENARIO_DIR…     a control plane from $ETCD, $APISERVER, $MANAGER and $SCHEDULER, on $PORT
#   loop.sh kind SCENARIO_DIR…      a kind cluster from $IMAGE
#
# It waits for nothing that it can do without: not for a namespace to go, nor for a server to shut down.
set -euo pipefail
dir=$(mktemp -d)
export HOME=$dir KUBECONFIG=$dir/kubeconfig
cd "$dir"

kubectl() { "$KUBECTL" "$@"; }

poll() {
  local deadline=$((SECONDS + 120))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || { echo "never true: $*" && tail ./*.log && exit 1; } >&2
    sleep 0.1
  done
}

answers() {
  curl --fail --insecure --noproxy '*' --header "Authorization: Bearer $token" \
    "https://127.0.0.1:$PORT/api/v1/namespaces/default${1-}"
}

boot_plane() {
  trap 'jobs -p | xargs --no-run-if-empty kill -KILL; wait 2>/dev/null; rm -rf "$dir"' EXIT
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl genrsa -out accounts.key 2048 2>/dev/null
  cat >kubeconfig <<END
clusters: [{name: a, cluster: {server: "https://127.0.0.1:$PORT", insecure-skip-tls-verify: true}}]
users: [{name: a, user: {token: "$token"}}]
contexts: [{name: a, context: {cluster: a, user: a}}]
current-context: a
END
  "$ETCD" --{listen,advertise}-client-urls=unix://etcd.sock:0 --{listen,initial-advertise}-peer-urls=unix://peer.sock:0 \
    --initial-cluster=default=unix://peer.sock:0 &>etcd.log &
  poll test -S etcd.sock:0
  "$APISERVER" --etcd-servers=unix://etcd.sock:0 --{bind,advertise}-address=127.0.0.1 --secure-port="$PORT" \
    --insecure-port=0 --cert-dir=pki --token-auth-file=tokens.csv --authorization-mode=RBAC \
    --service-account-{,signing-}key-file=accounts.key --service-account-issuer=https://kubernetes.default.svc \
    --service-cluster-ip-range=127.96.0.0/16 --endpoint-reconciler-type=none &>apiserver.log &
  poll answers
  local client=(--kubeconfig=kubeconfig --leader-elect=false --port=0 --secure-port=0)
  "$MANAGER" "${client[@]}" --service-account-private-key-file=accounts.key --flex-volume-plugin-dir=flex &>manager.log &
  "$SCHEDULER" "${client[@]}" &>scheduler.log &
  poll answers /serviceaccounts/default
}

boot_kind() {
  trap 'kind delete cluster --quiet --name "bench-$$"; rm -rf "$dir"' EXIT
  kind create cluster --quiet --name "bench-$$" --image "$IMAGE" --wait 5m
}

is_observed() {
  [[ $(kubectl --namespace "$1" get deployment web --output 'jsonpath={.status.observedGeneration}') == 1 ]]
}

"boot_$1"
for scenario in "${@:2}"; do
  name=${scenario##*/}
  kubectl create namespace "$name"
  kubectl --namespace "$name" apply --filename "$scenario/config.yaml"
  kubectl --namespace "$name" apply --filename "$scenario/app.yaml"
  poll is_observed "$name"
  # The last one goes with its cluster.
  [[ $scenario == "${*: -1}" ]] || kubectl delete namespace "$name" --wait=false
done
