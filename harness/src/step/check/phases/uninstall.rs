//! `uninstall`: what an uninstall leaves, and whether Helm 3 and Helm 4 can install the chart afterwards.

use std::time::Duration;

use anyhow::{Result, bail};
use kubematrix_core::catalog;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::release::{Finding, FindingType, Manifest, Verdict};
use kubematrix_core::report::text::some_of;
use serde_json::{Value, json};

use crate::api::tolerating;
use crate::poll::{Poll, millis};
use crate::step::check::trial::Trial;
use crate::step::check::write::without_excerpt;
use crate::store::Tool;
use crate::tools::helm::{Deed, Helm};

const DELETION_LIMIT: Duration = Duration::from_secs(120);
const HOOK_MAY_CLEAN_UP: &str = "a delete hook, which was only simulated, may prevent that";

/// What is still there once the deletions have ended.
#[derive(Default)]
struct Remains {
    /// Each with its path.
    left: Vec<(Manifest, String)>,
    /// Of the objects that never went.
    findings: Vec<Finding>,
}

/// The finalizers that no part of Kubernetes removes.
fn foreign_finalizers(stored: &Value) -> Vec<&str> {
    let is_built_in = |name: &str| {
        let domain = name.split('/').next().unwrap_or_default();
        ["foregroundDeletion", "orphan"].contains(&name)
            || domain.ends_with("kubernetes.io")
            || domain.ends_with(".k8s.io")
    };
    list(&stored["metadata"]["finalizers"]).iter().map(text).filter(|name| !is_built_in(name)).collect()
}

fn is_kept_on_purpose(manifest: &Manifest) -> bool {
    text(&manifest.body["metadata"]["annotations"]["helm.sh/resource-policy"]).trim().eq_ignore_ascii_case("keep")
}

