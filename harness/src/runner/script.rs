//! Runs a list of steps in a cell: conditions, includes, deadlines, retries and expectations.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::events::{Event, Events};
use crate::api::segment;
use crate::results::{NodeKind, Status, StepResult};
use crate::scenario::{Action, INCLUDE_DEPTH_LIMIT, Name, Step};
use crate::step::{Call, Cell, Failure, Halt, Outcome};
use crate::yaml::Node;
use crate::{host, text};

/// How long past its deadline a verb gets to say what it was waiting for.
const OVERTIME: Duration = Duration::from_secs(3);
/// An upgrade is the harness's work, so `stepTimeout` does not shorten it.
const UPGRADE_LIMIT: Duration = Duration::from_secs(15 * 60);
/// With a real node, the first `serve` restarts the API server.
const ROUTING_ALLOWANCE: Duration = Duration::from_secs(120);
const EVIDENCE_LIMIT: Duration = Duration::from_secs(15);
pub struct Script<'a> {
    pub cell: Cell<'a>,
    pub results: Vec<StepResult>,
    /// Where steps are reported, and as which cell's.
    pub reporting: Option<(&'a Events, usize)>,
    pub interrupt: CancellationToken,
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
            Halt::Refused(outcome) => outcome.refusal.as_deref().unwrap_or_default(),
        };
        match self.names.last() {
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

impl Script<'_> {
    fn emit(&self, event: impl FnOnce(usize) -> Event) {
        self.reporting.inspect(|(events, cell)| events.send(event(*cell)));
    }

    /// Runs the steps until one does not pass.
    pub fn steps<'s>(&'s mut self, nodes: &'s [Node], scope: &'s Scope) -> BoxFuture<'s, Result<(), Stopped>> {
        let all = async move {
            for node in nodes {
                self.step(node, scope).await?;
            }
            Ok(())
        };
        all.boxed()
    }

    /// The step with its variables expanded, or none if its condition is false.
    fn read(&mut self, node: &Node) -> Result<Option<Step>, Halt> {
        let condition = Step::condition(node, &self.cell.vars)?;
        if !condition.map_or(Ok(true), |when| when.holds(self.cell.situation(), &self.cell.vars))? {
            return Ok(None);
        }
        for Name(name) in Step::ports(node)? {
            self.cell.vars.set_number(&name, host::free_port()?);
        }
        Ok(Some(Step::read(&Step::expand(node, &self.cell.vars)?)?))
    }

    async fn step(&mut self, node: &Node, scope: &Scope) -> Result<(), Stopped> {
        let started = Instant::now();
        let mut result = StepResult {
            name: Step::name_of(node),
            location: node.span.to_string(),
            status: Status::Skipped,
            ..StepResult::default()
        };
        let mut namespace = scope.namespace.clone().unwrap_or_else(|| self.cell.namespace.clone());
        let mut ended = match self.read(node) {
            Ok(None) => Ok(()),
            Err(halt) => Err(halt),
            Ok(Some(step)) => {
                result.name.clone_from(&step.name);
                namespace = step.options.namespace.clone().unwrap_or(namespace);
                if let Action::Include(_) = step.action {
                    return self.include(&step, scope, namespace).await;
                }
                self.emit(|cell| Event::StepStarted(cell, self.cell.secrets.redact(&step.name)));
                result.status = Status::Passed;
                self.supervised(&step, scope, &namespace, &mut result).await
            }
        };
        result.seconds = started.elapsed().as_secs_f64();
        if let Err(halt) = &mut ended {
            self.examine(halt, &namespace).await;
            match halt {
                Halt::Failed(Failure { message, diff, output, .. }) => {
                    (result.status, result.message, result.diff, result.output) =
                        (Status::Failed, message.clone(), diff.clone(), output.clone());
                }
                Halt::NeedsContainers(why) => (result.status, result.message) = (Status::Skipped, why.clone()),
                Halt::Broken(why) => (result.status, result.message) = (Status::Error, why.clone()),
                Halt::Refused(outcome) => {
                    (result.status, result.message) = (Status::Error, outcome.refusal.clone().unwrap_or_default())
                }
            }
        }
        let names = scope.names.iter().chain([&result.name]).cloned().collect();
        let location = result.location.clone();
        // A command may have made a Secret and printed it, and the next step may delete it.
        if ended.is_err()
            || ["run", "start", "stop", "exec", "helm", "logs", "http"].iter().any(|verb| node.get(verb).is_some())
        {
            self.learn_secrets(&namespace).await;
        }
        self.tidy(&mut result);
        self.emit(|cell| Event::StepFinished(cell, result.clone()));
        self.results.push(result);
        ended.map_err(|halt| Stopped { names, location, halt })
    }

    async fn include(&mut self, step: &Step, scope: &Scope, namespace: String) -> Result<(), Stopped> {
        let Action::Include(include) = &step.action else { return Ok(()) };
        let names: Vec<String> = scope.names.iter().chain([&step.name]).cloned().collect();
        let nodes = match names.len() > INCLUDE_DEPTH_LIMIT {
            true => Err(step.span.error("includes are nested too deep")),
            false => self.cell.variant.scenario.files.steps(&include.include),
        };
        let nodes = nodes.map_err(|error| Stopped {
            names: names.clone(),
            location: step.span.to_string(),
            halt: error.into(),
        })?;
        let deadline = step.options.timeout.map(|limit| scope.deadline_after(limit.0)).or(scope.deadline);
        let hidden: Vec<_> =
            include.vars.iter().map(|(Name(name), value)| (name, self.cell.vars.set(name, value.clone()))).collect();
        let ended = self.steps(&nodes, &Scope { deadline, namespace: Some(namespace), names }).await;
        hidden.into_iter().for_each(|(name, variable)| self.cell.vars.restore(name, variable));
        ended
    }

    /// Runs a step, ending it at once on an interrupt or if a program or the cluster dies.
    async fn supervised(
        &mut self,
        step: &Step,
        scope: &Scope,
        namespace: &str,
        result: &mut StepResult,
    ) -> Result<(), Halt> {
        let (lease, exit, interrupt) = (self.cell.lease, self.cell.programs.exit(), self.interrupt.clone());
        let upgrading = matches!(step.action, Action::UpgradeCluster(_));
        let work = async {
            // A program's exit must not cut this short: it may be half way through restarting a component.
            self.cell.prepare(step).await?;
            tokio::select! {
                biased;
                report = exit => Err(Failure::new(report).into()),
                ended = self.timed(step, scope, namespace, result) => ended,
            }
        };
        tokio::select! {
            biased;
            () = interrupt.cancelled() => Err(Halt::Broken("the run was interrupted".into())),
            ended = work => ended,
            fault = lease.death(), if !upgrading => Err(Halt::Broken(fault)),
        }
    }

    async fn timed(
        &mut self,
        step: &Step,
        scope: &Scope,
        namespace: &str,
        result: &mut StepResult,
    ) -> Result<(), Halt> {
        let usual = self.cell.variant.step_timeout;
        let limit = step.options.timeout.map_or_else(
            || match &step.action {
                Action::UpgradeCluster(_) => usual.max(UPGRADE_LIMIT),
                Action::Start(start) if start.serve.is_some() && self.cell.lease.abilities().node == NodeKind::Real => {
                    usual + ROUTING_ALLOWANCE
                }
                Action::Assert(assert) => usual + assert.holds.map_or(Duration::ZERO, |holds| holds.0),
                _ => usual,
            },
            |own| own.0,
        );
        let (expect, deadline) =
            (step.expectation(self.cell.situation(), &self.cell.vars)?, scope.deadline_after(limit));
        let call = Call { step, namespace, expect: &expect, deadline, limit: deadline - Instant::now() };
        if call.limit.is_zero() {
            return Err(Failure::new("timed out before this step: the scenario's `timeout` is used up").into());
        }
        let mut earlier: Option<Failure> = None;
        loop {
            let done = tokio::select! {
                done = self.cell.perform(&call) => done,
                () = sleep_until(deadline + OVERTIME) => Err(call.timed_out("the step did not end").into()),
            };
            let failure = match done {
                Ok(outcome) => match self.judge(outcome, &call, result).await? {
                    Some(failure) => failure,
                    None => return Ok(()),
                },
                Err(Halt::Failed(failure)) => failure,
                Err(other) => return Err(other),
            };
            let pause = Duration::from_millis(250).min(deadline - Instant::now());
            // The attempt that the deadline cut short says less than the one before it.
            let last = match (failure.timed_out, earlier.take()) {
                (true, Some(earlier)) => earlier,
                (false, _) if step.options.retry && !pause.is_zero() => {
                    earlier = Some(failure);
                    sleep(pause).await;
                    continue;
                }
                (false, _) if step.options.retry => failure,
                _ => return Err(failure.into()),
            };
            return Err(Failure { diff: last.diff, output: last.output, ..call.timed_out(last.message) }.into());
        }
    }

    /// The failure, if the outcome is not what the step expects.
    async fn judge(&self, outcome: Outcome, call: &Call<'_>, result: &mut StepResult) -> Result<Option<Failure>, Halt> {
        // A refusal that comes from a dead cluster satisfies no expectation.
        if outcome.refusal.is_some()
            && let Some(fault) = self.cell.lease.diagnose().await
        {
            return Err(Halt::Broken(fault));
        }
        let verdict = outcome.judge(call.expect);
        result.warnings = outcome.warnings;
        if let Err(message) = verdict {
            // The message quotes a short refusal whole.
            let output =
                if outcome.output.lines().all(|line| message.contains(line)) { String::new() } else { outcome.output };
            return Ok(Some(Failure { output, ..Failure::new(message) }));
        }
        result.output = if outcome.output.is_empty() { outcome.refusal.unwrap_or_default() } else { outcome.output };
        Ok(None)
    }

    /// Blames a broken cluster before the software under test, and otherwise gathers the evidence.
    async fn examine(&self, halt: &mut Halt, namespace: &str) {
        if self.interrupt.is_cancelled() {
            return;
        }
        match (self.cell.lease.diagnose().await, &mut *halt) {
            (Some(fault), Halt::Broken(why)) if !why.contains(fault.lines().next().unwrap_or_default()) => {
                *why = format!("{why}\n{fault}")
            }
            (_, Halt::Broken(_)) => {}
            (Some(fault), _) => *halt = Halt::Broken(fault),
            (None, Halt::Failed(failure)) => drop(timeout(EVIDENCE_LIMIT, self.cell.explain(failure, namespace)).await),
            (None, _) => {}
        }
    }

    /// On someone else's cluster it reads only the scenario's namespace and the step's.
    async fn learn_secrets(&self, namespace: &str) {
        // ServiceAccount tokens are known by their form, and Helm's records are large and encoded twice.
        const SELECTOR: &str = "fieldSelector=type!%3Dkubernetes.io/service-account-token,type!%3Dhelm.sh/release.v1";
        let (api, everywhere) = (self.cell.lease.api(), self.cell.lease.abilities().disposable);
        let within = |name| if everywhere { String::new() } else { format!("/namespaces/{}", segment(name)) };
        for within in BTreeSet::from([namespace, &self.cell.namespace].map(within)) {
            let secrets =
                timeout(Duration::from_secs(3), api.list(&format!("/api/v1{within}/secrets?{SELECTOR}"))).await;
            secrets.into_iter().flatten().flatten().for_each(|secret| self.cell.secrets.learn_data(&secret));
        }
    }

    /// Redacts a result, and then shortens it: the other way round, a cut could leave half a secret.
    pub fn tidy(&self, result: &mut StepResult) {
        let limit = if result.status == Status::Passed { 4 << 10 } else { 32 << 10 };
        let texts = [&mut result.name, &mut result.message, &mut result.diff, &mut result.output];
        for text in texts.into_iter().chain(&mut result.warnings).filter(|text| !text.is_empty()) {
            let redacted = self.cell.secrets.redact(text);
            // One that has been shortened is left alone.
            *text = if redacted.len() > limit + 100 { text::head_and_tail(&redacted, limit) } else { redacted };
        }
    }
}
