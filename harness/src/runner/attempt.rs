//! One attempt at one cell, from its namespace to its verdict.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use kubematrix_core::judge::{Cause, Failure};
use kubematrix_core::results::{CellResult, Reason, Status};
use kubematrix_core::scenario::{KnownFailure, Selector, Step};
use kubematrix_core::suite::{Choice, Ledger};
use kubematrix_core::text;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::events::Event;
use super::steps::{Scope, Steps, Stopped};
use super::{Scenarios, artifacts};
use crate::cluster::Lease;
use crate::resolve::Placement;
use crate::step::{self, Cell, Halt, Versions};

/// How long `finally` gets once the run has been interrupted.
const FINALLY_ON_INTERRUPT: Duration = Duration::from_secs(10);
const MESSAGE_LIMIT: usize = 8 << 10;

/// What a cell has come to.
struct Conclusion {
    status: Status,
    message: String,
}

impl Conclusion {
    fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// The conclusion once a step of `finally` has not passed.
    fn and_in_finally(self, later: Self) -> Self {
        match self.status {
            Status::Failed | Status::Error => {
                Self::new(self.status, format!("{}\nand in `finally`, {}", self.message, later.message))
            }
            _ => Self::new(later.status, format!("in `finally`, {}", later.message)),
        }
    }
}

