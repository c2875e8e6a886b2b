//! One attempt at one cell, from its namespace to its verdict.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::events::Event;
use super::script::{Scope, Script, Stopped};
use super::{Scenarios, artifacts};
use crate::cluster::Lease;
use crate::resolve::Placement;
use crate::results::{CellResult, Reason, Status};
use crate::scenario::{KnownFailure, Selector};
use crate::step::{self, Cell, Failure, Halt};
use crate::text;

/// How long `finally` gets once the run has been interrupted.
const FINALLY_ON_INTERRUPT: Duration = Duration::from_secs(10);
const MESSAGE_LIMIT: usize = 8 << 10;

/// A cell's status and message.
type Verdict = (Status, String);

impl Scenarios<'_> {
    /// Runs the cell and fills in its result. An error is the harness's own.
    pub(super) async fn attempt(
        &self,
        index: usize,
        placement: &Placement,
        lease: &Lease,
        result: &mut CellResult,
    ) -> Result<()> {
        let variant = &self.plan.cells[index].variant;
        let namespace = lease.namespace_name(&result.title());
        let prepared = async {
            let mut consulted = HashMap::new();
            for (wanted, spec) in &placement.consulted {
                consulted.insert(*wanted, self.discoveries.of(self.pool, spec).await?);
            }
            super::fetch(&self.pool.context, &self.pool.providers, placement).await?;
            let ports = self.ports.reserve(&placement.needs.fixed_ports).await;
            lease.create_namespace(&namespace).await.map(|()| (consulted, ports))
        };
        let (consulted, _ports) =
            self.interrupt.run_until_cancelled(prepared).await.context("the run was interrupted")??;
        let mut cell = Cell::new(&self.pool.context, lease, variant, &namespace)?;
        (cell.hops, cell.consulted) = (placement.hops.clone(), consulted);
        let known = variant.known_failure(cell.situation())?;
        let mut script = Script {
            cell,
            results: Vec::new(),
            reporting: Some((&self.pool.events, index)),
            interrupt: self.interrupt.clone(),
        };

        let started = Instant::now();
        let ended = script.steps(variant.scenario.steps(), &Scope::within(variant.timeout)).await;
        let ended = ended.and(still_alive(&script).await);
        let mut verdict = judge(&script, &ended, known).await;
        result.seconds = started.elapsed().as_secs_f64();
        let folder = artifacts::folder(result);
        let kept = self.keep_artifacts(&script, &verdict, &folder).await;
        if self.options.keep && !self.interrupt.is_cancelled() {
            self.hold(&script, &verdict).await?;
        }

        let finally_started = Instant::now();
        if let Err(stopped) = self.finally(&mut script).await {
            let (status, message) = judge(&script, &Err(stopped), None).await;
            verdict = match verdict {
                (earlier @ (Status::Failed | Status::Error), first) => {
                    (earlier, format!("{first}\nand in `finally`, {message}"))
                }
                _ => (status, format!("in `finally`, {message}")),
            };
        }
        result.seconds += finally_started.elapsed().as_secs_f64();
        let kept = kept || self.keep_artifacts(&script, &verdict, &folder).await;
        script.cell.programs.stop_all(lease).await?;

        (result.status, result.artifacts) = (verdict.0, kept.then_some(folder));
        result.reason = match ended {
            _ if verdict.0 != Status::Skipped => None,
            Ok(()) => Some(Reason::NotApplicable),
            Err(_) => Some(Reason::NeedsContainers),
        };
        // Later steps may have shown that something in an earlier one's output is a secret.
        result.steps = std::mem::take(&mut script.results);
        result.steps.iter_mut().for_each(|step| script.tidy(step));
        result.message = text::head_and_tail(&script.cell.secrets.redact(&verdict.1), MESSAGE_LIMIT);
        self.secrets.absorb(&script.cell.secrets);
        Ok(())
    }

    async fn keep_artifacts(&self, script: &Script<'_>, verdict: &Verdict, folder: &str) -> bool {
        if matches!(verdict.0, Status::Passed | Status::Skipped) || self.interrupt.is_cancelled() {
            return false;
        }
        let written = artifacts::write(&script.cell, &self.options.out.join(folder)).await;
        written
            .inspect_err(|error| self.pool.events.send(Event::Notice(format!("{folder} is incomplete: {error:#}"))))
            .ok();
        Path::exists(&self.options.out.join(folder))
    }

    /// `--keep`.
    async fn hold(&self, script: &Script<'_>, verdict: &Verdict) -> Result<()> {
        let (cell, status) = (&script.cell, verdict.0);
        let (kubeconfig, kubectl) = (cell.shell.kubeconfig(&cell.namespace)?, cell.lease.access().kubectl);
        let quoted = |path: &Path| text::shell_line([path.to_string_lossy()]);
        self.pool.events.send(Event::Holding(format!(
            "{status}. The cluster stays up until Ctrl-C:\nexport KUBECONFIG={}\n{} get all",
            quoted(&kubeconfig),
            quoted(&kubectl)
        )));
        self.interrupt.cancelled().await;
        Ok(())
    }

    /// Every step of `finally` runs, even after one has failed or the run has been interrupted.
    async fn finally(&self, script: &mut Script<'_>) -> Result<(), Stopped> {
        script.interrupt = CancellationToken::new();
        let give_up = script.interrupt.clone();
        let all = async {
            let mut ended = Ok(());
            for step in script.cell.variant.scenario.finally().chunks(1) {
                ended = ended.and(script.steps(step, &Scope::default()).await);
            }
            ended
        };
        let patience = async {
            self.interrupt.cancelled().await;
            tokio::time::sleep(FINALLY_ON_INTERRUPT).await;
            give_up.cancel();
            std::future::pending().await
        };
        tokio::select! {
            ended = all => ended,
            never = patience => never,
        }
    }
}

