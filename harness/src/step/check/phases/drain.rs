//! `drain`: whether each disruption budget lets one Pod go, once all of its Pods are ready.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use http::Method;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::release::{Field, Finding, FindingType, Manifest};
use serde_json::{Value, json};

use crate::api::{ApiError, STRATEGIC_PATCH, segment, with_query};
use crate::poll::{Poll, millis};
use crate::step::check::trial::Trial;
use crate::step::pods;

const READY_LIMIT: Duration = Duration::from_secs(120);
/// How long a budget's controller gets to count the Pods, and to take up a change.
const COUNT_LIMIT: Duration = Duration::from_secs(30);
const REPLICATORS: [&str; 4] = ["Deployment", "ReplicaSet", "StatefulSet", "ReplicationController"];

/// What came of asking a budget to let a Pod go.
enum Eviction {
    Allowed,
    /// With the server's words.
    Refused(String),
    /// It guards no Pod that a drain would evict, as when an operator that does not run here makes them.
    NotAsked,
}

/// Whether a drain would evict it and its controller make another. Drains leave the Pods of DaemonSets alone.
fn is_replicated(pod: &Value) -> bool {
    let replaces = |owner: &Value| REPLICATORS.contains(&text(&owner["kind"]));
    list(&pod["metadata"]["ownerReferences"]).iter().any(replaces) && !object::is_being_deleted(pod)
}

