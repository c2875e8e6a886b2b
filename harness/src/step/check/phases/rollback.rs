//! `rollback`: back to the previous release, and then the upgrade again.

use anyhow::Result;
use kubematrix_core::release::Finding;
use kubematrix_core::scenario::verbs::Revision;

use crate::step::check::trial::Trial;
use crate::tools::helm::Deed;

impl Trial<'_> {
    pub(super) async fn roll_back(&mut self) -> Result<Option<Vec<Finding>>> {
        if self.attempts.iter().all(|attempt| attempt.upgraded_from.is_none()) {
            return Ok(None);
        }
        self.require_installed_charts()?;
        let mut findings = Vec::new();
        for at in 0..self.attempts.len() {
            let attempt = &self.attempts[at];
            let Some(revision) = attempt.upgraded_from else { continue };
            let (chart, rendered) = (attempt.chart.ready.clone(), attempt.rendered.clone());
            self.await_claims(&rendered).await?;
            let rollback = Deed::Rollback(Revision::Number(revision));
            let stuck = self.helm(at, rollback, "a rollback to the previous release").await?;
            // After a failed rollback this only puts the release back for the next phases.
            let again = self.helm(at, Deed::Upgrade(&chart), "the upgrade after a rollback").await?;
            findings.extend(stuck.or(again));
        }
        Ok(Some(findings))
    }
}