impl Scenarios<'_> {
    /// Runs the cell and fills in its result. An error is the harness's own.
    pub(super) async fn attempt(
        &self,
        index: usize,
        placement: &Placement,
        lease: &Lease,
        tests: Choice,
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
            let ports = self.ports.reserve(&placement.script.needs.fixed_ports).await;
            lease.create_namespace(&namespace).await.map(|()| (consulted, ports))
        };
        let (consulted, _ports) =
            self.interrupt.run_until_cancelled(prepared).await.context("the run was interrupted")??;
        let others = Versions { hops: placement.hops.clone(), consulted };
        let mut cell = Cell::new(&self.pool.context, lease, variant, &namespace, others)?;
        let (mut known, mut known_tests) = (None, Vec::new());
        if !self.options.ignore_known_failures {
            known = placement.script.known_failure.as_ref().map(|known| cell.value(known)).transpose()?;
            known_tests = placement.script.known_tests.iter().map(|it| cell.value(it)).collect::<Result<_, _>>()?;
        }
        cell.checks.shelf.clone_from(&self.options.shelf);
        cell.checks.hop = placement.check_hop;
        cell.suites.ledger = Ledger::new(tests, known_tests);
        let turn = cell.suites.await_turn(result, &placement.script.needs, &self.options.out);
        self.interrupt.run_until_cancelled(turn).await.context("the run was interrupted")?;
        let mut steps = Steps {
            cell,
            lease,
            variant,
            results: Vec::new(),
            reporting: Some((&self.pool.events, index)),
            interrupt: self.interrupt.clone(),
            idle: None,
        };
        let _following = steps.cell.follow_secrets();

        let stand_ins = lease.stand_ins.mark();
        steps.cell.note_unused_settings();
        let started = Instant::now();
        let ended = steps.run(&placement.script.steps, &Scope::within(variant.timeout)).await;
        steps.cell.lift_bans();
        let ended = steps.end_watches(ended).await.and(unnoticed(&steps).await);
        let mut conclusion = judge(&steps, &ended, known.as_deref()).await;
        result.seconds = started.elapsed().as_secs_f64();
        if placement.script.needs.runs_suites
            && steps.cell.suites.apis.is_empty()
            && conclusion.status == Status::Failed
        {
            // What this version lacks is worth knowing most where that kept the suite from running.
            step::record_apis(&mut steps.cell).await?;
        }
        let folder = artifacts::folder(result);
        let kept = self.keep_artifacts(&steps, &conclusion, &folder).await;
        if self.options.keep && !self.interrupt.is_cancelled() {
            self.hold(&steps, &conclusion).await?;
        }

        let finally_started = Instant::now();
        let finally = self.finally(&mut steps, &placement.script.finally).await;
        if let Some(unmet) = steps.cell.suites.ledger.unmet().filter(|_| conclusion.status == Status::Passed) {
            conclusion = Conclusion::new(Status::Failed, unmet);
        }
        let has_failed_finally = finally.is_err();
        if let Err(stopped) = finally {
            conclusion = conclusion.and_in_finally(judge(&steps, &Err(stopped), None).await);
        }
        result.seconds += finally_started.elapsed().as_secs_f64();
        let kept = kept || self.keep_artifacts(&steps, &conclusion, &folder).await;
        steps.cell.stop_programs().await?;
        let kept = kept | steps.cell.save_suite_files(&self.options.out.join(&folder))?;

        (result.status, result.artifacts) = (conclusion.status, kept.then_some(folder));
        result.probes = steps.cell.probe_results();
        result.checks = std::mem::take(&mut steps.cell.checks.assessments);
        result.reason = match ended {
            Err(Stopped { halt: Halt::Inconclusive(_), .. }) if !has_failed_finally => Some(Reason::Inconclusive),
            _ if conclusion.status != Status::Skipped => None,
            Ok(()) => Some(Reason::NotApplicable),
            Err(_) => Some(Reason::NeedsContainers),
        };
        let denials = steps.cell.denials()?.iter().map(ToString::to_string).collect();
        let redacted = |texts: Vec<String>| texts.iter().map(|text| steps.cell.secrets.redact(text)).collect();
        result.warnings = redacted([steps.cell.warnings(), denials].concat());
        result.caveats = redacted(lease.caveats(stand_ins, &namespace).into_iter().collect());
        // Later steps may have shown that something in an earlier one's output is a secret.
        result.steps = std::mem::take(&mut steps.results);
        result.steps.iter_mut().for_each(|step| steps.tidy(step));
        result.message = text::head_and_tail(&steps.cell.secrets.redact(&conclusion.message), MESSAGE_LIMIT);
        std::mem::take(&mut steps.cell.suites).enter_into(result);
        if has_failed_finally {
            result.failed_suite = None;
        }
        self.secrets.absorb(&steps.cell.secrets);
        Ok(())
    }

    async fn keep_artifacts(&self, steps: &Steps<'_>, conclusion: &Conclusion, folder: &str) -> bool {
        let is_wanted = !self.options.discards_artifacts && !self.interrupt.is_cancelled();
        if matches!(conclusion.status, Status::Passed | Status::Skipped) || !is_wanted {
            return false;
        }
        let written = artifacts::write(&steps.cell, steps.lease, &self.options.out.join(folder)).await;
        if let Err(error) = written {
            self.pool.events.send(Event::Notice(format!("{folder} is incomplete: {error:#}")));
        }
        Path::exists(&self.options.out.join(folder))
    }

    /// `--keep`.
    async fn hold(&self, steps: &Steps<'_>, conclusion: &Conclusion) -> Result<()> {
        let (cell, status) = (&steps.cell, conclusion.status);
        let (kubeconfig, kubectl) = (cell.shell.kubeconfig(&cell.namespace)?, steps.lease.access().kubectl);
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
    async fn finally(&self, steps: &mut Steps<'_>, finally: &[Step]) -> Result<(), Stopped> {
        steps.interrupt = CancellationToken::new();
        let give_up = steps.interrupt.clone();
        let all = async {
            let mut ended = Ok(());
            for step in finally.chunks(1) {
                ended = ended.and(steps.run(step, &Scope::default()).await);
            }
            steps.cell.lift_bans();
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

/// What no step has noticed: a program or the cluster that died during the last one, or a request that was denied.
async fn unnoticed(steps: &Steps<'_>) -> Result<(), Stopped> {
    if let Some(fault) = steps.lease.cluster.fault().await {
        return Err(Stopped::outside_a_step(Halt::Broken(fault)));
    }
    if let Some(report) = steps.cell.programs.take_exit() {
        return Err(Stopped::outside_a_step(report));
    }
    match steps.cell.forbidden_program().await.map_err(Stopped::outside_a_step)? {
        Some((step, failure)) => Err(Stopped { names: vec![step], ..Stopped::outside_a_step(failure) }),
        None => Ok(()),
    }
}

async fn judge(steps: &Steps<'_>, ended: &Result<(), Stopped>, known: Option<&KnownFailure>) -> Conclusion {
    let Err(stopped) = ended else { return judge_success(steps, known) };
    let message = stopped.message();
    match (&stopped.halt, known) {
        (Halt::NeedsContainers(why), _) => {
            Conclusion::new(Status::Skipped, format!("it needs containers, and the node is simulated: {why}"))
        }
        (Halt::Broken(_) | Halt::Inconclusive(_) | Halt::Refused(_), _) => Conclusion::new(Status::Error, message),
        (Halt::Failed(_), None) => Conclusion::new(Status::Failed, message),
        (Halt::Failed(failure), Some(known)) => match as_declared(&steps.cell, stopped, failure, known).await {
            Ok(evidence) => Conclusion::new(Status::KnownFailure, format!("{}\n{message}{evidence}", known.reason)),
            Err(how) => Conclusion::new(Status::Failed, format!("{message}\nThis is not the known failure, {how}.")),
        },
    }
}

/// What a cell comes to in which no step has failed.
fn judge_success(steps: &Steps<'_>, known: Option<&KnownFailure>) -> Conclusion {
    let is_upgraded = steps.lease.access().version != steps.lease.spec.version;
    if let Some(idle) = steps.idle.as_ref().filter(|_| !is_upgraded) {
        return Conclusion::new(Status::Skipped, idle);
    }
    if steps.results.iter().all(|step| step.status == Status::Skipped) {
        return Conclusion::new(Status::Skipped, "no step ran");
    }
    let Some(KnownFailure { step, reason, .. }) = known else { return Conclusion::new(Status::Passed, "") };
    Conclusion::new(Status::Failed, format!("it passed, but is declared to fail at `{step}`: {reason}"))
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
    let if_present = Failure { cause: Cause::Wrong, ..failure.clone() };
    let is_absent = failure.cause == Cause::Absent;
    let failure = if is_absent { &if_present } else { failure };
    if is_absent && failure.shows(&known.error) && known.logs.is_none() && !cell.has_had_what_is_missed(failure) {
        return Err("since the step's target has never been there: if that is the bug, show it with `logs`".into());
    }
    if !failure.shows(&known.error) || !cell.suites.ledger.all_failures_show(&known.error) {
        return Err(format!("in which the software says {}", known.error));
    }
    let Some(logs) = &known.logs else { return Ok(String::new()) };
    let log = step::read_log(cell, &logs.of, &Selector::default(), None, &cell.namespace, None).await;
    let log = log.map_err(|why| format!("which shows in the log of {}: {}", logs.of, why.message))?;
    match logs.contains.line_in(&log.text) {
        Some(line) => Ok(format!("\n{}: {line}", logs.of)),
        None => Err(format!("for which the log of {} has {}", logs.of, logs.contains)),
    }
}
