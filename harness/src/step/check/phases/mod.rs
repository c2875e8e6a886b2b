//! The phases of a release's life, and what they share.

mod claims;
mod cluster_upgrade;
mod drain;
mod install;
mod neighbours;
mod references;
mod repeat;
mod rollback;
mod running;
mod scheduling;
mod uninstall;

use anyhow::{Result, ensure};
use kubematrix_core::release::{Finding, FindingType, Phase};

use super::helm::Attempt;
use super::trial::Trial;
use super::write::without_excerpt;
use crate::tools::helm::Deed;

const SIMULATED_HOOKS: &str = "the Jobs and Pods among Helm's hooks were simulated: reported as succeeded, and not run";

impl Trial<'_> {
    /// The findings of a phase after the install; none if it does not apply. An error means that it could not be run.
    pub(super) async fn go_through(&mut self, phase: Phase) -> Result<Option<Vec<Finding>>> {
        let findings = match phase {
            Phase::Install => Ok(None),
            Phase::Repeat => self.repeat().await,
            Phase::Rollback => self.roll_back().await,
            Phase::Drain => self.drain().await,
            Phase::Uninstall => self.uninstall().await,
            Phase::ClusterUpgrade => self.upgrade_cluster().await,
        };
        if self.cell.is_simulated() {
            return findings;
        }
        if matches!(phase, Phase::Uninstall | Phase::ClusterUpgrade) {
            // A program may well exit while what it talks to is being taken away.
            self.cell.take_broken().await;
        }
        let Some(mut findings) = findings? else { return Ok(None) };
        findings.extend(self.await_release().await?);
        findings.extend(self.crashes().await?);
        Ok(Some(findings))
    }

    /// What the cluster has made of a release that is installed. `so_far` is what the install itself has shown.
    async fn look_around(&mut self, so_far: &[Finding]) -> Result<Vec<Finding>> {
        let mut findings = self.scheduling().await?;
        findings.extend(self.watch_pods(&[so_far, &findings].concat()).await?);
        // What points at an object that was refused is not at fault itself.
        if !so_far.iter().any(|finding| finding.kind == FindingType::Rejected) {
            findings.extend(self.references().await?);
        }
        let harm = self.harm_to_neighbours(&findings).await?;
        findings.extend(harm);
        Ok(findings)
    }

    fn require_installed_charts(&self) -> Result<()> {
        let is_installed = |attempt: &Attempt| attempt.succeeded() && !attempt.records.is_empty();
        ensure!(self.attempts.iter().all(is_installed), "the chart is not installed");
        Ok(())
    }

    /// Has Helm act on one of the release's charts. If that fails, the finding's message begins with `what`.
    async fn helm(&mut self, at: usize, deed: Deed<'_>, what: &str) -> Result<Option<Finding>> {
        if !matches!(deed, Deed::Install(_)) {
            self.await_release().await?;
        }
        let attempt = &mut self.attempts[at];
        let helm = attempt.chart.helm.clone();
        let takes_values = matches!(deed, Deed::Install(_) | Deed::Upgrade(_));
        let flags = if takes_values { &self.values[..] } else { &[] };
        let event = if matches!(deed, Deed::Uninstall) { "delete" } else { deed.name() };
        if self.deployer.simulates_hooks() && attempt.runs_hook_at(event) {
            self.assessment.add_caveat(SIMULATED_HOOKS);
        }
        let Some(said) = self.deployer.act(&mut self.installer, attempt, &helm, deed, flags).await? else {
            return Ok(None);
        };
        let said = without_excerpt(&said);
        let finding = attempt.chart.refusal(said).retyped(FindingType::Stuck);
        let finding = Finding { message: format!("{what} fails: {said}"), ..finding };
        if self.cell.is_simulated() && said.contains("conversion webhook") {
            return Ok(Some(finding.excused("that webhook does not run here")));
        }
        Ok(Some(finding))
    }
}
