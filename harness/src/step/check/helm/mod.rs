//! Has the real Helm install or upgrade a chart, and finds out what came of it.

mod hooks;
mod inventory;
mod later;
mod run;

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use kubematrix_core::object;
use kubematrix_core::release::{Finding, FindingType, Manifest, Verdict, needed};
use regex::Regex;
use serde_json::Value;

use self::inventory::Inventory;
pub use self::run::HelmEnd;
use super::install::Installer;
use super::pods::pod_failed;
use super::write::without_excerpt;
use crate::release::chart::{self, Chart, Rendering};
use crate::step::Cell;
use crate::tools::helm::{Deed, Record};

/// Has Helm act on one cluster.
#[derive(Clone, Copy)]
pub struct Deployer<'a> {
    pub cell: &'a Cell<'a>,
    pub namespace: &'a str,
}

/// One install or upgrade, as it went.
pub struct Attempt {
    pub chart: Chart,
    /// All that Helm rendered, with the hooks of other events and `crds/`.
    pub rendered: Vec<Manifest>,
    /// Of the objects that Helm leaves out.
    warnings: Vec<Finding>,
    /// `install` or `upgrade`.
    pub verb: &'static str,
    pub end: HelmEnd,
    /// The Secrets in which Helm has the release's history.
    pub records: Vec<Value>,
    /// The revision that it was an upgrade from.
    pub upgraded_from: Option<NonZeroU32>,
    before: Inventory,
}

impl Attempt {
    pub fn succeeded(&self) -> bool {
        matches!(self.end, HelmEnd::Done)
    }

    /// The objects that Helm writes in this install or upgrade.
    pub fn written(&self) -> Vec<&Manifest> {
        let has_its_turn = |manifest: &Manifest| manifest.hook_events().iter().any(|event| event.ends_with(self.verb));
        let written =
            |manifest: &&Manifest| !self.leaves_alone(manifest) && (!manifest.is_hook() || has_its_turn(manifest));
        self.rendered.iter().filter(written).collect()
    }

    /// The objects that Helm keeps track of, which hooks and `crds/` are not.
    pub fn managed(&self) -> impl Iterator<Item = &Manifest> {
        self.rendered.iter().filter(|manifest| !manifest.is_hook() && !manifest.is_in_crds())
    }

    /// Whether a Job or a Pod runs at an event that ends in this word.
    pub fn runs_hook_at(&self, event: &str) -> bool {
        let runs = |manifest: &&Manifest| matches!(object::kind(&manifest.body), "Job" | "Pod");
        self.rendered.iter().filter(runs).flat_map(Manifest::hook_events).any(|own| own.ends_with(event))
    }

    fn leaves_alone(&self, manifest: &Manifest) -> bool {
        let Manifest { body, .. } = manifest;
        manifest.is_in_crds() && (self.verb == "upgrade" || self.before.has(object::kind(body), "", object::name(body)))
    }
}

