#!/bin/bash
# Asks a Service again and again, from a node. Arguments: a file that holds its address and port, the request (none to
# connect only), the seconds that one may take, and how many bytes of an answer are kept. It ends when the file is gone.
#
# Each round prints `ask`, and then the exit code and the answer. After `rules` it prints the proxy's rules whenever they
# have changed. Texts are in base64.
set +e
file=$1 request=$2 seconds=$3 bytes=$4
# shellcheck disable=SC2016
ask='exec 3<>"/dev/tcp/$1/$2" || exit 7; [[ -z $3 ]] || { printf %s "$3" >&3 && exec cat <&3; }'
known=
while read -r address port 2>/dev/null <"$file"; do
  rules=$(iptables-save -t nat 2>/dev/null | grep '^-A KUBE-S')
  [[ $rules == "$known" ]] || echo "rules $(base64 -w0 <<<"$rules")"
  known=$rules
  echo "ask $address $port"
  answer=$(
    timeout "$seconds" bash -c "$ask" - "$address" "$port" "$request" 2>&1 | head -c "$bytes" | base64 -w0
    exit "${PIPESTATUS[0]}"
  )
  echo "$? $answer"
  sleep 0.2
done
