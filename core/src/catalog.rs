//! The embedded table of what differs by Kubernetes version.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::version::{Range, Version, Wanted};
use crate::yaml;

#[derive(Deserialize)]
struct Catalog {
    release: Vec<Minor>,
    arguments: Vec<Arguments>,
    node_labels: Vec<NodeLabels>,
    control_plane_role: Vec<ControlPlaneRole>,
    shared_etcd: Vec<SharedEtcd>,
    kind_range: Vec<KindRange>,
    kubeadm: Vec<Kubeadm>,
    node_upgrade: Vec<NodeUpgrade>,
    hybrid_image: Vec<HybridImage>,
    containerd: Vec<Containerd>,
    coredns: Vec<CoreDns>,
    kubelet_gate: Vec<KubeletGate>,
    behaviour: Behaviour,
}

/// One minor, and the tools that go with it.
#[derive(Debug, Deserialize)]
pub struct Minor {
    /// The newest patch known when this row was written.
    pub last_patch: Version,
    etcd: String,
    /// The kind release that `kind_image` was published with.
    pub kind: String,
    /// The cgroup versions that its kubelet runs under.
    pub cgroups: Vec<u8>,
    pub kind_image: String,
}

#[derive(Deserialize)]
pub struct Arguments {
    kubernetes: Range,
    #[serde(default)]
    pub apiserver: Vec<String>,
    #[serde(default)]
    pub controller_manager: Vec<String>,
    #[serde(default)]
    pub scheduler: Vec<String>,
    #[serde(default)]
    pub kubelet: Vec<String>,
}

#[derive(Deserialize)]
pub struct NodeLabels {
    kubernetes: Range,
    pub os: String,
    pub arch: String,
}

/// A key with which kubeadm marks the nodes of the control plane.
#[derive(Deserialize)]
pub struct ControlPlaneRole {
    pub key: String,
    pub labelled: Range,
    pub tainted: Range,
}

#[derive(Deserialize)]
pub struct Behaviour {
    pub helm_4_supports: Range,
    pub publishes_crd_schemas: Range,
    pub kubectl_validates_on_client: Range,
    pub makes_token_secrets: Range,
    pub publishes_root_ca: Range,
    /// The server sends warnings, and kubectl shows them.
    pub warns: Range,
    pub kubectl_kustomizes: Range,
    /// A dry run needs the feature gate `DryRun`.
    pub gates_dry_run: Range,
    pub kind_runs_rootless: Range,
    pub kind_takes_feature_gates: Range,
    pub kubectl_on_apple_silicon: Range,
    /// The server lacks fields on which every later kubelet insists.
    pub lacks_fields_of_kubelets: Range,
    pub kubelet_asks_docker: Range,
}

#[derive(Deserialize)]
struct SharedEtcd {
    kubernetes: Range,
    etcd: String,
}

#[derive(Deserialize)]
struct KindRange {
    since: u32,
    kubernetes: Range,
}

/// Each list but `apis` is a path of keys in kubeadm's ClusterConfiguration.
#[derive(Deserialize)]
pub struct Kubeadm {
    kubernetes: Range,
    pub apis: Vec<String>,
    pub api_server_args: Vec<String>,
    pub controller_manager_args: Vec<String>,
    pub scheduler_args: Vec<String>,
    pub api_server_volumes: Vec<String>,
    pub volumes_are_read_only: bool,
    /// kind writes no list of volumes that a patch could add to.
    pub lacks_volumes: bool,
}

#[derive(Deserialize)]
struct NodeUpgrade {
    kubernetes: Range,
    args: Vec<String>,
}

#[derive(Deserialize)]
struct HybridImage {
    kubelets: Range,
    /// The release whose `kind_image` it is.
    of: Wanted,
}

/// Releases are a major and a minor number.
#[derive(Deserialize)]
struct Containerd {
    since: [u32; 2],
    kubelets: Range,
}

#[derive(Deserialize)]
struct CoreDns {
    images: Range,
    servers: Range,
}

#[derive(Deserialize)]
struct KubeletGate {
    off: String,
    kubelets: Range,
    servers: Range,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let source = crate::diagnostic::Source::new("catalog.toml", include_str!("catalog.toml"));
    yaml::parse_toml(&source).and_then(|root| root.read()).expect("the embedded catalog is valid")
});

