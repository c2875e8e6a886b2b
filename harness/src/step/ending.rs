//! What is watched while the steps run, and judged between them and after the last.

use super::health::Broken;
use super::{Cell, Failure};

/// What has gone wrong with something that an earlier step began to watch.
pub enum Belated {
    /// With that step's name.
    Failed(String, Box<Failure>),
    /// The watch itself broke down.
    Broken(String),
}

fn first_of(broken: Vec<Broken>) -> Result<(), Belated> {
    let mut broken = broken.into_iter();
    let Some(first) = broken.next() else { return Ok(()) };
    let (step, mut workloads) = (first.step.clone(), vec![first.workload.clone()]);
    let mut failure = first.failure();
    // One workload's crash often brings others down, and which is seen first is chance.
    for other in broken {
        if !workloads.contains(&other.workload) {
            failure.message += &format!("\nand {}", other.message);
            failure.said.extend(other.said);
            workloads.push(other.workload);
        }
    }
    Err(Belated::Failed(step, failure.into()))
}

impl Cell<'_> {
    /// Fails if something that was found ready has crashed.
    pub async fn check_health(&self) -> Result<(), Belated> {
        first_of(self.take_broken().await)
    }

    /// Judges what has been watched, in a cell whose steps have all passed.
    pub async fn judge_watches(&mut self) -> Result<(), Belated> {
        let broken = self.watch_to_the_end();
        let (probed, broken) = tokio::join!(self.probes.finish_all(), broken);
        first_of(broken.map_err(|error| Belated::Broken(format!("the Pods cannot be read: {error}")))?)?;
        probed.map_err(|error| Belated::Broken(format!("{error:#}")))?;
        self.judge_probes()
    }

    /// Ends the probes and the watch for crashes, however the steps have ended.
    pub async fn close_watches(&mut self) {
        self.close_probes().await;
        self.close_health().await;
    }

    /// Warns of what the audit log shows programs doing again and again.
    pub async fn warn_of_programs(&self) -> anyhow::Result<()> {
        self.warn_of_loops().await?;
        // A `check` has made findings of them.
        if self.checks.assessments.is_empty() {
            for gone in self.gone_apis().await? {
                self.warn(gone.to_string());
            }
        }
        Ok(())
    }
}
