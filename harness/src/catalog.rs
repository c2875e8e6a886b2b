//! The embedded table of what differs by Kubernetes version.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::version::{Range, Version};
use crate::yaml;

#[derive(Deserialize)]
struct Catalog {
    release: Vec<Release>,
    arguments: Vec<Arguments>,
    node_labels: Vec<NodeLabels>,
    behaviour: Behaviour,
}

/// One minor, and the tools that go with it.
#[derive(Debug, Deserialize)]
pub struct Release {
    /// The newest patch known when this row was written.
    pub last_patch: Version,
    pub etcd: String,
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
}

#[derive(Deserialize)]
pub struct NodeLabels {
    kubernetes: Range,
    pub os: String,
    pub arch: String,
}

#[derive(Deserialize)]
pub struct Behaviour {
    pub publishes_crd_schemas: Range,
    pub kubectl_validates_on_client: Range,
    pub makes_token_secrets: Range,
    pub publishes_root_ca: Range,
    /// The server sends warnings, and kubectl shows them.
    pub warns: Range,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let source = crate::diagnostic::Source::new("catalog.toml", include_str!("catalog.toml"));
    yaml::parse_toml(&source).and_then(|root| root.read()).expect("the embedded catalog is valid")
});

/// The row for a minor. One newer than the catalog gets the newest row, whose `last_patch` then has another minor.
pub fn row(minor: u32) -> &'static Release {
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
        }
        assert_eq!(row(99).last_patch.minor, newest_minor());
    }
}
