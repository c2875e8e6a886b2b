//! Runs a list of steps in a cell: conditions, includes, deadlines, retries and expectations.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::judge::{Failure, Outcome};
use kubematrix_core::results::{Status, StepResult};
use kubematrix_core::scenario::verbs::{Action, Include};
use kubematrix_core::scenario::{Body, INCLUDE_DEPTH_LIMIT, Name, Step, Variant};
use kubematrix_core::text;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::events::{Event, Events};
use crate::cluster::Lease;
use crate::host;
use crate::poll::{Poll, millis};
use crate::step::{self, Belated, Call, Cell, Halt};

/// How long past its deadline a verb gets to say what it was waiting for.
const OVERTIME: Duration = Duration::from_secs(3);
const EVIDENCE_LIMIT: Duration = Duration::from_secs(15);

pub struct Steps<'a> {
    pub cell: Cell<'a>,
    pub lease: &'a Lease,
    pub variant: &'a Variant,
    pub results: Vec<StepResult>,
    /// Where steps are reported, and as which cell's.
    pub reporting: Option<(&'a Events, usize)>,
    pub interrupt: CancellationToken,
    /// What a step said that had nothing to do.
    pub idle: Option<String>,
}

/// A step that is about to run, with the values that its options have at that moment.
struct Begun<'a> {
    body: &'a Body,
    name: String,
    action: Arc<Action>,
    namespace: String,
    timeout: Option<Duration>,
    retry: bool,
}

/// What the steps of a list inherit.
#[derive(Clone, Default)]
pub struct Scope {
    pub deadline: Option<Instant>,
    namespace: Option<String>,
    /// The names of the `include` steps around it.
    names: Vec<String>,
}

/// The step at which a list ended early.
pub struct Stopped {
    /// Its name, after those of the `include` steps around it.
    pub names: Vec<String>,
    pub location: String,
    pub halt: Halt,
}

impl Stopped {
    pub fn message(&self) -> String {
        let cause = match &self.halt {
            Halt::Failed(Failure { message, .. }) | Halt::Broken(message) | Halt::NeedsContainers(message) => message,
            Halt::Inconclusive(message) => message,
            Halt::Refused(outcome) => outcome.refusal.as_deref().unwrap_or_default(),
        };
        match self.names.last() {
            Some(name) if self.location.is_empty() => format!("step `{name}`: {cause}"),
            Some(name) => format!("step `{name}` ({}): {cause}", self.location),
            None => cause.into(),
        }
    }

    pub fn outside_a_step(halt: impl Into<Halt>) -> Self {
        Self { names: Vec::new(), location: String::new(), halt: halt.into() }
    }
}

impl Scope {
    pub fn within(limit: Option<Duration>) -> Self {
        Self { deadline: limit.map(|limit| Instant::now() + limit), ..Self::default() }
    }

    fn deadline_after(&self, limit: Duration) -> Instant {
        self.deadline.into_iter().fold(Instant::now() + limit, Instant::min)
    }
}

