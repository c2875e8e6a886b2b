//! `repeat`: the same input again, and a chart once more as its next release.

use anyhow::Result;
use kubematrix_core::object;
use kubematrix_core::release::{Field, Finding, FindingType, Manifest, Segment, secrets};
use kubematrix_core::scenario::verbs::Mode;
use serde_json::Value;

use crate::step::check::trial::Trial;
use crate::tools::helm::Deed;

impl Trial<'_> {
    pub(super) async fn repeat(&mut self) -> Result<Option<Vec<Finding>>> {
        // Nobody runs `kubectl create` twice.
        if self.installer.writer.mode == Mode::Create {
            return Ok(None);
        }
        self.require_installed_charts()?;
        let written: Vec<Manifest> = self.written().into_iter().cloned().collect();
        self.await_claims(&written).await?;
        if self.attempts.is_empty() && !self.has_stored_any(&written).await? {
            return Ok(None);
        }
        let before = self.secrets(&written).await?;

        let mut findings = self.apply_again().await?;
        let mut upgradable = Vec::new();
        for at in 0..self.attempts.len() {
            let chart = self.attempts[at].chart.ready.clone();
            match self.helm(at, Deed::Upgrade(&chart), "an upgrade to the same chart").await? {
                Some(stuck) => findings.push(stuck),
                None => upgradable.push(at),
            }
        }
        findings.extend(self.regenerated(before).await?);
        for at in upgradable {
            let mut stuck = self.upgrade_to_next(at, "version").await?;
            if stuck.is_none() && self.may_freeze_app_version(at) {
                stuck = self.upgrade_to_next(at, "appVersion").await?;
            }
            findings.extend(stuck);
        }
        Ok(Some(findings))
    }

    /// Upgrades to a copy of the chart in which the version under `key` is raised.
    async fn upgrade_to_next(&mut self, at: usize, key: &str) -> Result<Option<Finding>> {
        let (copy, version) = self.attempts[at].chart.next_release(key)?;
        let what = format!("an upgrade to the same chart as {key} {version}");
        let stuck = self.helm(at, Deed::Upgrade(&copy), &what).await?;
        if !self.cell.is_simulated() {
            // The chart may name its image by its version, and the next release has none yet.
            let chart = self.attempts[at].chart.ready.clone();
            self.helm(at, Deed::Upgrade(&chart), "an upgrade").await?;
        }
        Ok(stuck)
    }

    /// Whether the chart's `appVersion` stands in a field that cannot change. Only then is raising it worth an upgrade.
    fn may_freeze_app_version(&self, at: usize) -> bool {
        let attempt = &self.attempts[at];
        let version = attempt.chart.version("appVersion");
        let has_it = |manifest: &Manifest| {
            let spec = &manifest.body["spec"];
            let frozen = [&spec["selector"]["matchLabels"], &spec["volumeClaimTemplates"]];
            frozen.iter().any(|field| field.to_string().contains(version))
        };
        !version.is_empty() && attempt.rendered.iter().any(has_it)
    }

    async fn has_stored_any(&mut self, manifests: &[Manifest]) -> Result<bool> {
        for manifest in manifests {
            if self.installer.find(manifest).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes the objects that Helm does not install again, with charts rendered anew.
    async fn apply_again(&mut self) -> Result<Vec<Finding>> {
        let release = &self.opened.release;
        let mut findings = Vec::new();
        let mut manifests = release.manifests.clone();
        let options = [&self.values[..], &["--is-upgrade".into()]].concat();
        for chart in self.rendered_charts(release) {
            let rendering = self.render(chart, &options).await?;
            // A hook is made anew each time.
            manifests.extend(rendering.manifests.into_iter().filter(|manifest| !manifest.is_hook()));
            findings.extend(rendering.refusal);
        }
        self.take_note_of(&manifests);
        let mut stored = Vec::new();
        for manifest in &manifests {
            if self.installer.find(manifest).await?.is_some() {
                stored.push(manifest);
            }
        }
        if !stored.is_empty() {
            findings.extend(self.installer.write_again(&stored).await?);
        }
        // What was refused the first time too has its finding.
        let first_time = &self.assessment.findings;
        findings.retain(|new| !first_time.iter().any(|old| old.kind == new.kind && old.object == new.object));
        let mut stuck = Vec::new();
        for refusal in findings {
            let message = format!("writing it again fails: {}", refusal.message);
            stuck.push(Finding { message, ..refusal.retyped(FindingType::Stuck) });
        }
        Ok(stuck)
    }

    /// The Secrets among the manifests that the cluster has, each as it is stored.
    async fn secrets<'m>(&mut self, manifests: &'m [Manifest]) -> Result<Vec<(&'m Manifest, Value)>> {
        let mut secrets = Vec::new();
        for manifest in manifests.iter().filter(|manifest| object::kind(&manifest.body) == "Secret") {
            if let Some((_, stored)) = self.installer.find(manifest).await? {
                secrets.push((manifest, stored));
            }
        }
        Ok(secrets)
    }

    async fn regenerated(&mut self, before: Vec<(&Manifest, Value)>) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (manifest, old) in before {
            let Some((_, new)) = self.installer.find(manifest).await? else { continue };
            self.cell.secrets.learn_object(&new);
            for key in secrets::regenerated_keys(&old, &new) {
                // Others may write the keys that the release does not set.
                let Some(part) = ["stringData", "data"].into_iter().find(|part| !manifest.body[part][&key].is_null())
                else {
                    continue;
                };
                let field = Field(vec![Segment::Key(part.into()), Segment::Key(key)]);
                let message = "the same input again gives it another value";
                findings.push(manifest.finding(FindingType::Regenerated, Some(field), message));
            }
        }
        Ok(findings)
    }
}
