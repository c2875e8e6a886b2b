//! Hooks' Jobs and Pods: ending those that nothing runs, and finding those that could never start.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use kubematrix_core::health::Unready;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::pod::{self, Lack};
use kubematrix_core::release::manifest::events_of;
use kubematrix_core::release::{Finding, FindingType, Manifest, workload};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Attempt;
use crate::api::Api;
use crate::poll::millis;
use crate::step::Cell;
use crate::step::check::pods;
use crate::step::check::write::Writer;

/// How long a hook may take before it is looked at.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a real Pod may wait for a node, a Secret or a ConfigMap.
const START_LIMIT: Duration = Duration::from_secs(20);
/// How long a hook's claim is seen to be held before Helm is stopped.
const CLAIM_PATIENCE: Duration = Duration::from_secs(3);

fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/hook"].is_string() && !object::is_being_deleted(object)
}

pub fn is_instance(stored: &Value, manifest: &Value) -> bool {
    let same =
        |key: &str| manifest["metadata"][key].is_string() && manifest["metadata"][key] == stored["metadata"][key];
    stored["kind"] == manifest["kind"] && (same("name") || same("generateName"))
}

/// What was seen of the hooks while Helm ran.
#[derive(Default)]
pub struct Attended {
    /// A hook that Helm would wait for in vain.
    pub stuck: Option<Value>,
    /// The hooks whose containers have failed. Helm may delete them before it says so.
    pub failures: Vec<(Value, Unready)>,
}

/// Runs beside Helm until a hook is stuck, or for one more look once Helm has `ended`.
pub async fn attend(cell: &Cell<'_>, writer: &Writer<'_>, ended: &CancellationToken) -> Result<Attended> {
    let mut attended = Attended::default();
    attended.stuck = find_stuck(cell, writer, ended, &mut attended.failures).await?;
    Ok(attended)
}

async fn find_stuck(
    cell: &Cell<'_>,
    writer: &Writer<'_>,
    ended: &CancellationToken,
    failures: &mut Vec<(Value, Unready)>,
) -> Result<Option<Value>> {
    let api = &writer.api;
    let job_kind = api.resource("batch/v1", "Job").await?;
    let pod_kind = api.resource("v1", "Pod").await?;
    let mut looks: HashMap<String, Looks> = HashMap::new();
    loop {
        sleep(millis(150)).await;
        let is_last = ended.is_cancelled();
        let mut jobs = api.list(&job_kind.collection("")).await?;
        jobs.retain(|job| is_hook(job) && job["status"]["completionTime"].is_null());
        let mut pods = api.list(&pod_kind.collection("")).await?;
        pods.retain(|pod| pod["status"]["phase"] != "Succeeded");
        let bare = pods.iter().filter(|pod| is_hook(pod)).map(|pod| pod_kind.typed(pod.clone()));
        for hook in jobs.into_iter().map(|job| job_kind.typed(job)).chain(bare) {
            let own: Vec<&Value> = pods.iter().filter(|pod| belongs_to(pod, &hook)).collect();
            let looks = looks.entry(object::uid(&hook).into()).or_insert_with(Looks::now);
            let is_due = if cell.is_simulated() { "Running" } else { "Failed" };
            let has_news = !looks.has_failed && own.iter().any(|pod| pod["status"]["phase"] == is_due);
            if looks.last.elapsed() < PATIENCE && !has_news && !is_last {
                continue;
            }
            looks.last = Instant::now();
            if own.is_empty() && is_refused(writer, &hook).await? {
                return Ok(Some(hook));
            }
            for pod in &own {
                if lacks(api, pod, Lack::Key).await? {
                    return Ok(Some(hook));
                }
            }
            if cell.is_simulated() {
                for pod in own {
                    report_as_succeeded(api, &pod_kind.path_of(pod)).await?;
                }
                continue;
            }
            let is_overdue = looks.first.elapsed() > START_LIMIT;
            match cell.why_unready(&hook).await? {
                Some(why @ Unready::Crashed(_)) => {
                    looks.has_failed = true;
                    failures.push((hook, why));
                }
                Some(Unready::NoImage(_)) => return Ok(Some(hook)),
                Some(Unready::Unschedulable(_)) if is_overdue => return Ok(Some(hook)),
                _ if is_overdue && is_held_back(api, &own).await? => return Ok(Some(hook)),
                _ => {}
            }
        }
        if is_last {
            return Ok(None);
        }
    }
}

/// Ends only if Helm waits for a hook's claim to go, which a Pod that stays keeps from going. It returns why.
pub async fn held_claim(api: &Api, deed: &str) -> Result<String> {
    let is_due =
        |claim: &Value| object::is_being_deleted(claim) && events_of(claim).iter().any(|event| event.ends_with(deed));
    let mut seen = None;
    loop {
        sleep(CLAIM_PATIENCE).await;
        let mut held = None;
        for claim in api.list_metadata("/api/v1/persistentvolumeclaims").await?.iter().filter(|claim| is_due(claim)) {
            let name = object::name(claim);
            let holds_it = |pod: &Value| {
                let stays = pod["spec"]["nodeName"].is_string() && !object::is_being_deleted(pod);
                stays && !is_of_a_job(pod) && pod::mounts(pod, name)
            };
            let pods = api.list(&format!("/api/v1/namespaces/{}/pods", object::namespace(claim))).await?;
            if pods.iter().any(holds_it) {
                held = Some(format!(
                    "Helm deletes the hook PersistentVolumeClaim/{name}, and waits for that until it times out, since a \
                     Pod still uses the claim"
                ));
            }
        }
        match held {
            Some(why) if seen.as_ref() == Some(&why) => return Ok(why),
            _ => seen = held,
        }
    }
}