/// A program or the cluster may have died during the last step without that step noticing.
async fn still_alive(script: &Script<'_>) -> Result<(), Stopped> {
    if let Some(fault) = script.cell.lease.cluster.fault().await {
        return Err(Stopped::outside_a_step(Halt::Broken(fault)));
    }
    match script.cell.programs.take_exit() {
        Some(report) => Err(Stopped::outside_a_step(Failure::new(report))),
        None => Ok(()),
    }
}

async fn judge(script: &Script<'_>, ended: &Result<(), Stopped>, known: Option<&KnownFailure>) -> Verdict {
    let Err(stopped) = ended else {
        return match known {
            _ if script.results.iter().all(|step| step.status == Status::Skipped) => {
                (Status::Skipped, "no step ran".into())
            }
            Some(known) => {
                (Status::Failed, format!("it passed, but is declared to fail at `{}`: {}", known.step, known.reason))
            }
            None => (Status::Passed, String::new()),
        };
    };
    match (&stopped.halt, known) {
        (Halt::NeedsContainers(why), _) => {
            (Status::Skipped, format!("it needs containers, and the node is simulated: {why}"))
        }
        (Halt::Broken(_) | Halt::Refused(_), _) => (Status::Error, stopped.message()),
        (Halt::Failed(_), None) => (Status::Failed, stopped.message()),
        (Halt::Failed(failure), Some(known)) => match as_declared(&script.cell, stopped, failure, known).await {
            Ok(evidence) => (Status::KnownFailure, format!("{}\n{}{evidence}", known.reason, stopped.message())),
            Err(how) => (Status::Failed, format!("{}\nThis is not the known failure, {how}.", stopped.message())),
        },
    }
}

/// The line of the log that proves it, if one was asked for; or how the failure differs from the declared one.
async fn as_declared(
    cell: &Cell<'_>,
    stopped: &Stopped,
    failure: &Failure,
    known: &KnownFailure,
) -> Result<String, String> {
    if !stopped.names.contains(&known.step) {
        return Err(format!("which is at the step `{}`", known.step));
    }
    if !known.error.is_in(&failure.message) && !known.error.is_in(&failure.diff) {
        return Err(format!("whose message has {}", known.error));
    }
    let Some(logs) = &known.logs else { return Ok(String::new()) };
    let log = step::read_log(cell, &logs.of, &Selector::default(), None, &cell.namespace).await;
    match log.map(|log| log.text) {
        Ok(log) if logs.contains.is_in(&log) => {
            Ok(format!("\n{}: {}", logs.of, log.lines().find(|line| logs.contains.is_in(line)).unwrap_or_default()))
        }
        Ok(_) => Err(format!("for which the log of {} has {}", logs.of, logs.contains)),
        Err(why) => Err(format!("which shows in the log of {}: {why}", logs.of)),
    }
}
