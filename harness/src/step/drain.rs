//! `drain` and `uncordon`, with the version's own kubectl.

use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::query::{Query, Subject};
use kubematrix_core::scenario::verbs::{Drain, Uncordon};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use super::nodes::{self, Purpose};
use super::{Call, Cell, Failure, Halt, Outcome, command, outcome_of, pods};
use crate::api::{Api, ApiError};
use crate::cluster::{Node, node};
use crate::host::Program;
use crate::poll::millis;

/// Where the cluster's own Pods are.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "local-path-storage"];

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, drain: &Drain) -> Result<Outcome, Halt> {
    let node = nodes::find(cell, call, &drain.drain, &drain.selector, Purpose::Take).await?;
    if evictable(&cell.api(), node).await?.is_empty() {
        cell.warn(format!("the drain of {} found no Pod to evict", node.role()));
    }
    evict(cell, call, node, call.limit).await
}

pub async fn uncordon(cell: &mut Cell<'_>, call: &Call<'_>, uncordon: &Uncordon) -> Result<Outcome, Halt> {
    let node = nodes::find(cell, call, &uncordon.uncordon, &uncordon.selector, Purpose::GiveBack).await?;
    if !is_cordoned(&cell.api(), node).await? {
        cell.warn(format!("`uncordon` did nothing, since the node {} was not cordoned", node.role()));
    }
    reopen(&cell.api(), node).await?;
    Ok(Outcome::said(node.name()))
}

pub(super) async fn is_cordoned(api: &Api, node: &dyn Node) -> Result<bool, ApiError> {
    Ok(api.get(&node::path(node.name())).await?["spec"]["unschedulable"] == true)
}

pub(super) async fn reopen(api: &Api, node: &dyn Node) -> Result<(), ApiError> {
    api.merge(&node::path(node.name()), &json!({"spec": {"unschedulable": null}})).await.map(drop)
}

/// The user's Pods that a drain of the node would evict.
pub(super) async fn evictable(api: &Api, node: &dyn Node) -> Result<Vec<Value>, ApiError> {
    let mut pods = node::pods(api, node.name()).await?;
    pods.retain(|pod| {
        let is_daemon = list(&pod["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "DaemonSet");
        !is_daemon && !node::is_static(pod) && !is_an_add_on(pod)
    });
    Ok(pods)
}

fn is_an_add_on(pod: &Value) -> bool {
    let labels = &pod["metadata"]["labels"];
    SYSTEM_NAMESPACES.contains(&object::namespace(pod))
        && (labels["k8s-app"] == "kube-dns" || labels["app"] == "local-path-provisioner")
}

/// Drains a node. It gives up at the step's deadline, or once nothing has moved for as long as `patience`. A budget
/// that stands in the way then is a refusal.
pub(super) async fn evict(
    cell: &Cell<'_>,
    call: &Call<'_>,
    node: &dyn Node,
    patience: Duration,
) -> Result<Outcome, Halt> {
    cell.lease.disturb(node);
    let api = cell.api();
    let mut kubectl = Program::start(&mut drain_command(cell, call, node).await?, cell.shell.dir())?;
    let mut left = evictable(&api, node).await?;
    let mut moved = Instant::now();
    while timeout(millis(500), kubectl.child.wait()).await.is_err() {
        let still = evictable(&api, node).await?;
        if still.len() < left.len() || still.iter().any(is_in_its_grace_period) {
            moved = Instant::now();
        }
        left = still;
        if moved.elapsed() > patience || Instant::now() >= call.deadline {
            break;
        }
    }
    let finished = kubectl.finish(Instant::now()).await?;
    if finished.status.is_some() {
        let outcome = outcome_of("kubectl drain", &finished, &finished.stderr);
        return Ok(Outcome { stdout: node.name().into(), ..outcome });
    }

    let output = finished.log.text();
    let blocks = blocks(&api, &left).await?;
    if blocks.is_empty() {
        let names: Vec<String> = left.iter().map(describe_leftover).collect();
        let failure = Failure::new(format!("the node {} still has {}", node.role(), names.join(", ")));
        let waited = Call { limit: call.limit.min(patience), ..*call };
        return Err(waited.timed_out(Failure { output, ..failure }).into());
    }
    // kubectl repeats itself every five seconds.
    let errors = finished.stderr.text();
    let refusals: IndexSet<&str> = errors.lines().filter(|line| line.starts_with("error")).collect();
    Ok(Outcome {
        ending: Some(format!("the node {} cannot be drained: {}", node.role(), blocks.join("; "))),
        refusal: Some(Vec::from_iter(refusals).join("\n")),
        output,
        ..Outcome::default()
    })
}

async fn drain_command(cell: &Cell<'_>, call: &Call<'_>, node: &dyn Node) -> Result<Command, Halt> {
    let mut ask = cell.shell.kubectl(call.namespace)?;
    let help = command::finish(cell, call, "kubectl", ask.args(["drain", "--help"])).await?.stdout.text();
    let renamed = "--delete-emptydir-data";
    let mut command = cell.shell.kubectl(call.namespace)?;
    command.args(["drain", node.name(), "--ignore-daemonsets", "--force"]);
    command.arg(if help.contains(renamed) { renamed } else { "--delete-local-data" });
    if node.is_control_plane() {
        // On a provider's cluster the DNS would have somewhere else to go.
        command.arg("--pod-selector=k8s-app!=kube-dns");
    }
    Ok(command)
}

fn is_in_its_grace_period(pod: &Value) -> bool {
    text(&pod["metadata"]["deletionTimestamp"]).parse::<Timestamp>().is_ok_and(|end| Timestamp::now() < end)
}

fn describe_leftover(pod: &Value) -> String {
    let finalizers: Vec<&str> = list(&pod["metadata"]["finalizers"]).iter().map(text).collect();
    let state = match (object::is_being_deleted(pod), finalizers.is_empty()) {
        (false, _) => String::new(),
        (true, true) => " (terminating)".into(),
        (true, false) => format!(" (held by the finalizers {})", finalizers.join(", ")),
    };
    format!("Pod/{}{state}", object::name(pod))
}

/// A sentence for each of these Pods that a budget keeps from being evicted now.
pub(super) async fn blocks(api: &Api, pods: &[Value]) -> Result<Vec<String>, ApiError> {
    let namespaces: IndexSet<&str> = pods.iter().map(object::namespace).collect();
    let mut blocks = Vec::new();
    for namespace in namespaces {
        let subject = Subject::Spelt("poddisruptionbudgets.policy".into());
        let all = Query { subject, namespace: namespace.into(), name: String::new(), selector: String::new() };
        for budget in api.select(&all).await?.1 {
            let status = &budget["status"];
            if status["disruptionsAllowed"] != 0 {
                continue;
            }
            let name = object::name(&budget);
            let selected = pods::behind(api, &Query { name: name.into(), ..all.clone() }).await?;
            // From policy/v1 on, an empty selector selects every Pod.
            let selects_all = budget["spec"]["selector"] == json!({}) && status["expectedPods"] != 0;
            for pod in pods.iter().filter(|pod| object::namespace(pod) == namespace && !object::is_being_deleted(pod)) {
                if selects_all || selected.iter().any(|each| object::uid(each) == object::uid(pod)) {
                    blocks.push(format!(
                        "PodDisruptionBudget/{name} allows no eviction of Pod/{} (it wants {} healthy and has {})",
                        object::name(pod),
                        status["desiredHealthy"],
                        status["currentHealthy"]
                    ));
                }
            }
        }
    }
    Ok(blocks)
}
