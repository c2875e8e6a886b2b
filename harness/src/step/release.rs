//! What the cluster shows of a Helm release.

use kubematrix_core::catalog;
use kubematrix_core::crd;
use kubematrix_core::matcher::condition::{self, Progress};
use kubematrix_core::object::{self, list, text};
use kubematrix_core::query::Query;
use kubematrix_core::release::{FindingType, Manifest, doubts, workload};
use serde_json::Value;

use super::{Call, Cell, Halt, check, failure_of, health};
use crate::api::Api;

const SHOWN: usize = 10;

/// The names of its CRDs: those that it rendered to without a cluster, and those that Helm has marked as its own.
pub async fn crds(api: &Api, release: &str, rendered: &[Value]) -> Result<Vec<String>, Halt> {
    let stored = match api.list_metadata(&api.resource_named("customresourcedefinitions").await?.collection("")).await {
        // Who may not list them in someone else's cluster cannot write them either.
        Err(error) if error.is(403) => Vec::new(),
        listed => listed.map_err(|error| Halt::Broken(format!("the CRDs cannot be listed: {error}")))?,
    };
    let is_its = |stored: &&Value| {
        stored["metadata"]["annotations"]["meta.helm.sh/release-name"] == release
            || rendered.iter().any(|it| object::kind(it) == crd::KIND && object::name(it) == object::name(stored))
    };
    Ok(stored.iter().filter(is_its).map(|it| object::name(it).into()).collect())
}

/// The release's own workloads, without its hooks.
fn workloads(recorded: &[Manifest]) -> impl Iterator<Item = &Manifest> {
    let is_workload = |manifest: &&Manifest| workload::template_path(&manifest.body).is_some();
    recorded.iter().filter(is_workload).filter(|manifest| !manifest.is_hook())
}

/// Why the server refuses the Pods of workloads that Helm has stored, if it does. It warns of what is only doubtful.
pub async fn refused_pods(
    cell: &Cell<'_>,
    recorded: &[Manifest],
    namespace: &str,
    waits: bool,
) -> Result<Option<String>, Halt> {
    for doubt in recorded.iter().flat_map(doubts::of) {
        cell.warn(format!("{}: {}: {}", doubt.place(), doubt.subject(), doubt.message));
    }
    let mut refusals = Vec::new();
    for manifest in workloads(recorded).filter(|manifest| object::kind(&manifest.body) != "Pod") {
        if catalog::behaviour().gates_dry_run.contains(cell.version()) {
            cell.caveat("this version has no dry runs, so Pods that no controller has made yet were not tried");
            break;
        }
        let (_, stored) = cell.api().select(&Query::of(&manifest.body, namespace)).await?;
        let Some(stored) = stored.first() else { continue };
        let findings = match check::refusals_of(cell, manifest, stored).await {
            Ok(findings) => findings,
            // A webhook may take no dry runs, or may not be up yet.
            Err(why) => {
                cell.caveat(&format!("the Pod of {} could not be tried: {why:#}", object::title(stored)));
                continue;
            }
        };
        for finding in findings {
            let line = format!("{}: {}", finding.object, finding.message);
            // If the step does not wait, a later one may bring what is only missing.
            match finding.kind {
                FindingType::PodRefused => refusals.push(line),
                _ if waits => refusals.push(line),
                _ => cell.warn(line),
            }
        }
    }
    Ok((!refusals.is_empty()).then(|| refusals.join("\n")))
}

/// Waits for each workload as `wait` would. Helm itself is content with less, and waits for no Job.
pub async fn await_workloads(
    cell: &Cell<'_>,
    call: &Call<'_>,
    recorded: &[Manifest],
    namespace: &str,
) -> Result<(), Halt> {
    for Manifest { body, .. } in workloads(recorded) {
        let is_job = object::kind(body) == "Job";
        if is_job && cell.is_simulated() && !cell.simulates_jobs() {
            cell.caveat(&format!("{} was not waited for, since no container runs here", object::title(body)));
        } else if workload::runs_at_once(body) {
            // A Job may be deleted as soon as it has ended.
            let may_be_gone = is_job && !body["spec"]["ttlSecondsAfterFinished"].is_null();
            health::until_ready(cell, call, &Query::of(body, namespace), may_be_gone, progress).await?;
        } else {
            // There is nothing to wait for, but its Jobs must not fail later.
            cell.register(call.name, &Query::of(body, namespace)).await.map_err(failure_of)?;
        }
    }
    Ok(())
}

pub(super) fn progress(workload: &Value) -> Progress {
    let waits_for_deletion = workload["spec"]["updateStrategy"]["type"] == "OnDelete";
    match object::kind(workload) {
        "Pod" if workload["status"]["phase"] == "Succeeded" => Progress::Done,
        // Its Pods are replaced only when someone deletes them.
        _ if waits_for_deletion && workload["metadata"]["generation"] != 1 => Progress::Done,
        _ => condition::rollout(workload),
    }
}

/// A line for each object that Helm would wait for.
pub async fn unready(api: &Api, recorded: &[Manifest], namespace: &str) -> Vec<String> {
    let awaited =
        ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Pod", "PersistentVolumeClaim", "Service"];
    let mut lines = Vec::new();
    let bodies = recorded.iter().map(|manifest| &manifest.body);
    for manifest in bodies.filter(|it| awaited.contains(&object::kind(it)) && !object::name(it).is_empty()) {
        let stored = api.select(&Query::of(manifest, namespace)).await.map(|(_, objects)| objects).unwrap_or_default();
        lines.extend(stored.iter().filter_map(|it| Some(format!("{}: {}", object::title(it), why_unready(it)?))));
        if lines.len() >= SHOWN {
            break;
        }
    }
    lines
}

fn why_unready(object: &Value) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let progress = match object::kind(object) {
        "Service" => {
            let lacks_address = spec["type"] == "LoadBalancer" && list(&status["loadBalancer"]["ingress"]).is_empty();
            return lacks_address.then(|| "it has no address".into());
        }
        "PersistentVolumeClaim" => {
            return (status["phase"] != "Bound").then(|| format!("it is {}", text(&status["phase"])));
        }
        "Pod" if status["phase"] == "Succeeded" => Progress::Done,
        "Pod" => condition::condition(object, "Ready", "True"),
        "Job" => condition::condition(object, "Complete", "True"),
        _ => condition::rollout(object),
    };
    match progress {
        Progress::Done => None,
        Progress::Waiting(why) | Progress::Failed(why) => Some(why),
    }
}
