# shellcheck shell=bash
# The two Debian systems that every image starts from. Debian 12, because its containerd still
# speaks the runtime API of old kubelets and its systemd still runs on cgroup v1.

bootstrap() {
  local into=$1
  shift
  apt_install mmdebstrap debian-archive-keyring
  mmdebstrap --quiet --format=directory "$@" bookworm "$into" "$(debian_source bookworm)"
  rm -rf "${into:?}"/{usr/share/{man,info,locale},dev/*}
}

# libc, a shell and iptables: enough for any Kubernetes program, kube-proxy included.
small_system() {
  local into=$1 name
  say "assembling the small system"
  bootstrap "$into" --variant=extract --include=libc6,busybox-static,iptables,conntrack
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$into/usr/sbin/$name"; done
  link_applets "$into"
}

node_system() {
  say "assembling the node's system"
  bootstrap "$1" --variant=essential --dpkgopt=force-unsafe-io \
    --include=systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins \
    --include=iptables,iproute2,conntrack,ethtool,mount,procps,ca-certificates
}

# Gives a root that holds /bin/busybox its commands and the folders that programs expect.
link_applets() {
  chroot "$1" /bin/busybox --install -s /bin
  mkdir -p "$1"/{etc,var/run,usr/local/bin}
  install -d -m 1777 "$1/tmp"
}
