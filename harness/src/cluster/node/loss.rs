//! Losing a node without warning, and getting it back.
//!
//! The control plane's node loses only its kubelet and its ordinary Pods, as if the control plane were a provider's.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use kubematrix_core::object::{self, list, text};
use serde_json::{Value, json};

use super::{Node, now};
use crate::api::{Api, ApiError, STRATEGIC_PATCH, tolerating};
use crate::cluster::wait;
use crate::poll::{Poll, millis};

const SYSTEM: &str = "kube-system";
const COUNTING_LIMIT: Duration = Duration::from_secs(20);

/// Packets are dropped and not refused, so callers hang as they do on a machine that is off. The argument is `-I` or `-D`.
const CUT_NETWORK: &str = r#"
    iptables --wait -t mangle "$1" PREROUTING ! -i lo -j DROP
    iptables --wait -t mangle "$1" POSTROUTING ! -o lo -j DROP
"#;
/// The arguments are filters of ctr. A container that has ended has no task to kill.
const KILL_CONTAINERS: &str = r#"
    ids=$(ctr --namespace=k8s.io containers list --quiet "$@")
    for id in $ids; do ctr --namespace=k8s.io tasks kill --all --signal KILL "$id" 2>/dev/null & done
    wait
"#;

/// Returns once the cluster's objects show the loss.
pub async fn lose(api: &Api, node: &dyn Node) -> Result<()> {
    node.stop().await?;
    if let Some(shell) = node.shell() {
        if node.is_control_plane() {
            shell.run(KILL_CONTAINERS, &[&format!(r#"labels."io.kubernetes.pod.namespace"!={SYSTEM}"#)]).await?;
        } else {
            shell.run(CUT_NETWORK, &["-I"]).await?;
            shell.run(KILL_CONTAINERS, &[]).await?;
        }
    }
    report(api, node).await.context("cannot mark the node as lost")?;
    let mut poll = Poll::within(COUNTING_LIMIT, millis(100));
    while !workloads_have_counted(api).await? && poll.again().await {}
    Ok(())
}

/// Returns once the node is ready. Its Pods may take longer.
pub async fn bring_back(api: &Api, node: &dyn Node) -> Result<()> {
    if let Some(shell) = node.shell().filter(|_| !node.is_control_plane()) {
        shell.run(CUT_NETWORK, &["-D"]).await?;
    }
    node.start().await?;
    wait::until(&format!("the node {} to be ready again", node.name()), || super::open(api, node)).await
}

/// Writes now what the controller manager would write after 40 seconds without a heartbeat. It does the rest itself.
async fn report(api: &Api, node: &dyn Node) -> Result<(), ApiError> {
    let unknown = json!({
        "type": "Ready", "status": "Unknown", "lastTransitionTime": now(),
        "reason": "NodeStatusUnknown", "message": "The node was stopped by a step of the scenario.",
    });
    set_condition(api, &super::path(node.name()), unknown).await?;
    for pod in super::pods(api, node.name()).await? {
        let namespace = object::namespace(&pod);
        let survives = node.is_control_plane() && namespace == SYSTEM;
        if !survives && object::has_condition(&pod, "Ready", "True") {
            let path = format!("/api/v1/namespaces/{namespace}/pods/{}", object::name(&pod));
            let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": now()});
            tolerating(404, set_condition(api, &path, unready).await)?;
        }
    }
    Ok(())
}

async fn set_condition(api: &Api, path: &str, condition: Value) -> Result<(), ApiError> {
    let patch = json!({"status": {"conditions": [condition]}});
    api.write(Method::PATCH, &format!("{path}/status"), STRATEGIC_PATCH, &patch).await.map(drop)
}

/// Whether no workload still counts a lost Pod as ready, on which the next step's `wait` would pass.
async fn workloads_have_counted(api: &Api) -> Result<bool, ApiError> {
    let mut objects = api.list("/api/v1/pods").await?;
    let pods = objects.len();
    for plural in ["replicasets", "statefulsets", "daemonsets", "deployments"] {
        objects.extend(api.list(&format!("/apis/apps/v1/{plural}")).await?);
    }
    for workload in &objects[pods..] {
        let owned = objects.iter().filter(|object| is_owned_by(object, workload));
        if ready_pods(workload) > owned.map(ready_pods).sum() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    list(&object["metadata"]["ownerReferences"]).iter().any(|reference| text(&reference["uid"]) == object::uid(owner))
}

/// How many ready Pods a workload reports, or a Pod is.
fn ready_pods(object: &Value) -> u64 {
    let reported = object["status"]["readyReplicas"].as_u64().or(object["status"]["numberReady"].as_u64());
    reported.unwrap_or(object::has_condition(object, "Ready", "True").into())
}
