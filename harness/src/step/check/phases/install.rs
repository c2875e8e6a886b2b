//! `install`: the dependencies, the previous release, the release, and then its Pods.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use kubematrix_core::diagnostic::shown;
use kubematrix_core::release::{Finding, FindingType, Manifest, Verdict, doubts};
use kubematrix_core::report::text::some_of;
use kubematrix_core::text::head_and_tail;
use kubematrix_core::{crd, object};
use serde_json::Value;

use crate::release::Release;
use crate::release::chart::{self, Chart, RELEASE, Rendering};
use crate::step::check::helm::Attempt;
use crate::step::check::trial::Trial;
use crate::tools::helm::{Deed, Order, Trouble};

/// What came of installing the dependencies or the previous release.
#[derive(Default)]
struct Earlier {
    /// Why charts did not go in.
    failed_charts: Vec<Finding>,
    refused_objects: Vec<Finding>,
    installed_charts: Vec<Attempt>,
}

impl Trial<'_> {
    pub(in crate::step::check) async fn install(&mut self) -> Result<Vec<Finding>> {
        let (opened, values) = (self.opened, self.values.clone());
        let dependencies = self.install_earlier(&opened.dependencies, "--with", &[]).await?;
        let mut previous = self.install_earlier(&opened.previous, "--from", &values).await?;
        for attempt in &previous.installed_charts {
            self.await_claims(&attempt.rendered).await?;
        }
        let stored = Box::pin(self.store_custom_objects()).await?;
        let mut findings = self.install_release(&previous).await?;
        findings.extend(self.installer.check_pods().await?);
        let has_crds = self.written().iter().any(|manifest| object::kind(&manifest.body) == crd::KIND);
        let upgrades_an_operator =
            has_crds && !opened.previous.is_empty() && self.attempts.iter().all(Attempt::succeeded);
        if upgrades_an_operator {
            let unready = self.await_written(&findings).await?;
            findings.extend(unready);
        }
        findings.extend(Box::pin(self.try_custom_objects(stored)).await?);
        if upgrades_an_operator {
            // What it did about objects that were made up is not held against it.
            self.cell.take_broken().await;
        }
        for file in &opened.release.files {
            if let Some(why) = self.installer.writer.kubectl.misreads(file).await? {
                let message = format!("kubectl takes a file that begins with `{{` for JSON: {why}");
                let name = shown(&file.path);
                findings.push(Finding::new(FindingType::ClientValidation, format!("File/{name}"), name, &message));
            }
        }

        let all: Vec<&Manifest> = self.applied.iter().chain(self.attempts.iter().flat_map(Attempt::written)).collect();
        findings.extend(all.iter().flat_map(|manifest| doubts::of(manifest)));
        // An object that the new release no longer has is not upgraded anyway.
        previous.refused_objects.retain(|old| all.iter().any(|new| object::title(&new.body) == old.object));
        self.assessment.objects = all.len();
        for old in previous.failed_charts.into_iter().chain(previous.refused_objects) {
            findings.push(old.retyped(FindingType::UpgradeUnchecked));
        }
        for refused in dependencies.failed_charts.into_iter().chain(dependencies.refused_objects) {
            // Under `--mode create`, what the cluster has by itself is refused, and is there all the same.
            if !refused.message.ends_with("already exists") {
                findings.push(refused.retyped(FindingType::DependencyRefused));
            }
        }
        if !opened.previous.is_empty() {
            let caveat = "the upgrade was checked, and a new install was not: that takes a run without `--from`";
            self.assessment.add_caveat(caveat);
        }
        if findings.iter().all(|finding| finding.verdict() == Verdict::Works) {
            findings.extend(self.empty_charts()?);
        }
        // What a failed Helm did not get to would be missed by all that points at it.
        if self.attempts.iter().all(Attempt::succeeded) {
            let after = self.look_around(&findings).await?;
            findings.extend(after);
        }
        Ok(findings)
    }

    /// Values that switch everything off must not pass for a check of a chart.
    fn empty_charts(&self) -> Result<Vec<Finding>> {
        let mut all = self.applied.iter().chain(self.attempts.iter().flat_map(|attempt| &attempt.rendered));
        if all.any(|manifest| !manifest.is_test()) {
            return Ok(Vec::new());
        }
        let mut warnings = Vec::new();
        for chart in &self.opened.release.charts {
            ensure!(!self.renders_charts() && !chart::has_templates(&chart.ready)?, "the chart renders no object");
            warnings.push(chart.finding(FindingType::Warning, "Helm installs it, but it has no templates"));
        }
        Ok(warnings)
    }

    async fn install_earlier(&mut self, release: &Release, flag: &str, values: &[OsString]) -> Result<Earlier> {
        let mut earlier = Earlier::default();
        if release.is_empty() {
            return Ok(earlier);
        }
        let mut manifests = release.manifests.clone();
        for chart in self.rendered_charts(release) {
            let rendering = self.render(chart, values).await?;
            // A hook is made anew for each release, so an earlier one is never updated.
            manifests.extend(rendering.manifests.into_iter().filter(|manifest| !manifest.is_hook()));
            earlier.failed_charts.extend(rendering.refusal);
        }
        self.take_note_of(&manifests);
        let (first, last) = self.around_helm(release, &manifests);
        earlier.refused_objects = self.installer.prepare(&first).await?;
        for chart in self.installed_charts(release) {
            let attempt = self.deployer.attempt(&mut self.installer, chart, values, &[]).await?;
            self.take_note_of_attempt(&attempt);
            let mut refusals = self.deployer.refusals(&mut self.installer, &attempt).await?;
            refusals.retain(|finding| matches!(finding.verdict(), Verdict::Fails | Verdict::Unknown));
            earlier.failed_charts.extend(refusals);
            earlier.installed_charts.push(attempt);
        }
        earlier.refused_objects.extend(self.installer.prepare(&last).await?);
        let trimmed = self.installer.take_trimmed();
        if !trimmed.is_empty() {
            let objects = some_of(trimmed, 3, ", ");
            let how = "without the fields that this version does not know, which plain `kubectl apply` may refuse";
            self.assessment.notes.push(format!("{objects} from {flag} went in {how}"));
        }
        for attempt in earlier.installed_charts.iter().filter(|attempt| attempt.succeeded()) {
            manifests.extend_from_slice(&attempt.rendered);
        }
        earlier.failed_charts.extend(self.await_pods(&manifests).await?);

        let failures: Vec<&Finding> = earlier.failed_charts.iter().chain(&earlier.refused_objects).collect();
        if let Some(Finding { file, line, message, .. }) = failures.first() {
            let objects: IndexSet<String> = failures.iter().map(|finding| finding.object.clone()).collect();
            let objects = some_of(objects, 3, ", ");
            let file = self.opened.name_of(file);
            let message = head_and_tail(&self.cell.secrets.redact(message), 700);
            self.assessment.notes.push(format!("checked without {objects} from {flag}; {file}:{line}: {message}"));
        }
        Ok(earlier)
    }

    async fn install_release(&mut self, previous: &Earlier) -> Result<Vec<Finding>> {
        let release = &self.opened.release;
        let mut findings = Vec::new();
        let mut manifests = release.manifests.clone();
        let mut options = self.values.clone();
        if !self.opened.previous.is_empty() {
            options.push("--is-upgrade".into());
        }
        for chart in self.rendered_charts(release) {
            let Rendering { manifests: rendered, refusal, warnings } = self.render(chart, &options).await?;
            if refusal.is_none() {
                findings.extend(self.provider().compare(chart, &self.values, &rendered).await?);
            }
            findings.extend(refusal.into_iter().chain(warnings));
            manifests.extend(rendered);
        }
        self.take_note_of(&manifests);
        let (first, last) = self.around_helm(release, &manifests);
        findings.extend(self.installer.check(&first).await?);
        for chart in self.installed_charts(release) {
            findings.extend(self.install_chart(chart, previous).await?);
        }
        if !last.is_empty() {
            findings.extend(self.installer.check(&last).await?);
        }
        self.applied = manifests;
        Ok(findings)
    }

    /// Has Helm upgrade to a chart from its previous release, or install it if it has none that went in.
    async fn install_chart(&mut self, chart: &Chart, previous: &Earlier) -> Result<Vec<Finding>> {
        let from = match (&previous.installed_charts[..], &self.opened.release.charts[..]) {
            ([only], [_]) => Some(only),
            (several, _) => several.iter().find(|attempt| attempt.chart.name == chart.name),
        };
        if let Some(failed) = from.filter(|from| !from.succeeded()) {
            self.deployer.clear_away(failed).await?;
        }
        let from = from.filter(|from| from.succeeded());
        let history = from.map_or(&[][..], |from| &from.records);
        let with_old_values = if from.is_some() { self.try_old_values(chart, history).await? } else { None };
        let attempt = self.deployer.attempt(&mut self.installer, chart, &self.values, history).await?;
        self.take_note_of_attempt(&attempt);
        let mut findings =
            self.deployer.findings(&mut self.installer, &attempt, from, &mut self.assessment.notes).await?;
        if attempt.succeeded() {
            findings.extend(with_old_values);
            findings.extend(self.provider().compare(chart, &self.values, &attempt.rendered).await?);
        } else if !attempt.rendered.is_empty() {
            let caveat = "where Helm failed, the objects that it did not get to were only tried in dry runs";
            self.assessment.add_caveat(caveat);
        }
        self.attempts.push(attempt);
        Ok(findings)
    }

    /// A warning if the upgrade does not render with `--reuse-values`, which leaves out the new chart's defaults.
    async fn try_old_values(&self, chart: &Chart, history: &[Value]) -> Result<Option<Finding>> {
        self.deployer.restore_history(history).await?;
        let flags = ["--reuse-values", "--dry-run=server", "--disable-openapi-validation"].map(OsString::from).into();
        let order = Order { deed: Deed::Upgrade(&chart.ready), release: RELEASE, namespace: self.namespace, flags };
        let reply = chart.helm.finish(&mut chart.helm.command(&self.cell.shell, &order)?).await?;
        let Some(said) = reply.refusal.filter(|said| Trouble::in_refusal(said).is_none()) else { return Ok(None) };
        let message = format!("the upgrade fails with `--reuse-values`: {said}");
        Ok(Some(Finding { message, ..chart.refusal(&said).retyped(FindingType::Warning) }))
    }

    pub(super) fn rendered_charts<'r>(&self, release: &'r Release) -> &'r [Chart] {
        if self.renders_charts() { &release.charts } else { &[] }
    }

    fn installed_charts<'r>(&self, release: &'r Release) -> &'r [Chart] {
        if self.renders_charts() { &[] } else { &release.charts }
    }

    /// The objects that go in before Helm runs, and the custom ones, whose CRDs may come with a chart.
    fn around_helm<'m>(&self, release: &Release, all: &'m [Manifest]) -> (Vec<&'m Manifest>, Vec<&'m Manifest>) {
        let has_helm = !self.installed_charts(release).is_empty();
        all.iter().partition(|manifest| !has_helm || object::is_built_in(object::api_version(&manifest.body)))
    }

    pub(in crate::step::check) async fn render(&self, chart: &Chart, options: &[OsString]) -> Result<Rendering> {
        let options = [options, &["--include-crds".into()]].concat();
        if !chart.helm.is_helm_3() {
            // There `lookup` finds nothing, as under Helm 3 and Argo CD.
            return self.provider().render(chart, &options, "").await;
        }
        chart.render(chart.helm.aimed(&self.cell.shell, self.namespace)?, &options).await
    }

    fn take_note_of_attempt(&mut self, attempt: &Attempt) {
        self.take_note_of(&attempt.rendered);
        if self.deployer.simulates_hooks() && attempt.runs_hook_at(attempt.verb) {
            self.assessment.add_caveat(super::SIMULATED_HOOKS);
        }
    }
}
