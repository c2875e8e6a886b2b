# shellcheck shell=bash
# shellcheck disable=SC2154 # ci/node-image sets the folders
# The images that a node holds from the start, written as archives without an engine's help, so
# that their well-known names never shadow the real ones there.

# image_archive OUT NAME CONFIG ROOT…: one layer for each ROOT. CONFIG is JSON members.
image_archive() {
  local out=$1 name=$2 config=$3 dir root sum layers='' sums=''
  shift 3
  dir=$(mktemp -d -p "$work")
  for root; do
    tar -C "$root" --sort=name --mtime=@0 --numeric-owner -cf "$dir/layer" .
    sum=$(sha256sum "$dir/layer" | cut -d ' ' -f 1)
    mv "$dir/layer" "$dir/$sum.tar"
    layers+=,\"$sum.tar\"
    sums+=,\"sha256:$sum\"
  done
  cat >"$dir/config.json" <<JSON
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], $config},
 "rootfs": {"type": "layers", "diff_ids": [${sums#,}]}}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [${layers#,}]}]" >"$dir/manifest.json"
  (cd "$dir" && tar -cf "$out" -- *)
  rm -r "$dir"
}

# Writes into a folder an archive for each image that kubeadm will ask for, and the workload's.
node_images() {
  local into=$1 name program root busybox=$work/busybox
  mkdir -p "$into" "$busybox/bin"
  cp "$small/bin/busybox" "$busybox/bin"
  link_applets "$busybox"
  image_archive "$into/workload.tar" docker.io/library/busybox:1.36 '"Cmd": ["sh"]' "$busybox"

  for name in $(kubeadm_images); do
    program=${name##*/}
    program=${program%:*}
    if [[ $program == pause ]]; then
      # Given any argument it ends at once, which kubeadm's health check relies on.
      image_archive "$into/pause.tar" "$name" \
        '"Entrypoint": ["sh", "-c", "[ $# != 0 ] || exec sleep 2147483647", "pause"]' "$busybox"
      continue
    fi
    root=$work/$program
    mkdir -p "$root/usr/local/bin"
    if [[ $program == etcd ]] && ((minor >= 29)); then
      # These kubeadm releases probe paths that conda-forge's etcd 3.4 lacks.
      cached "$cache/etcd" unpack_debian_13 etcd-server
      install -D "$cache/etcd/usr/bin/etcd" "$root/usr/bin/etcd-3.5"
      cp "$here/node/etcd-3.5" "$root/usr/local/bin/etcd"
    elif [[ $program == coredns ]] && grep -q 'disable success' "$kubernetes/bin/kubeadm"; then
      install -D "$addons/bin/coredns" "$root/usr/bin/coredns-1.8"
      cp "$here/node/coredns-1.8" "$root/usr/local/bin/coredns"
    else
      cp "$(PATH=$kubernetes/bin:$addons/bin command -v "$program")" "$root/usr/local/bin"
    fi
    image_archive "$into/$program.tar" "$name" "\"Entrypoint\": [\"$program\"]" "$small" "$root"
  done
}

kubeadm_images() {
  "$kubernetes/bin/kubeadm" config images list --kubernetes-version "$version" 2>/dev/null
}
