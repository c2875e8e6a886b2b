//! Hooks' Jobs and Pods: ending those that nothing runs, and finding those that could never start.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context as _, Result};
use kubematrix_core::object::{self, list, text};
use kubematrix_core::pod::{self, Lack};
use kubematrix_core::release::{Finding, FindingType, Manifest, workload};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Attempt;
use crate::api::Api;
use crate::poll::millis;
use crate::step::check::pods;
use crate::step::check::write::Writer;

/// How long a hook may take before it is looked at.
const PATIENCE: Duration = Duration::from_secs(1);

fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/hook"].is_string() && !object::is_being_deleted(object)
}

pub fn is_instance(stored: &Value, manifest: &Value) -> bool {
    let same =
        |key: &str| manifest["metadata"][key].is_string() && manifest["metadata"][key] == stored["metadata"][key];
    stored["kind"] == manifest["kind"] && (same("name") || same("generateName"))
}

/// Runs beside Helm. It returns only with a hook that Helm would wait for in vain.
pub async fn attend(writer: &Writer<'_>, simulate: bool) -> Result<Value> {
    let api = &writer.api;
    let job_kind = api.resource("batch/v1", "Job").await?;
    let pod_kind = api.resource("v1", "Pod").await?;
    let mut last_looks: HashMap<String, Instant> = HashMap::new();
    loop {
        sleep(millis(150)).await;
        let mut jobs = api.list(&job_kind.collection("")).await?;
        jobs.retain(|job| is_hook(job) && job["status"]["completionTime"].is_null());
        let mut pods = api.list(&pod_kind.collection("")).await?;
        pods.retain(|pod| pod["status"]["phase"] != "Succeeded");
        let bare = pods.iter().filter(|pod| is_hook(pod)).map(|pod| pod_kind.typed(pod.clone()));
        for hook in jobs.into_iter().map(|job| job_kind.typed(job)).chain(bare) {
            let uid = object::uid(&hook);
            let is_its_own = |pod: &&Value| {
                object::uid(pod) == uid || list(&pod["metadata"]["ownerReferences"]).iter().any(|it| it["uid"] == uid)
            };
            let own: Vec<&Value> = pods.iter().filter(is_its_own).collect();
            let last_look = last_looks.entry(uid.into()).or_insert_with(Instant::now);
            let is_running = own.iter().any(|pod| pod["status"]["phase"] == "Running");
            if last_look.elapsed() < PATIENCE && !(simulate && is_running) {
                continue;
            }
            *last_look = Instant::now();
            if own.is_empty() && is_refused(writer, &hook).await? {
                return Ok(hook);
            }
            for pod in own {
                if lacks_a_key(api, pod).await? {
                    return Ok(hook);
                }
                // The simulated node ends only the Pods of Jobs, and only those that fit on it.
                if simulate {
                    let path = format!("{}/status", pod_kind.path_of(pod));
                    match api.merge(&path, &json!({"status": {"phase": "Succeeded"}})).await {
                        Err(error) if error.is(404) || error.is(409) => {}
                        other => drop(other?),
                    }
                }
            }
        }
    }
}

/// Whether the Job is still without any Pod after a dry run of one was refused.
async fn is_refused(writer: &Writer<'_>, job: &Value) -> Result<bool> {
    let Some(pod) = workload::pod_of(job) else { return Ok(false) };
    if pods::refusal(writer, &pod).await?.is_empty() {
        return Ok(false);
    }
    let path = format!("/apis/batch/v1/namespaces/{}/jobs/{}", object::namespace(job), object::name(job));
    let has_none = |now: Value| now["status"]["active"].is_null() && now["status"]["succeeded"].is_null();
    Ok(writer.read(&path).await?.is_some_and(has_none))
}

/// Why a hook that [`attend`] has returned gets no Pod that starts. An error if that is not the chart's fault.
pub async fn why_stuck(writer: &Writer<'_>, hook: &Value) -> Result<String> {
    let pod = workload::pod_of(hook).context("a hook that has no Pod is stuck")?;
    if lacks_a_key(&writer.api, &pod).await? {
        return Ok("its Pod needs a key that a Secret or ConfigMap lacks".into());
    }
    let causes = pods::refusal(writer, &pod).await?;
    let (_, message) =
        causes.first().with_context(|| format!("the Pod of the hook {} did not start", object::title(hook)))?;
    Ok(format!("its Pod is refused: {}", pods::without_name(message)))
}

async fn lacks_a_key(api: &Api, pod: &Value) -> Result<bool> {
    for reference in pod::references(&pod["spec"]) {
        if reference.lack(pods::referred(api, object::namespace(pod), &reference).await?.as_ref()) == Some(Lack::Key) {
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