fn is_of_a_job(pod: &Value) -> bool {
    is_hook(pod) || list(&pod["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "Job")
}

/// When a hook was first and last looked at.
struct Looks {
    first: Instant,
    last: Instant,
    has_failed: bool,
}

impl Looks {
    fn now() -> Self {
        Self { first: Instant::now(), last: Instant::now(), has_failed: false }
    }
}

fn belongs_to(pod: &Value, hook: &Value) -> bool {
    let uid = object::uid(hook);
    object::uid(pod) == uid || list(&pod["metadata"]["ownerReferences"]).iter().any(|owner| owner["uid"] == uid)
}

/// The simulated node ends only the Pods of Jobs, and only those that fit on it.
async fn report_as_succeeded(api: &Api, pod: &str) -> Result<()> {
    match api.merge(&format!("{pod}/status"), &json!({"status": {"phase": "Succeeded"}})).await {
        Err(error) if error.is(404) || error.is(409) => Ok(()),
        patched => Ok(patched.map(drop)?),
    }
}

/// Whether one of the Pods has not started, and needs a Secret or ConfigMap that is not there.
async fn is_held_back(api: &Api, pods: &[&Value]) -> Result<bool> {
    for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Pending") {
        if lacks(api, pod, Lack::Content).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the Job is still without any Pod after a dry run of one was refused.
async fn is_refused(writer: &Writer<'_>, job: &Value) -> Result<bool> {
    let Some(pod) = workload::pod_of(job) else { return Ok(false) };
    // A webhook may take no dry runs.
    if pods::refusal(writer, &pod).await.unwrap_or_default().is_empty() {
        return Ok(false);
    }
    let path = format!("/apis/batch/v1/namespaces/{}/jobs/{}", object::namespace(job), object::name(job));
    let has_none = |now: Value| now["status"]["active"].is_null() && now["status"]["succeeded"].is_null();
    Ok(writer.read(&path).await?.is_some_and(has_none))
}

/// Why a hook that [`attend`] has returned gets no Pod that starts. An error if that is not the chart's fault.
pub async fn why_stuck(cell: &Cell<'_>, writer: &Writer<'_>, hook: &Value) -> Result<String> {
    let pod = workload::pod_of(hook).context("a hook that has no Pod is stuck")?;
    if lacks(&writer.api, &pod, Lack::Key).await? {
        return Ok("its Pod needs a key that a Secret or ConfigMap lacks".into());
    }
    if !cell.is_simulated() {
        match cell.why_unready(hook).await? {
            Some(why @ (Unready::NoImage(_) | Unready::Unschedulable(_))) => {
                bail!("the hook {}: {why}", object::title(hook))
            }
            Some(why) if lacks(&writer.api, &pod, Lack::Content).await? => return Ok(why.to_string()),
            _ => {}
        }
    }
    let causes = pods::refusal(writer, &pod).await?;
    let (_, message) =
        causes.first().with_context(|| format!("the Pod of the hook {} did not start", object::title(hook)))?;
    Ok(format!("its Pod is refused: {}", pods::without_name(message)))
}

async fn lacks(api: &Api, pod: &Value, lack: Lack) -> Result<bool> {
    for reference in pod::references(&pod["spec"]) {
        let referred = pods::referred(api, object::namespace(pod), &reference).await?;
        if reference.lack(referred.as_ref()).as_ref() == Some(&lack) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The hooks whose Pod needs a Secret, ConfigMap or claim that Helm makes only once that hook has ended. A simulated
/// Pod ends without it, but a real one never starts.
pub fn too_early(attempt: &Attempt, default_namespace: &str) -> Vec<Finding> {
    let written = attempt.written();
    let namespace_of = |manifest: &Manifest| workload::namespace_of(&manifest.body, default_namespace).to_owned();
    // Helm's order: the hooks before, by weight and name; the other objects; the hooks after.
    let turn = |manifest: &Manifest| {
        let is_before = manifest.hook_events().contains(&format!("pre-{}", attempt.verb));
        let stage = if is_before { 0 } else { 1 + u8::from(manifest.is_hook()) };
        let weight: i64 = text(&manifest.body["metadata"]["annotations"]["helm.sh/hook-weight"]).parse().unwrap_or(0);
        (stage, weight, object::name(&manifest.body).to_owned())
    };
    let mut findings = Vec::new();
    for hook in written.iter().filter(|it| it.is_hook() && matches!(object::kind(&it.body), "Job" | "Pod")) {
        let Some(pod) = workload::pod_of(&hook.body) else { continue };
        let namespace = namespace_of(hook);
        let mut needs: Vec<_> =
            pod::references(&pod["spec"]).into_iter().map(|it| (it.kind, it.name, it.field)).collect();
        for (at, volume) in list(&pod["spec"]["volumes"]).iter().enumerate() {
            let claim = text(&volume["persistentVolumeClaim"]["claimName"]);
            needs.push(("PersistentVolumeClaim", claim.into(), format!("volumes[{at}].persistentVolumeClaim")));
        }
        for (kind, name, field) in needs {
            let is_it =
                |it: &&&Manifest| object::title(&it.body) == format!("{kind}/{name}") && namespace_of(it) == namespace;
            let made = written.iter().filter(is_it).map(|manifest| turn(manifest)).min();
            if made.is_some_and(|made| made > turn(hook)) && !attempt.before.has(kind, &namespace, &name) {
                let message =
                    format!("Helm waits for this hook before it makes {kind}/{name}, which the hook's Pod needs");
                findings.push(workload::pod_finding(hook, FindingType::Rejected, &format!("spec.{field}"), &message));
            }
        }
    }
    findings
}
