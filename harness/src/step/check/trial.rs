//! One release on one cluster: what has been installed so far, and what has been found.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::ValueEnum;
use kubematrix_core::object;
use kubematrix_core::release::{Assessment, Finding, FindingType, Manifest, Phase, PhaseResult};
use kubematrix_core::scenario::verbs::{Check, Method};
use tokio::time::Instant;

use super::helm::{Attempt, Deployer};
use super::install::Installer;
use super::kubectl::Kubectl;
use super::provider::Provider;
use super::write::Writer;
use crate::release::Opened;
use crate::step::Cell;

pub struct Trial<'a> {
    pub cell: &'a Cell<'a>,
    pub check: &'a Check,
    pub opened: &'a Opened,
    /// The namespace of objects that name none.
    pub namespace: &'a str,
    /// Helm's flags for the charts of the release and of the previous one.
    pub values: Vec<OsString>,
    pub deployer: Deployer<'a>,
    pub installer: Installer<'a>,
    /// The release's objects that Helm does not install.
    pub applied: Vec<Manifest>,
    /// The install or upgrade of each of the release's charts.
    pub attempts: Vec<Attempt>,
    pub assessment: Assessment,
    unrelated_namespace: String,
}

impl<'a> Trial<'a> {
    pub async fn new(
        cell: &'a Cell<'a>,
        namespace: &'a str,
        check: &'a Check,
        opened: &'a Opened,
        values: Vec<OsString>,
    ) -> Result<Self> {
        let writer = Writer {
            api: cell.api(),
            kubectl: Kubectl(&cell.shell),
            mode: check.mode.map(Method::mode).unwrap_or_default(),
            leaves_charts_to_helm: check.mode.is_none_or(|mode| mode == Method::Helm),
            upgrading: false,
            webhook_deadline: Default::default(),
        };
        Ok(Self {
            cell,
            check,
            opened,
            namespace,
            values,
            deployer: Deployer { cell, namespace },
            installer: Installer::new(cell.lease, writer, namespace).await?,
            applied: Vec::new(),
            attempts: Vec::new(),
            assessment: Assessment { fetched: opened.fetched.clone(), ..Assessment::default() },
            unrelated_namespace: cell.namespace.clone(),
        })
    }

    pub async fn run(mut self) -> Result<Assessment> {
        for commit in &self.opened.new_since {
            let path = self.opened.name();
            self.assessment
                .notes
                .push(format!("{path} does not exist at {commit}, so it is installed and not upgraded"));
        }
        let started = Instant::now();
        let findings = Box::pin(self.install()).await?;
        self.record(Phase::Install, started, Ok(findings));
        for &phase in Phase::value_variants() {
            let is_asked = self.check.phases.is_empty() || self.check.phases.contains(&phase);
            let started = Instant::now();
            if is_asked && let Some(findings) = Box::pin(self.go_through(phase)).await.transpose() {
                self.record(phase, started, findings);
            }
        }

        // What a dying server refused says nothing of the input.
        if let Some(fault) = self.cell.lease.diagnose().await {
            bail!(fault);
        }
        for finding in &mut self.assessment.findings {
            finding.file = self.opened.name_of(&finding.file);
            if quotes_others(finding) {
                finding.message = self.cell.secrets.redact(&finding.message);
            }
        }
        self.assessment.conclude(&self.check.allow);
        Ok(self.assessment)
    }

    fn record(&mut self, phase: Phase, started: Instant, findings: Result<Vec<Finding>>) {
        let mut result = PhaseResult { phase, seconds: started.elapsed().as_secs_f64(), ..PhaseResult::default() };
        match findings {
            Ok(findings) => self.assessment.findings.extend(findings.into_iter().map(|it| Finding { phase, ..it })),
            Err(why) => result.unrun = Some(self.cell.secrets.redact(&format!("{why:#}"))),
        }
        tracing::debug!("the phase {} took {:.1}s", phase.name(), result.seconds);
        self.assessment.phases.push(result);
    }

    /// The objects that the release has written, or has tried to.
    pub fn written(&self) -> Vec<&Manifest> {
        self.applied.iter().chain(self.attempts.iter().flat_map(Attempt::written)).collect()
    }

    /// A namespace that the release has nothing to do with.
    pub async fn elsewhere(&mut self) -> Result<String> {
        if self.unrelated_namespace == self.namespace {
            self.unrelated_namespace = self.cell.lease.namespace_name(&self.unrelated_namespace);
            self.cell.lease.create_namespace(&self.unrelated_namespace).await?;
        }
        Ok(self.unrelated_namespace.clone())
    }

    /// Whether charts are only rendered, and their objects written like any others.
    pub fn renders_charts(&self) -> bool {
        !self.installer.writer.leaves_charts_to_helm
    }

    pub fn provider(&self) -> Provider<'a> {
        Provider { access: self.cell.lease.access(), shell: &self.cell.shell, namespace: self.namespace }
    }

    /// Learns Secrets' values, and says which webhooks will not be called.
    pub fn take_note_of<'m>(&mut self, manifests: impl IntoIterator<Item = &'m Manifest>) {
        for Manifest { body, .. } in manifests {
            self.cell.secrets.learn_object(body);
            if !self.cell.is_simulated() {
                continue;
            }
            if object::kind(body).ends_with("WebhookConfiguration") {
                self.assessment.add_caveat("the release's admission webhooks were switched off");
            } else if body["spec"]["conversion"]["strategy"] == "Webhook" {
                self.assessment.add_caveat("the release's conversion webhooks were switched off");
            }
        }
    }
}

/// Whether its message has the words of a server or of Helm. Ours hold only names, and a Secret may well hold a name.
fn quotes_others(finding: &Finding) -> bool {
    use FindingType::{BreaksCluster, ClientValidation, CrdIncompatible, DependencyRefused, Helm4};
    use FindingType::{PodFailed, PodRefused, Rejected, Stuck, UpgradeUnchecked};
    let is_refusal = matches!(finding.kind, Rejected | PodRefused | ClientValidation | CrdIncompatible | Stuck | Helm4);
    let is_report = matches!(finding.kind, BreaksCluster | PodFailed | DependencyRefused | UpgradeUnchecked);
    is_refusal || is_report || finding.object.starts_with("Chart/")
}
