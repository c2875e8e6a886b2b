//! One release on one cluster: what has been installed so far, and what has been found.

use std::ffi::OsString;

use anyhow::{Result, bail};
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
        };
        Ok(Self {
            cell,
            check,
            opened,
            namespace,
            values,
            deployer: Deployer { lease: cell.lease, shell: &cell.shell, namespace },
            installer: Installer::new(cell.lease, writer, namespace).await?,
            applied: Vec::new(),
            attempts: Vec::new(),
            assessment: Assessment::default(),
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
        self.assessment.findings.extend(findings);
        let seconds = started.elapsed().as_secs_f64();
        self.assessment.phases.push(PhaseResult { phase: Phase::Install, seconds, ..PhaseResult::default() });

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
    use FindingType::{Deleted, Deprecated, FieldDropped, MissingCrd, MissingDependency, MissingKey, Warning};
    let is_ours = matches!(
        finding.kind,
        Deleted | Deprecated | FieldDropped | MissingCrd | MissingDependency | MissingKey | Warning
    );
    !is_ours || finding.object.starts_with("Chart/")
}
