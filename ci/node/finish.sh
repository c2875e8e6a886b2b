#!/bin/bash
# Runs inside the node image while it is built: sets up its services and stores its images.
set -euo pipefail

# A node is privileged, so these would act on the host's terminals, devices and kernel.
rm -rf /etc/systemd/system/*.wants
systemctl --quiet mask getty.target {getty@,console-getty,modprobe@,systemd-udevd}.service \
  systemd-{sysctl,binfmt,modules-load,random-seed,pstore,logind,remount-fs,tmpfiles-setup-dev}.service \
  proc-sys-fs-binfmt_misc.automount sys-kernel-{config,debug,tracing}.mount timers.target
echo ReadKMsg=no >>/etc/systemd/journald.conf
systemctl --quiet enable containerd kubelet

# With an empty configuration it needs no privileges. Layers are unpacked when first used.
echo 'disabled_plugins = ["cri"]' >/tmp/containerd.toml
containerd --config /tmp/containerd.toml &>/dev/null &
for _ in {1..300}; do
  ctr version </dev/null &>/dev/null && break
  sleep 0.2
done
for archive in /images/*.tar; do
  ctr --namespace k8s.io images import --no-unpack "$archive" </dev/null
done
kill $!
wait
rm -r /images /tmp/containerd.toml
