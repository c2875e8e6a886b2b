//! A cluster's nodes, whatever the backend.

mod downtime;
pub(super) mod loss;
mod shell;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::version::Version;
use serde_json::{Value, json};

pub use self::downtime::{Downtime, Period};
pub use self::shell::{NodeShell, load_configured_images};
use crate::api::{Api, ApiError};

pub const CONTROL_PLANE: &str = "control-plane";
/// What the controller manager puts on a node that is not ready, and takes seconds to remove.
const PASSING_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

#[async_trait]
pub trait Node: Send + Sync {
    /// The name of its Node object, which differs from run to run.
    fn name(&self) -> &str;

    /// What a scenario calls it on any backend: `control-plane`, `worker`, `worker2` and so on.
    fn role(&self) -> &str;

    fn is_control_plane(&self) -> bool {
        self.role().starts_with(CONTROL_PLANE)
    }

    fn kubelet(&self) -> Version;

    /// None if it is simulated.
    fn shell(&self) -> Option<&NodeShell>;

    /// Ends the kubelet, and on a worker whatever else of the cluster runs there outside a Pod. Nobody is told.
    async fn stop(&self) -> Result<()>;

    /// Starts what [`Self::stop`] has ended.
    async fn start(&self) -> Result<()>;
}

/// The role of a node where the control plane's is 0 and the workers follow.
pub fn role(number: u32) -> String {
    match number {
        0 => CONTROL_PLANE.into(),
        1 => "worker".into(),
        _ => format!("worker{number}"),
    }
}

pub fn path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

/// The Pods that are bound to a node.
pub async fn pods(api: &Api, node: &str) -> Result<Vec<Value>, ApiError> {
    api.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).await
}

/// Whether a Pod is only the kubelet's picture of one that it runs from a file.
pub fn is_static(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string()
}

/// Returns the Node object, if the node's present kubelet has reported in it.
pub async fn check_joined(api: &Api, node: &dyn Node) -> Result<Value> {
    let object = api.get(&path(node.name())).await?;
    let reported = text(&object["status"]["nodeInfo"]["kubeletVersion"]);
    ensure!(reported.parse() == Ok(node.kubelet()), "its kubelet is `{reported}`, not {}", node.kubelet());
    Ok(object)
}

/// Fails until the node's present kubelet has reported it ready, and then lets it take Pods at once.
pub async fn open(api: &Api, node: &dyn Node) -> Result<()> {
    let object = check_joined(api, node).await?;
    let ready = object::condition(&object, "Ready").unwrap_or(&Value::Null);
    ensure!(ready["status"] == "True", "{} has {}", node.name(), object::describe_condition(ready));
    let taints = list(&object["spec"]["taints"]);
    let kept: Vec<&Value> = taints.iter().filter(|taint| !PASSING_TAINTS.contains(&text(&taint["key"]))).collect();
    if kept.len() < taints.len() {
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": metadata, "spec": {"taints": kept}});
        api.as_the_cluster().merge(&path(node.name()), &patch).await?;
    }
    Ok(())
}

/// The present moment as objects spell it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