/// The row for a minor. One newer than the catalog gets the newest row, whose `last_patch` then has another minor.
pub fn row(minor: u32) -> &'static Minor {
    let rows = &CATALOG.release;
    rows.iter().find(|row| row.last_patch.minor >= minor).unwrap_or(&rows[rows.len() - 1])
}

pub fn newest_minor() -> u32 {
    row(u32::MAX).last_patch.minor
}

pub fn arguments(version: Version) -> impl Iterator<Item = &'static Arguments> {
    CATALOG.arguments.iter().filter(move |row| row.kubernetes.contains(version))
}

pub fn node_labels(version: Version) -> impl Iterator<Item = &'static NodeLabels> {
    CATALOG.node_labels.iter().filter(move |row| row.kubernetes.contains(version))
}

pub fn control_plane_roles() -> &'static [ControlPlaneRole] {
    &CATALOG.control_plane_role
}

/// The release of etcd that runs under a minor's API server.
pub fn etcd(minor: u32) -> &'static str {
    let shared = CATALOG.shared_etcd.iter().find(|row| row.kubernetes.overlaps(Wanted::minor(minor)));
    shared.map_or(&row(minor).etcd, |shared| &shared.etcd)
}

/// Whether kind v0.`release` can configure a version.
pub fn kind_knows(release: u32, version: Version) -> bool {
    CATALOG.kind_range.iter().rfind(|row| row.since <= release).is_some_and(|row| row.kubernetes.contains(version))
}

pub fn kubeadm(version: Version) -> &'static Kubeadm {
    CATALOG.kubeadm.iter().find(|row| row.kubernetes.contains(version)).expect("the rows cover every version")
}

/// The arguments of `kubeadm upgrade` that take a further node to a version.
pub fn node_upgrade(to: Version) -> impl Iterator<Item = String> {
    let rows = CATALOG.node_upgrade.iter().filter(move |row| row.kubernetes.contains(to));
    rows.flat_map(|row| &row.args).map(move |arg| arg.replace("{version}", &format!("v{to}")))
}

/// The node image that hybrid pulls for a kubelet's minor.
pub fn hybrid_image(kubelet: u32) -> &'static str {
    let pinned = CATALOG.hybrid_image.iter().find(|row| row.kubelets.overlaps(Wanted::minor(kubelet)));
    &row(pinned.map_or(kubelet, |pinned| pinned.of.minor)).kind_image
}

/// Whether a release of containerd, as its major and minor number, can serve a kubelet's minor.
pub fn containerd_serves(release: [u32; 2], kubelet: u32) -> bool {
    let row = CATALOG.containerd.iter().rfind(|row| row.since <= release);
    row.is_some_and(|row| row.kubelets.overlaps(Wanted::minor(kubelet)))
}

/// Whether the CoreDNS in the official node image of one version works with the API server of another.
pub fn coredns_serves(image: Version, server: Wanted) -> bool {
    CATALOG.coredns.iter().any(|row| row.images.contains(image) && row.servers.overlaps(server))
}

/// The feature gates that a kubelet has to do without under an older API server.
pub fn kubelet_gates_off(kubelet: Version, server: Version) -> impl Iterator<Item = &'static str> {
    let rows = CATALOG.kubelet_gate.iter();
    rows.filter(move |row| row.kubelets.contains(kubelet) && row.servers.contains(server)).map(|row| row.off.as_str())
}

pub fn behaviour() -> &'static Behaviour {
    &CATALOG.behaviour
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_minor_has_its_own_row_and_newer_ones_get_the_last() {
        for minor in crate::version::OLDEST_MINOR..=newest_minor() {
            assert_eq!(row(minor).last_patch.minor, minor);
            assert!(row(minor).kind_image.contains(&format!(":v1.{minor}.")));
            let version = Version { minor, patch: 0 };
            assert!(!kubeadm(version).apis.is_empty() && node_upgrade(version).next().is_some_and(|it| it == "node"));
        }
        assert_eq!(row(99).last_patch.minor, newest_minor());
    }
}