impl Deployer<'_> {
    pub fn simulates_hooks(&self) -> bool {
        self.cell.is_simulated()
    }

    /// Installs a chart, or upgrades to it if it has a history of records.
    pub async fn attempt(
        &self,
        installer: &mut Installer<'_>,
        chart: &Chart,
        values: &[OsString],
        history: &[Value],
    ) -> Result<Attempt> {
        let lease = self.cell.lease;
        lease.settler.await_schemas(&*lease.cluster, lease.access().version).await?;
        self.restore_history(history).await?;
        let before = Inventory::take(&lease.api()).await?;
        let deed = if history.is_empty() { Deed::Install(&chart.ready) } else { Deed::Upgrade(&chart.ready) };
        let verb = deed.name();
        let upgraded_from = history.last().and_then(|record| NonZeroU32::new(Record::revision_of(record) as u32));
        let mut remedied = Vec::new();
        loop {
            let last_revision = self.records().await?.last().map(Record::revision_of);
            let end = self.run(installer, &chart.helm, deed, values).await?;
            let records = self.records().await?;
            let record = records.last().filter(|record| Some(Record::revision_of(record)) > last_revision);
            let Rendering { manifests: rendered, warnings, .. } = self.rendered(chart, deed, values, record).await?;
            installer.adopt(&rendered).await?;
            let said = match &end {
                HelmEnd::Refused(said) if remedy(installer, said, &rendered).await? => said,
                _ => {
                    let chart = chart.clone();
                    return Ok(Attempt { chart, rendered, warnings, verb, end, records, upgraded_from, before });
                }
            };
            ensure!(!remedied.contains(said), "Helm needs what this cluster cannot give it: {said}");
            remedied.push(said.clone());
        }
    }

    /// Helm's record is exact, but it lacks `crds/`, and there is none if Helm failed before it wrote anything.
    async fn rendered(
        &self,
        chart: &Chart,
        deed: Deed<'_>,
        values: &[OsString],
        record: Option<&Value>,
    ) -> Result<Rendering> {
        let mut options = [values, &["--include-crds".into(), "--dry-run=server".into()]].concat();
        if matches!(deed, Deed::Upgrade(_)) {
            options.push("--is-upgrade".into());
        }
        let mut rendering = chart.render(chart.helm.aimed(&self.cell.shell, self.namespace)?, &options).await?;
        if let Some(record) = record {
            rendering.manifests.retain(Manifest::is_in_crds);
            match chart::recorded(&chart.path, &Record::in_secret(record)?) {
                Ok(recorded) => rendering.manifests.extend(recorded),
                // Helm takes a template with a forgotten `---`, and installs only a part of it.
                Err(slip) => {
                    rendering.warnings.push(rendering.refusal.take().unwrap_or(chart.refusal(&slip.to_string())))
                }
            }
        }
        Ok(rendering)
    }

    /// Why an attempt failed; nothing if it did not.
    pub async fn refusals(&self, installer: &mut Installer<'_>, attempt: &Attempt) -> Result<Vec<Finding>> {
        let Attempt { chart, verb, .. } = attempt;
        let written = attempt.written();
        match &attempt.end {
            HelmEnd::Done => Ok(Vec::new()),
            HelmEnd::Refused(said) => {
                let mut findings = installer.review_failed(&written, said).await?;
                if !explains(&findings, said) {
                    findings.push(chart.refusal(without_excerpt(said)));
                }
                Ok(findings)
            }
            HelmEnd::HookFailed { said, hook, why } => {
                let manifest = written.iter().find(|it| it.is_hook() && hooks::is_instance(hook, &it.body));
                let mut findings = vec![chart.refusal(said)];
                findings.extend(manifest.map(|manifest| pod_failed(manifest, why)));
                Ok(findings)
            }
            HelmEnd::Stuck(hook) => {
                let is_it = |manifest: &&&Manifest| manifest.is_hook() && hooks::is_instance(hook, &manifest.body);
                let title = object::title(hook);
                let Some(manifest) = written.iter().find(is_it) else {
                    bail!("Helm waits for {title}, which is stuck")
                };
                let mut findings = installer.pods().admission(manifest, hook).await?;
                findings.extend(installer.pods().references(manifest, hook).await?);
                if !self.simulates_hooks() && findings.iter().all(|finding| finding.verdict() == Verdict::Works) {
                    findings.extend(self.cell.why_unready(hook).await?.map(|why| pod_failed(manifest, &why)));
                }
                match findings.iter().map(Finding::verdict).max() {
                    Some(Verdict::Fails) => {
                        let message =
                            format!("helm {verb} waits until it times out for the hook {title}, which gets no Pod");
                        findings.push(chart.finding(FindingType::Rejected, &message));
                    }
                    Some(Verdict::Unknown) => {}
                    _ => bail!("the hook {title} got no Pod, for a reason that has passed"),
                }
                findings.extend(installer.review_failed(&written, "").await?);
                Ok(findings)
            }
        }
    }

    /// The findings of an attempt. Notes say what else an upgrade has deleted.
    pub async fn findings(
        &self,
        installer: &mut Installer<'_>,
        attempt: &Attempt,
        previous: Option<&Attempt>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Finding>> {
        let mut findings = self.refusals(installer, attempt).await?;
        findings.extend_from_slice(&attempt.warnings);
        if attempt.succeeded() {
            findings.extend(installer.review(&attempt.written()).await?);
            findings.extend(hooks::too_early(attempt, self.namespace));
        }
        for crd in attempt.rendered.iter().filter(|manifest| attempt.leaves_alone(manifest)) {
            findings.extend(installer.left_alone(crd).await?);
        }
        if let Some(previous) = previous {
            let after = Inventory::take(&self.cell.lease.api()).await?;
            findings.extend(attempt.before.lost(&after, previous));
            let is_deleted = |kind: &str, namespace: &str, name: &str| {
                attempt.before.has(kind, namespace, name) && !after.has(kind, namespace, name)
            };
            findings.extend(needed::findings(&attempt.written(), self.namespace, is_deleted));
            notes.extend(inventory::dropped_objects(previous, attempt));
        }
        Ok(findings)
    }
}

/// Whether findings about single objects already say what Helm did.
fn explains(findings: &[Finding], said: &str) -> bool {
    findings.iter().any(|finding| {
        let kind = finding.object.split('/').next().unwrap_or_default();
        match finding.kind {
            FindingType::Rejected => said.contains(finding.message.split("; ").next().unwrap_or_default()),
            FindingType::MissingCrd => said.contains(&format!("no matches for kind \"{kind}\"")),
            FindingType::MissingDependency => said.contains("is forbidden"),
            _ => false,
        }
    })
}

/// Removes a cause of failure that lies in this cluster and not in the chart. Returns whether it was one.
async fn remedy(installer: &mut Installer<'_>, said: &str, rendered: &[Manifest]) -> Result<bool> {
    static CONVERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"conversion webhook for ([^/\s]+)/\S+, Kind=(\w+)").expect("it is a valid pattern")
    });
    let mut remedied = false;
    for (_, [group, kind]) in CONVERSION.captures_iter(said).map(|found| found.extract()) {
        remedied |= installer.stop_conversion(&(group.into(), kind.into()), true).await?;
    }
    let moved = installer.addresses.moved.len();
    if said.contains("valid range") || said.contains("current range") {
        rendered.iter().for_each(|manifest| installer.addresses.move_cluster_ips(&mut manifest.body.clone()));
    }
    Ok(remedied || installer.addresses.moved.len() > moved)
}
