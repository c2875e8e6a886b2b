//! `stopNode` and `startNode`, and which node a step means.

use kubematrix_core::object::{self, text};
use kubematrix_core::scenario::verbs::{StartNode, StopNode};
use kubematrix_core::scenario::{Late, Selector, Target};

use super::{Call, Cell, Failure, Halt, Outcome, failure_of, pods};
use crate::cluster::Node;

/// Whether a step takes a node away or gives it back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Take,
    GiveBack,
}

pub async fn stop(cell: &mut Cell<'_>, call: &Call<'_>, stop: &StopNode) -> Result<Outcome, Halt> {
    let node = find(cell, call, &stop.stop_node, &stop.selector, Purpose::Take).await?;
    if cell.lease.downtime.is_stopped(node.name()) {
        return Err(Failure::untried(format!("the node {} is stopped already", node.role())).into());
    }
    cell.lease.stop_node(node).await?;
    Ok(Outcome::said(node.name()))
}

pub async fn start(cell: &mut Cell<'_>, call: &Call<'_>, start: &StartNode) -> Result<Outcome, Halt> {
    let node = find(cell, call, &start.start_node, &start.selector, Purpose::GiveBack).await?;
    if cell.lease.downtime.is_stopped(node.name()) {
        cell.lease.start_node(node).await?;
    } else {
        cell.warn(format!("`startNode` did nothing, since the node {} was not stopped", node.role()));
    }
    Ok(Outcome::said(node.name()))
}

/// The node that a step names, or that of its target's first Pod.
pub(super) async fn find<'a>(
    cell: &mut Cell<'a>,
    call: &Call<'_>,
    target: &Late<Target>,
    selector: &Late<Selector>,
    purpose: Purpose,
) -> Result<&'a dyn Node, Halt> {
    let target = cell.value(target)?;
    let selector = cell.value(selector)?;
    if target.name.is_empty() && selector.0.is_empty() {
        return named(cell, &target.kind);
    }
    if ["node", "nodes", "no"].contains(&target.kind.to_lowercase().as_str()) && selector.0.is_empty() {
        return named(cell, &target.name);
    }
    let query = target.query(&selector, call.namespace)?;
    // By now the target's Pods may be on another node.
    let key = format!("{query} in {}", call.namespace);
    if let Some(name) = cell.taken_nodes.get(&key).filter(|_| purpose == Purpose::GiveBack) {
        return named(cell, name);
    }
    let mut pods = pods::behind(&cell.api(), &query).await.map_err(failure_of)?;
    pods.retain(|pod| pod["spec"]["nodeName"].is_string() && !object::is_being_deleted(pod));
    let first = pods.first().ok_or_else(|| Failure::untried(format!("{query} has no Pod on a node")))?;
    let name = text(&first["spec"]["nodeName"]);
    cell.taken_nodes.insert(key, name.into());
    named(cell, name)
}

fn named<'a>(cell: &Cell<'a>, name: &str) -> Result<&'a dyn Node, Halt> {
    let nodes = cell.lease.cluster.nodes();
    if let Some(node) = nodes.iter().find(|node| node.name() == name || node.role() == name) {
        return Ok(*node);
    }
    let roles: Vec<&str> = nodes.iter().map(|node| node.role()).collect();
    let hint = if nodes.len() == 1 { "; `cluster: {workers: 2}` adds more" } else { "" };
    Err(Failure::untried(format!("there is no node `{name}`; the cluster has {}{hint}", roles.join(", "))).into())
}
