//! `upgradeCluster`: in place, one minor at a time, and one node at a time.

use std::collections::HashMap;

use kubematrix_core::object::{self, list, text};
use kubematrix_core::scenario::verbs::UpgradeCluster;
use kubematrix_core::version::Version;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Call, Cell, Failure, Halt, Outcome, drain, start};
use crate::api::{Api, ApiError};
use crate::cluster::Node;
use crate::poll::{Poll, millis};

const PODS_STAYED: &str = "its Pods were not drained for the upgrade, since they had no other worker to go to";

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, upgrade: &UpgradeCluster) -> Result<Outcome, Halt> {
    let from = cell.version();
    let hops = upgrade.upgrade_cluster.hops(from.into());
    let hops = hops.ok_or_else(|| Failure::untried(format!("on {from} this would be a downgrade")))?;
    let lease = cell.lease;
    let nodes = lease.cluster.nodes();
    if let Some(node) = nodes.iter().find(|node| lease.downtime.is_stopped(node.name())) {
        return Err(Failure::untried(format!("the node {} is stopped; start it first", node.role())).into());
    }
    // Those that this step upgrades.
    let nodes = if upgrade.includes_nodes() { nodes } else { Vec::new() };
    let (planes, workers): (Vec<_>, Vec<_>) = nodes.iter().copied().partition(|node| node.is_control_plane());

    if hops.is_empty() {
        let due = lease.due_kubelet().await?.filter(|_| upgrade.includes_nodes());
        let Some(kubelet) = due else {
            let said = format!("there is nothing to upgrade: the cluster is {from} already");
            return Ok(Outcome { idle: true, ..Outcome::said(said) });
        };
        upgrade_nodes(cell, call, upgrade, &nodes).await?;
        cell.upgrade_kubelets().await?;
        return Ok(Outcome::said(format!("the kubelet → {kubelet}")));
    }
    for hop in hops {
        let outage = cell.programs.outage();
        cell.upgrade(hop).await?;
        // On kind, a new kubelet there may restart the API server once more.
        upgrade_nodes(cell, call, upgrade, &planes).await?;
        if cell.programs.any_running() {
            // A program may notice only now that it has lost its connection. Once started again, it has to come up.
            sleep(start::GRACE).await;
            drop(outage);
            sleep(start::GRACE).await;
            let limit = cell.step_timeout().min(call.deadline - Instant::now());
            start::until_ready(cell, &Call { limit, deadline: Instant::now() + limit, ..*call }).await?;
        }
        upgrade_nodes(cell, call, upgrade, &workers).await?;
        if upgrade.includes_nodes() {
            // None is behind any more. This tells the scenario's variables and caveats which kubelet runs.
            cell.upgrade_kubelets().await?;
        }
    }
    Ok(Outcome::said(format!("{from} → {}", cell.version())))
}

/// A node is drained even if it keeps its kubelet, since a provider's node would not.
async fn upgrade_nodes(
    cell: &Cell<'_>,
    call: &Call<'_>,
    upgrade: &UpgradeCluster,
    nodes: &[&dyn Node],
) -> Result<(), Halt> {
    let api = cell.api();
    for &node in nodes {
        let kubelet = cell.lease.due_kubelet().await?;
        let pods = drain::evictable(&api, node).await?;
        let drains = match upgrade.drain {
            Some(asked) => asked,
            None => has_another_worker(cell, node).await?,
        };
        if drains && !pods.is_empty() {
            drain_and_replace(cell, call, node, &pods, kubelet).await?;
            continue;
        }
        if upgrade.drain.is_none() && !pods.is_empty() {
            cell.caveat(PODS_STAYED);
            for block in drain::blocks(&api, &pods).await? {
                cell.warn(format!("a provider's upgrade would have been stuck at its drain: {block}"));
            }
        }
        if let Some(kubelet) = kubelet {
            cell.lease.replace_kubelet(node, kubelet, node.is_control_plane() || !pods.is_empty()).await?;
        }
    }
    Ok(())
}

async fn has_another_worker(cell: &Cell<'_>, node: &dyn Node) -> Result<bool, ApiError> {
    if node.is_control_plane() {
        return Ok(false);
    }
    for other in cell.lease.cluster.nodes() {
        if other.name() != node.name() && !other.is_control_plane() && !drain::is_cordoned(&cell.api(), other).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn drain_and_replace(
    cell: &Cell<'_>,
    call: &Call<'_>,
    node: &dyn Node,
    pods: &[Value],
    kubelet: Option<Version>,
) -> Result<(), Halt> {
    let api = cell.api();
    let was_cordoned = drain::is_cordoned(&api, node).await?;
    let mut wanted = ready_by_owner(&api).await?;
    wanted.retain(|owner, _| pods.iter().any(|pod| lasting_owner(pod) == Some(owner)));

    let drained = drain::evict(cell, call, node, cell.step_timeout()).await?;
    if drained.refusal.is_some() {
        return Err(Halt::Refused(Box::new(drained)));
    }
    if let Some(kubelet) = kubelet {
        cell.lease.replace_kubelet(node, kubelet, node.is_control_plane()).await?;
    }
    if !was_cordoned {
        drain::reopen(&api, node).await?;
    }

    // A provider takes minutes over a node, in which the evicted Pods are replaced. Going on sooner would make outages
    // that no user has. Like a provider, it goes on in the end whether or not they are ready.
    let mut poll = Poll::until(call.deadline.min(Instant::now() + cell.step_timeout()), millis(250));
    loop {
        let ready = ready_by_owner(&api).await?;
        let are_replaced = wanted.iter().all(|(owner, count)| ready.get(owner).is_some_and(|now| now >= count));
        if are_replaced || !poll.again().await {
            return Ok(());
        }
    }
}

/// How many ready Pods each controller has, by its UID.
async fn ready_by_owner(api: &Api) -> Result<HashMap<String, usize>, ApiError> {
    let mut counts = HashMap::new();
    for pod in api.list("/api/v1/pods").await? {
        if let Some(owner) = lasting_owner(&pod)
            && object::has_condition(&pod, "Ready", "True")
            && !object::is_being_deleted(&pod)
        {
            *counts.entry(owner.to_owned()).or_default() += 1;
        }
    }
    Ok(counts)
}

/// The UID of the controller that keeps a Pod running. That of a Job may simply finish.
fn lasting_owner(pod: &Value) -> Option<&str> {
    let controller = list(&pod["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?;
    (controller["kind"] != "Job").then(|| text(&controller["uid"]))
}
