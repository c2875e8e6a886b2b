#!/usr/bin/env bash
# Makes the image quorum-operator:dev from the programs in a folder and the libraries that they load.
# It needs no base image and so no registry, but it needs programs that were built for Linux.
set -euo pipefail

programs=("${1:?usage: build-image.sh FOLDER}"/quorum-{operator,member})
root=$(mktemp -d)
trap 'rm -r "$root"' EXIT

install -D --strip --target-directory "$root/usr/bin" "${programs[@]}"
ldd "${programs[@]}" | grep -oP '\s\K/\S+' | sort -u | xargs cp --parents --dereference --target-directory "$root"
tar -C "$root" -c . | docker import --change 'ENV PATH=/usr/bin' - quorum-operator:dev