impl Trial<'_> {
    pub(super) async fn uninstall(&mut self) -> Result<Option<Vec<Finding>>> {
        if self.attempts.is_empty() {
            return Ok(None);
        }
        self.require_installed_charts()?;
        let mut findings = Vec::new();
        for at in 0..self.attempts.len() {
            let mut of_chart = self.uninstall_and_install(at).await?;
            // After an upgrade, the hooks of an install have only just run for the first time.
            let attempt = &self.attempts[at];
            let is_new = |manifest: &Manifest| {
                let events = manifest.hook_events();
                events.iter().any(|it| it.ends_with("-install")) && !events.iter().any(|it| it.ends_with("-upgrade"))
            };
            let is_sound = of_chart.iter().all(|finding| finding.kind == FindingType::Warning);
            if is_sound && attempt.upgraded_from.is_some() && attempt.rendered.iter().any(is_new) {
                of_chart = self.uninstall_and_install(at).await?;
            }
            let is_stuck = of_chart.iter().any(|finding| finding.kind == FindingType::Stuck);
            findings.extend(of_chart);
            if !is_stuck && catalog::behaviour().helm_4_supports.contains(self.cell.version()) {
                findings.extend(self.install_with_helm_4(at).await?);
            }
        }
        Ok(Some(findings))
    }

    async fn uninstall_and_install(&mut self, at: usize) -> Result<Vec<Finding>> {
        let chart = self.attempts[at].chart.clone();
        let dead_before = self.dead_webhooks().await?;
        if let Some(stuck) = self.helm(at, Deed::Uninstall, "the uninstall").await? {
            return Ok(vec![stuck]);
        }
        let Remains { left, mut findings } = self.await_deletions(at).await?;
        let unwanted = left.iter().filter(|(manifest, _)| !is_kept_on_purpose(manifest));
        let titles: Vec<String> = unwanted.map(|(manifest, _)| object::title(&manifest.body)).collect();
        if !titles.is_empty() {
            findings.push(
                chart.finding(FindingType::Warning, &format!("the uninstall leaves {}", some_of(titles, 10, ", "))),
            );
        }
        let mut dead = self.dead_webhooks().await?;
        dead.retain(|now| !dead_before.iter().any(|before| before.configuration == now.configuration));
        let mut consequences = self.blocked_by(&dead, "after the uninstall").await?;
        let stuck = self.helm(at, Deed::Install(&chart.ready), "an install after the uninstall").await?;
        let is_installed = stuck.is_none();
        consequences.extend(stuck);
        let may_have_cleaned_up = self.deployer.simulates_hooks() && self.attempts[at].runs_hook_at("delete");
        for finding in consequences {
            findings.push(if may_have_cleaned_up { finding.excused(HOOK_MAY_CLEAN_UP) } else { finding });
        }
        if !is_installed {
            self.start_afresh(at).await?;
            let stuck_again = self.helm(at, Deed::Install(&chart.ready), "an install with nothing left over").await?;
            // No clean-up would have helped then.
            findings.extend(stuck_again.filter(|_| may_have_cleaned_up));
        }
        Ok(findings)
    }

    /// Waits until none of a chart's objects is being deleted.
    async fn await_deletions(&mut self, at: usize) -> Result<Remains> {
        let mut waiting = self.attempts[at].rendered.clone();
        waiting.retain(|manifest| !manifest.is_in_crds());
        let mut remains = Remains::default();
        let mut poll = Poll::within(DELETION_LIMIT, millis(50)).slowing_to(millis(500));
        loop {
            let mut going = Vec::new();
            for manifest in waiting {
                let Some((path, stored)) = self.installer.find(&manifest).await? else { continue };
                if !object::is_being_deleted(&stored) {
                    remains.left.push((manifest, path));
                    continue;
                }
                if self.cell.is_simulated() && !foreign_finalizers(&stored).is_empty() {
                    let finding = self.release_by_force(&manifest, &path, &stored).await?;
                    remains.findings.push(finding.excused("the program that would remove it does not run here"));
                }
                going.push((manifest, path, stored));
            }
            if going.is_empty() {
                return Ok(remains);
            }
            if !poll.again().await {
                going.retain(|(.., stored)| !foreign_finalizers(stored).is_empty());
                if going.is_empty() {
                    bail!("the chart's objects were still being deleted after {}s", DELETION_LIMIT.as_secs());
                }
                for (manifest, path, stored) in &going {
                    remains.findings.push(self.release_by_force(manifest, path, stored).await?);
                }
                poll = Poll::within(DELETION_LIMIT, millis(500));
            }
            waiting = going.into_iter().map(|(manifest, ..)| manifest).collect();
        }
    }

    /// Removes the finalizers that hold an object, so that the phase can go on, and returns the finding for it.
    async fn release_by_force(&self, manifest: &Manifest, path: &str, stored: &Value) -> Result<Finding> {
        tolerating(404, self.cell.api().merge(path, &json!({"metadata": {"finalizers": null}})).await)?;
        let message =
            format!("after the uninstall it is held by the finalizer {}", foreign_finalizers(stored).join(", "));
        Ok(manifest.finding(FindingType::Stuck, None, &message))
    }

    /// Removes all of a chart but its `crds/`, with what an uninstall would leave.
    async fn start_afresh(&mut self, at: usize) -> Result<()> {
        if !self.attempts[at].records.is_empty() {
            self.helm(at, Deed::Uninstall, "the uninstall").await?;
            self.attempts[at].records.clear();
        }
        for (manifest, path) in self.await_deletions(at).await?.left {
            // It may be the release's own, and Helm adopts it.
            if object::kind(&manifest.body) != "Namespace" {
                tolerating(404, self.cell.api().delete(&path, json!({"gracePeriodSeconds": 0})).await)?;
            }
        }
        self.await_deletions(at).await.map(drop)
    }

    /// The chart is installed afterwards, by one Helm or the other.
    async fn install_with_helm_4(&mut self, at: usize) -> Result<Option<Finding>> {
        let chart = self.attempts[at].chart.clone();
        let mut helm = chart.helm.clone();
        if helm.is_helm_3() {
            match self.cell.context.store.tool(Tool::Helm4).await {
                Ok(program) => helm = Helm::new(program, self.cell.shell.dir()).await?,
                Err(why) => {
                    let message = format!("it could not be tried with Helm 4: {why}");
                    let untried = chart.finding(FindingType::Helm4, &message);
                    return Ok(Some(Finding { weight: Verdict::Unknown, ..untried }));
                }
            }
        }
        self.start_afresh(at).await?;
        let mut flags = [&self.values[..], &["--server-side=true".into()]].concat();
        if self.installer.has_amended_crds() {
            // It would find our change to them in its way.
            flags.push("--skip-crds".into());
        }
        let deed = Deed::Install(&chart.ready);
        let Some(said) = self.deployer.act(&mut self.installer, &mut self.attempts[at], &helm, deed, &flags).await?
        else {
            return Ok(None);
        };
        self.start_afresh(at).await?;
        // If that fails too, the fault is not Helm 4's own.
        if let Some(stuck) = self.helm(at, deed, "an install after the uninstall").await? {
            return Ok(Some(stuck));
        }
        let said = without_excerpt(&said);
        let message = format!("Helm 4 refuses to install it: {said}");
        Ok(Some(Finding { message, ..chart.refusal(said).retyped(FindingType::Helm4) }))
    }
}