impl Trial<'_> {
    pub(super) async fn drain(&mut self) -> Result<Option<Vec<Finding>>> {
        let mut budgets: Vec<Manifest> = self.written().into_iter().cloned().collect();
        budgets.retain(|manifest| object::kind(&manifest.body) == "PodDisruptionBudget");
        if budgets.is_empty() {
            return Ok(None);
        }
        self.require_installed_charts()?;
        self.scale_as_autoscalers_will().await?;
        self.await_replicas().await?;
        let mut findings = Vec::new();
        let mut has_asked = false;
        for budget in &budgets {
            match self.try_eviction(budget).await? {
                Eviction::NotAsked => {
                    let title = object::title(&budget.body);
                    self.assessment.notes.push(format!("{title} was not tried, since it selects no replicated Pod"));
                    continue;
                }
                Eviction::Allowed => {}
                Eviction::Refused(said) => {
                    let message =
                        format!("with all of its Pods ready, an eviction is refused, so a drain never ends: {said}");
                    findings.push(budget.finding(FindingType::BlocksDrain, Some(Field::parse("spec")), &message));
                }
            }
            has_asked = true;
        }
        Ok(has_asked.then_some(findings))
    }

    /// An autoscaler's controller takes a quarter of a minute to bring its target to the minimum.
    async fn scale_as_autoscalers_will(&mut self) -> Result<()> {
        let api = self.cell.api();
        for scaler in api.list("/apis/autoscaling/v1/horizontalpodautoscalers").await? {
            let Some((path, scale)) = self.scale_of(&scaler).await? else { continue };
            let minimum = scaler["spec"]["minReplicas"].as_u64().unwrap_or(1);
            if scale["spec"]["replicas"].as_u64().is_some_and(|replicas| replicas < minimum) {
                api.merge(&path, &json!({"spec": {"replicas": minimum}})).await?;
            }
        }
        Ok(())
    }

    /// Waits until the replicated workloads whose Pods can be made have all of them, ready.
    async fn await_replicas(&mut self) -> Result<()> {
        let mut workloads: Vec<Manifest> = self.installer.workloads().map(|(manifest, _)| manifest.clone()).collect();
        workloads.retain(|it| REPLICATORS.contains(&object::kind(&it.body)) && !self.lacks_pods(it));
        let mut poll = Poll::within(READY_LIMIT, millis(150));
        for workload in &workloads {
            while let Some((_, stored)) = self.installer.find(workload).await? {
                let (wanted, status) = (stored["spec"]["replicas"].as_u64().unwrap_or(0), &stored["status"]);
                let is_current = status["observedGeneration"] == stored["metadata"]["generation"];
                let counts = ["replicas", "readyReplicas"].map(|key| status[key].as_u64().unwrap_or(0));
                if stored["spec"]["paused"] == true || (is_current && counts == [wanted; 2]) {
                    break;
                }
                if self.cell.is_simulated() {
                    self.make_ready(&stored).await?;
                }
                if !poll.again().await {
                    bail!("{} has {} of {wanted} Pods ready", object::title(&stored), counts[1]);
                }
            }
        }
        Ok(())
    }

    /// On a simulated node only a refusal keeps a Pod from being reported as ready.
    fn lacks_pods(&self, workload: &Manifest) -> bool {
        let mut findings = self.assessment.findings.clone();
        if self.cell.is_simulated() {
            findings.retain(|finding| finding.kind != FindingType::Unschedulable);
        }
        super::running::has_no_pod(workload, &findings)
    }

    /// Reports as ready the Pods of a workload that the one simulated node cannot take, as a larger cluster would.
    async fn make_ready(&mut self, workload: &Value) -> Result<()> {
        let api = self.cell.api();
        for pod in self.pods_of(workload).await? {
            let is_turned_down = object::has_condition(&pod, "PodScheduled", "False");
            let is_held = is_turned_down || !list(&pod["spec"]["readinessGates"]).is_empty();
            if !is_held || object::has_condition(&pod, "Ready", "True") {
                continue;
            }
            let path = format!("/api/v1/namespaces/{}/pods/{}/status", object::namespace(&pod), object::name(&pod));
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2000-01-01T00:00:00Z"});
            let patch = json!({"status": {"phase": "Running", "conditions": [ready]}});
            match api.write(Method::PATCH, &path, STRATEGIC_PATCH, &patch).await {
                Err(error) if error.is(404) || error.is(409) => {}
                written => drop(written?),
            }
            self.assessment
                .add_caveat("for the drain, Pods that the simulated node cannot take were reported as ready");
        }
        Ok(())
    }

    /// The Pods that the `spec.selector` of a workload or a budget selects.
    async fn pods_of(&self, owner: &Value) -> Result<Vec<Value>, ApiError> {
        let path = format!("/api/v1/namespaces/{}/pods", segment(object::namespace(owner)));
        let selector = pods::selector(&owner["spec"]["selector"]);
        self.cell.api().list(&with_query(&path, &[("labelSelector", &selector)])).await
    }

    /// A refusal counts only once the budget's count is up to date.
    async fn try_eviction(&mut self, budget: &Manifest) -> Result<Eviction> {
        let mut poll = Poll::within(COUNT_LIMIT, millis(150));
        loop {
            let Some((_, stored)) = self.installer.find(budget).await? else { return Ok(Eviction::NotAsked) };
            let pods = self.pods_of(&stored).await?;
            if stored["spec"]["selector"].is_null() || !pods.iter().any(is_replicated) {
                return Ok(Eviction::NotAsked);
            }
            let ready = pods.iter().find(|pod| is_replicated(pod) && object::has_condition(pod, "Ready", "True"));
            let pod = ready.with_context(|| format!("no Pod of {} is ready", object::title(&stored)))?;
            let Some(refusal) = self.evict(pod).await? else { return Ok(Eviction::Allowed) };
            let status = &stored["status"];
            let is_lasting = |pod: &&Value| !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
            let is_counted = status["observedGeneration"] == stored["metadata"]["generation"]
                && status["currentHealthy"].as_u64() >= Some(pods.iter().filter(is_lasting).count() as u64);
            let has_failed_to_count =
                object::condition(&stored, "DisruptionAllowed").is_some_and(|it| it["reason"] == "SyncFailed");
            if is_counted || has_failed_to_count {
                return Ok(Eviction::Refused(refusal));
            }
            if !poll.again().await {
                bail!("{} never counted all of its Pods as ready", object::title(&stored));
            }
        }
    }

    /// Asks in a dry run, which the oldest servers take for the real thing.
    async fn evict(&self, pod: &Value) -> Result<Option<String>> {
        let (namespace, name) = (object::namespace(pod), object::name(pod));
        let eviction = json!({
            "apiVersion": "policy/v1beta1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace},
        });
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction?dryRun=All");
        let request = http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
        let reply = self.cell.api().exchange(request, eviction.to_string().into()).await?;
        match reply.accepted() {
            Err(ApiError::Refused { message, .. })
                if message.to_lowercase().replace(' ', "").contains("disruptionbudget") =>
            {
                Ok(Some(message))
            }
            answer => answer.map(|_| None).map_err(Into::into),
        }
    }
}