impl Steps<'_> {
    fn emit(&self, event: impl FnOnce(usize) -> Event) {
        if let Some((events, cell)) = self.reporting {
            events.send(event(cell));
        }
    }

    /// Runs the steps until one does not pass.
    pub fn run<'s>(&'s mut self, steps: &'s [Step], scope: &'s Scope) -> BoxFuture<'s, Result<(), Stopped>> {
        let all = async move {
            for step in steps {
                self.step(step, scope).await?;
                self.check_bans(step, scope).await?;
                if let Err(belated) = self.cell.check_health().await {
                    return Err(self.blame(belated, scope).await);
                }
            }
            Ok(())
        };
        all.boxed()
    }

    /// Fails an earlier `logs` step if its log now has what it must lack.
    async fn check_bans(&mut self, ended: &Step, scope: &Scope) -> Result<(), Stopped> {
        let title = ended.title(&self.cell.vars);
        let Err((name, failure)) = self.cell.check_bans(&title).await else { return Ok(()) };
        let failure = Failure { message: format!("by the end of the step `{title}`, {}", failure.message), ..failure };
        Err(self.blame(Belated::Failed(name, failure.into()), scope).await)
    }

    /// Fails the earlier step that began to watch what has now gone wrong.
    async fn blame(&mut self, belated: Belated, scope: &Scope) -> Stopped {
        let (name, failure) = match (belated, self.lease.diagnose().await) {
            (Belated::Broken(why), None) | (_, Some(why)) => return Stopped::outside_a_step(Halt::Broken(why)),
            (Belated::Failed(name, failure), None) => (name, *failure),
        };
        let mut location = String::new();
        if let Some(result) = self.results.iter_mut().rfind(|result| result.name == name) {
            result.status = Status::Failed;
            result.message.clone_from(&failure.message);
            result.output.clone_from(&failure.output);
            location.clone_from(&result.location);
        }
        let names = scope.names.iter().cloned().chain([name]).collect();
        Stopped { names, location, halt: failure.into() }
    }

    /// Ends what was watched while the steps ran. If they have all passed, it is judged too.
    pub async fn end_watches(&mut self, mut ended: Result<(), Stopped>) -> Result<(), Stopped> {
        let interrupt = self.interrupt.clone();
        if ended.is_ok() {
            ended = match interrupt.run_until_cancelled(self.cell.judge_watches()).await {
                Some(Ok(())) => Ok(()),
                Some(Err(belated)) => Err(self.blame(belated, &Scope::default()).await),
                None => Err(Stopped::outside_a_step(Halt::Broken("the run was interrupted".into()))),
            };
        }
        self.cell.close_watches().await;
        let warned = interrupt.run_until_cancelled(self.cell.warn_of_programs()).await;
        ended.and(warned.unwrap_or(Ok(())).map_err(Stopped::outside_a_step))
    }

    /// Gives a step's options their values, or returns none if its condition is false.
    fn begin<'s>(&mut self, step: &'s Step, scope: &Scope) -> Result<Option<Begun<'s>>, Halt> {
        let Some(body) = step.body(self.cell.situation(), &self.cell.vars)? else { return Ok(None) };
        for Name(name) in &body.ports {
            self.cell.vars.set_number(name, host::free_port()?);
        }
        let own = self.cell.value(&body.options.namespace)?;
        let namespace = Option::as_ref(&own).map(|own| &own.0).or(scope.namespace.as_ref());
        Ok(Some(Begun {
            body,
            name: step.title(&self.cell.vars),
            action: body.action(&self.cell.vars)?,
            namespace: namespace.unwrap_or(&self.cell.namespace).clone(),
            timeout: self.cell.value(&body.options.timeout)?.map(|limit| limit.0),
            retry: *self.cell.value(&body.options.retry)?,
        }))
    }

    async fn step(&mut self, step: &Step, scope: &Scope) -> Result<(), Stopped> {
        let started = Instant::now();
        let begun = self.begin(step, scope);
        let mut result = StepResult {
            name: step.title(&self.cell.vars),
            // The steps that a command makes stand in no file.
            location: if self.variant.scenario.is_of_flags() { String::new() } else { step.span.to_string() },
            status: Status::Skipped,
            ..StepResult::default()
        };
        self.cell.mark(result.name.clone());
        let mut namespace = scope.namespace.clone().unwrap_or_else(|| self.cell.namespace.clone());
        let mut ended = match begun {
            Ok(None) => Ok(()),
            Err(halt) => Err(halt),
            Ok(Some(begun)) => {
                if let Action::Include(include) = &*begun.action {
                    return self.include(step, &begun, include, scope).await;
                }
                namespace.clone_from(&begun.namespace);
                self.emit(|cell| Event::StepStarted(cell, self.cell.secrets.redact(&begun.name)));
                result.status = Status::Passed;
                self.supervised(&begun, scope, &mut result).boxed().await
            }
        };
        result.seconds = started.elapsed().as_secs_f64();
        self.cell.confirm().await;
        if let Err(halt) = &mut ended {
            self.examine(halt, &namespace).await;
            match halt {
                Halt::Failed(Failure { message, diff, output, .. }) => {
                    (result.status, result.message, result.diff, result.output) =
                        (Status::Failed, message.clone(), diff.clone(), output.clone());
                }
                Halt::NeedsContainers(why) => (result.status, result.message) = (Status::Skipped, why.clone()),
                Halt::Broken(why) | Halt::Inconclusive(why) => {
                    (result.status, result.message) = (Status::Error, why.clone())
                }
                Halt::Refused(outcome) => {
                    (result.status, result.message) = (Status::Error, outcome.refusal.clone().unwrap_or_default())
                }
            }
        }
        let names = scope.names.iter().chain([&result.name]).cloned().collect();
        let location = result.location.clone();
        // A command may have made a Secret and printed it.
        if ended.is_err() || step.verb.shows_secrets() {
            self.cell.learn_secrets(&namespace).await;
        }
        self.tidy(&mut result);
        self.emit(|_| Event::StepFinished(result.clone()));
        self.results.extend(self.cell.checks.take_steps(ended.is_ok()));
        self.cell.probes.step_is_stored_at(self.results.len());
        self.results.push(result);
        ended.map_err(|halt| Stopped { names, location, halt })
    }

    async fn include(
        &mut self,
        step: &Step,
        begun: &Begun<'_>,
        include: &Include,
        scope: &Scope,
    ) -> Result<(), Stopped> {
        let names: Vec<String> = scope.names.iter().chain([&begun.name]).cloned().collect();
        let stopped =
            |error: InputError| Stopped { names: names.clone(), location: step.span.to_string(), halt: error.into() };
        if names.len() > INCLUDE_DEPTH_LIMIT {
            return Err(stopped(step.span.error("includes are nested too deep")));
        }
        let file = self.cell.value(&include.include).map_err(stopped)?;
        let own = include.vars(&self.cell.vars).map_err(stopped)?;
        let inner = Scope {
            deadline: begun.timeout.map(|limit| scope.deadline_after(limit)).or(scope.deadline),
            namespace: Some(begun.namespace.clone()),
            names: names.clone(),
        };
        let hidden = self.cell.vars.enter(&own);
        let ended = match self.variant.included(begun.body, &file, self.cell.situation(), &self.cell.vars) {
            Ok(steps) => self.run(&steps, &inner).await,
            Err(error) => Err(stopped(error)),
        };
        self.cell.vars.leave(hidden);
        ended
    }

    /// Runs a step, ending it at once on an interrupt or if a program or the cluster dies.
    async fn supervised(&mut self, step: &Begun<'_>, scope: &Scope, result: &mut StepResult) -> Result<(), Halt> {
        let lease = self.lease;
        let exit = self.cell.programs.exit();
        let interrupt = self.interrupt.clone();
        let upgrading = matches!(*step.action, Action::UpgradeCluster(_));
        let preconditions = step::preconditions(&self.cell, &step.action);
        let limit = step.timeout.unwrap_or(preconditions.limit);
        let work = async {
            // A program's exit must not cut this short: it may be half way through restarting a component.
            let is_unaffected = |cell: &Cell<'_>| step::is_unaffected_by_crds(cell, &step.action);
            self.cell.prepare(preconditions.validating_kubectl, is_unaffected).boxed().await?;
            tokio::select! {
                biased;
                report = exit => Err(report.into()),
                ended = self.timed(step, scope.deadline_after(limit), result).boxed() => ended,
            }
        };
        tokio::select! {
            biased;
            () = interrupt.cancelled() => Err(Halt::Broken("the run was interrupted".into())),
            ended = work => ended,
            fault = lease.death(), if !upgrading => Err(Halt::Broken(fault)),
        }
    }

    async fn timed(&mut self, step: &Begun<'_>, deadline: Instant, result: &mut StepResult) -> Result<(), Halt> {
        let expect = step.body.options.expect.get(self.cell.situation(), &self.cell.vars)?.unwrap_or_default();
        let interrupt = self.interrupt.clone();
        let call = Call {
            interrupt: &interrupt,
            name: &step.name,
            namespace: &step.namespace,
            expect: &expect,
            deadline,
            limit: deadline - Instant::now(),
        };
        if call.limit.is_zero() {
            return Err(Failure::untried("timed out before this step: the scenario's `timeout` is used up").into());
        }
        let mut poll = Poll::until(deadline, millis(250));
        let mut earlier: Option<Failure> = None;
        loop {
            let done = tokio::select! {
                done = step::perform(&mut self.cell, &call, &step.action) => done,
                () = sleep_until(deadline + OVERTIME) => Err(call.timed_out(Failure::untried("the step did not end")).into()),
            };
            let failure = match done {
                Ok(outcome) => match self.judge(outcome, &call, result).await? {
                    Some(failure) => failure,
                    None => return Ok(()),
                },
                Err(Halt::Failed(failure)) => failure,
                Err(other) => return Err(other),
            };
            if failure.is_timeout() {
                // The attempt that the deadline cut short says less than the one before it.
                return Err(earlier.map_or(failure, |earlier| call.timed_out(earlier)).into());
            }
            if !step.retry {
                return Err(failure.into());
            }
            if !poll.again().await {
                tracing::debug!("the retries of `{}` ended at its deadline", step.name);
                return Err(call.timed_out(failure).into());
            }
            tracing::debug!("trying `{}` again, since it has not come to what is expected", step.name);
            earlier = Some(failure);
        }
    }

    /// The failure, if the outcome is not what the step expects.
    async fn judge(
        &mut self,
        outcome: Outcome,
        call: &Call<'_>,
        result: &mut StepResult,
    ) -> Result<Option<Failure>, Halt> {
        // A refusal that comes from a dead cluster satisfies no expectation.
        if outcome.refusal.is_some()
            && let Some(fault) = self.lease.diagnose().await
        {
            return Err(Halt::Broken(fault));
        }
        let verdict = outcome.judge(call.expect);
        result.warnings = outcome.warnings;
        if let Err(failure) = verdict {
            // The message quotes a short refusal whole.
            let output = if outcome.output.lines().all(|line| failure.message.contains(line)) {
                String::new()
            } else {
                outcome.output
            };
            return Ok(Some(Failure { output, ..failure }));
        } else if outcome.idle {
            (result.status, result.message) = (Status::Skipped, outcome.output.clone());
            self.idle = Some(outcome.output);
            return Ok(None);
        }
        if let Some(refusal) = &outcome.refusal {
            let reason = text::last_lines(refusal.trim(), 1);
            result.refusal = if reason.is_empty() { outcome.ending.unwrap_or_default() } else { reason.into() };
        }
        result.output = if outcome.output.is_empty() { outcome.refusal.unwrap_or_default() } else { outcome.output };
        Ok(None)
    }

    /// Blames a broken cluster before the software under test, and otherwise gathers the evidence.
    async fn examine(&self, halt: &mut Halt, namespace: &str) {
        if self.interrupt.is_cancelled() {
            return;
        }
        match (self.lease.diagnose().await, &mut *halt) {
            (Some(fault), Halt::Broken(why)) if !why.contains(fault.lines().next().unwrap_or_default()) => {
                *why = format!("{why}\n{fault}")
            }
            (_, Halt::Broken(_)) => {}
            (Some(fault), _) => *halt = Halt::Broken(fault),
            (None, Halt::Failed(failure)) => drop(timeout(EVIDENCE_LIMIT, self.cell.explain(failure, namespace)).await),
            (None, _) => {}
        }
    }

    /// Redacts a result, and then shortens it: the other way round, a cut could leave half a secret.
    pub fn tidy(&self, result: &mut StepResult) {
        let limit = if result.status == Status::Passed { 4 << 10 } else { 32 << 10 };
        let texts = [&mut result.name, &mut result.message, &mut result.diff, &mut result.output, &mut result.refusal];
        for text in texts.into_iter().chain(&mut result.warnings).filter(|text| !text.is_empty()) {
            let redacted = self.cell.secrets.redact(text);
            // One that has been shortened is left alone.
            *text = if redacted.len() > limit + 100 { text::head_and_tail(&redacted, limit) } else { redacted };
        }
    }
}
