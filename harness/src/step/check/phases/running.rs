//! On real nodes: whether the release's Pods become ready and stay so, pass its tests, and find the APIs they ask for.

use std::time::Duration;

use anyhow::Result;
use kubematrix_core::health::Unready;
use kubematrix_core::object;
use kubematrix_core::query::Query;
use kubematrix_core::release::{Finding, FindingType, Manifest, Verdict, workload};
use tokio::time::Instant;

use crate::step::check::pods::pod_failed;
use crate::step::check::trial::Trial;
use crate::step::gone_apis::Asker;
use crate::tools::helm::Deed;

/// As long as Helm waits by default.
const READY_LIMIT: Duration = Duration::from_secs(300);
/// Time enough for three restarts.
const ROUND: Duration = Duration::from_secs(75);
const STEP_NAME: &str = "check";

fn is_awaited(manifest: &Manifest) -> bool {
    workload::runs_at_once(&manifest.body) && !manifest.is_hook() && !object::name(&manifest.body).is_empty()
}

impl Trial<'_> {
    /// Waits for the workloads among the manifests, and returns a finding for each that does not become ready.
    pub(super) async fn await_pods(&mut self, manifests: &[Manifest]) -> Result<Vec<Finding>> {
        if self.cell.is_simulated() {
            return Ok(Vec::new());
        }
        let give_up = Instant::now() + READY_LIMIT;
        let mut waiting: Vec<&Manifest> = manifests.iter().filter(|manifest| is_awaited(manifest)).collect();
        loop {
            let unready = self.await_round(&waiting, give_up.min(Instant::now() + ROUND)).await?;
            // A program may exit until another is up, but not once nothing else changes any more.
            let is_starting = unready.iter().any(|(_, why)| matches!(why, Unready::NotReady(_)));
            let has_crash = unready.iter().any(|(_, why)| matches!(why, Unready::Crashed(_)));
            let may_recover = is_starting || (has_crash && unready.len() < waiting.len());
            if !may_recover || Instant::now() >= give_up {
                return Ok(unready.iter().map(|(manifest, why)| pod_failed(manifest, why)).collect());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            waiting = unready.into_iter().map(|(manifest, _)| manifest).collect();
        }
    }

    /// The workloads that are not ready by a deadline, each with the reason.
    async fn await_round<'m>(
        &mut self,
        workloads: &[&'m Manifest],
        deadline: Instant,
    ) -> Result<Vec<(&'m Manifest, Unready)>> {
        let mut unready = Vec::new();
        for &manifest in workloads {
            if self.installer.find(manifest).await?.is_none() {
                continue;
            }
            let query = Query::of(&manifest.body, self.namespace);
            if let Some(why) = self.cell.await_ready(STEP_NAME, &query, deadline).await? {
                unready.push((manifest, why));
            }
        }
        Ok(unready)
    }

    /// Waits until the release is up again, since its webhooks take part in the next write.
    pub(super) async fn await_release(&mut self) -> Result<Vec<Finding>> {
        self.await_written(&self.assessment.findings.clone()).await
    }

    /// Waits for the release's workloads, but for those whose fault is among `known`.
    pub(super) async fn await_written(&mut self, known: &[Finding]) -> Result<Vec<Finding>> {
        let awaited =
            self.written().into_iter().filter(|manifest| is_awaited(manifest) && !has_no_pod(manifest, known));
        let manifests: Vec<Manifest> = awaited.cloned().collect();
        self.await_pods(&manifests).await
    }

    /// `so_far` is what the install has shown.
    pub(super) async fn watch_pods(&mut self, so_far: &[Finding]) -> Result<Vec<Finding>> {
        if self.cell.is_simulated() {
            return Ok(Vec::new());
        }
        let mut findings = self.await_written(so_far).await?;
        findings.extend(self.crashes().await?);
        if findings.is_empty() && !self.written().iter().any(|manifest| has_no_pod(manifest, so_far)) {
            findings.extend(self.test_charts().await?);
        }
        findings.extend(self.gone_apis().await?);
        Ok(findings)
    }

    /// What was ready, and has crashed since.
    pub(super) async fn crashes(&mut self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for broken in self.cell.watch_young(Instant::now() + READY_LIMIT).await? {
            findings.push(self.finding_for(FindingType::PodFailed, &broken.workload, &broken.message));
        }
        Ok(findings)
    }

    /// The built-in APIs that the release's Pods keep asking for in vain, each at the workload whose account asks.
    async fn gone_apis(&self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for gone in self.cell.gone_apis().await? {
            let Asker::ServiceAccount { namespace, name } = &gone.who else { continue };
            let runs_as_it = |manifest: &&Manifest| {
                let Some(template) = workload::template_of(&manifest.body) else { return false };
                let account = template["spec"]["serviceAccountName"].as_str().unwrap_or("default");
                account == name && workload::namespace_of(&manifest.body, self.namespace) == namespace
            };
            let askers: Vec<&Manifest> = self.written().into_iter().filter(runs_as_it).collect();
            // Each Pod of the account may ask once and fall back.
            let pods: u64 = askers.iter().map(|it| it.body["spec"]["replicas"].as_u64().unwrap_or(1)).sum();
            if let Some(manifest) = askers.first().filter(|_| gone.count as u64 > 2 * pods) {
                let message = format!("it keeps asking for {}, which this version does not serve", gone.api);
                findings.push(manifest.finding(FindingType::ApiGone, None, &message));
            }
        }
        Ok(findings)
    }

    async fn test_charts(&mut self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for at in 0..self.attempts.len() {
            let tests: Vec<Manifest> = self.attempts[at].rendered.iter().filter(|it| it.is_test()).cloned().collect();
            if tests.is_empty() {
                continue;
            }
            match self.helm(at, Deed::Test, "helm test").await {
                Ok(failure) => findings.extend(failure.map(|failure| failure.retyped(FindingType::PodFailed))),
                Err(why) => {
                    let finding =
                        tests[0].finding(FindingType::PodFailed, None, &format!("helm test could not run: {why:#}"));
                    findings.push(Finding { weight: Verdict::Unknown, ..finding });
                }
            }
            // A test's objects stay unless its chart says otherwise, which is no fault of an uninstall.
            for test in &tests {
                if let Some((path, _)) = self.installer.find(test).await? {
                    self.cell.api().delete(&path, serde_json::json!({"gracePeriodSeconds": 0})).await?;
                }
            }
        }
        Ok(findings)
    }
}

/// Whether a finding already says why a workload gets no Pod that is ready.
pub(super) fn has_no_pod(manifest: &Manifest, findings: &[Finding]) -> bool {
    use FindingType::{MissingDependency, MissingKey, PodFailed, PodRefused, Unschedulable};
    let title = object::title(&manifest.body);
    let mut own = findings.iter().filter(|finding| finding.object == title);
    own.any(|finding| matches!(finding.kind, PodRefused | PodFailed | MissingKey | MissingDependency | Unschedulable))
}
