//! `upgradeCluster`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Skew};

/// Upgrades the cluster in place and keeps its data: first the control plane, and then one node after another.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeCluster {
    /// `next` or a version. The cluster goes there one minor at a time.
    pub upgrade_cluster: Skew,
    /// With `false` the nodes keep their kubelets. Only the backend `hybrid` runs such a cell.
    nodes: Option<bool>,
    /// Whether each node is drained before its kubelet is replaced. By default a worker is drained if there is another
    /// that its Pods can go to.
    pub drain: Option<bool>,
}

impl UpgradeCluster {
    pub fn includes_nodes(&self) -> bool {
        self.nodes.unwrap_or(true)
    }
}

impl VerbOptions for UpgradeCluster {
    const ANSWERS: &[Answer] = &[];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        step.needs_own_cluster("upgrades the cluster");
        if !self.includes_nodes() {
            step.needs_skew("leaves the kubelet behind");
            if self.drain == Some(true) {
                return Err(InputError::new("with `nodes: false` no node is upgraded, so none is drained"));
            }
        }
        let hops = match step.kubernetes() {
            None => Vec::new(),
            Some(from) => self.upgrade_cluster.hops(from).ok_or_else(|| {
                let error = InputError::new(format!("on {from} this would be a downgrade"));
                error.help("limit it with `when` or `kubernetes`")
            })?,
        };
        step.upgrades_through(hops);
        Ok(())
    }
}
