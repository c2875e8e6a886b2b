//! What each verb does. A verb sees only its [`Cell`].

mod apply;
mod assert;
mod cell;
mod check;
mod check_apis;
mod command;
mod delete;
mod denials;
mod drain;
mod ending;
mod evidence;
mod exec;
mod gone_apis;
mod halt;
mod health;
mod helm;
mod http;
mod identity;
mod logs;
mod nodes;
mod patch;
mod pods;
mod probe;
mod release;
mod run;
mod scale;
mod schemas;
mod secrets;
mod served;
mod settles;
mod start;
mod suite;
mod target;
mod upgrade;
mod values;
mod wait;

use std::time::Duration;

use futures::FutureExt;
use kubematrix_core::judge::{Failure, Outcome};
use kubematrix_core::scenario::Expect;
use kubematrix_core::scenario::verbs::Action;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::cell::{Cell, Versions};
pub use self::check::Checks;
pub use self::ending::Belated;
pub use self::halt::Halt;
use self::halt::{add_reply, failure_of, outcome_of};
pub use self::logs::read as read_log;
use self::start::Programs;
pub use self::suite::record_apis;
use crate::poll::Poll;

/// Upgrading, stopping and starting nodes are the harness's work, so `stepTimeout` does not shorten them.
const UPGRADE_LIMIT: Duration = Duration::from_secs(15 * 60);
/// A suite is many tests and a check many phases, so `stepTimeout` shortens neither.
const SUITE_LIMIT: Duration = Duration::from_secs(60 * 60);
/// With a real node, the first `serve` restarts the API server.
const ROUTING_ALLOWANCE: Duration = Duration::from_secs(120);

/// What a verb is told beside its own options.
pub struct Call<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub expect: &'a Expect,
    pub deadline: Instant,
    /// The time from the step's start to its deadline.
    pub limit: Duration,
    /// For work that does not pause, and so cannot be dropped.
    pub interrupt: &'a CancellationToken,
}

impl Call<'_> {
    /// The failure for a step whose time is up while `state` holds.
    pub fn timed_out(&self, state: Failure) -> Failure {
        let limit = Duration::from_millis(self.limit.as_millis().next_multiple_of(100) as u64);
        state.after(&humantime::format_duration(limit).to_string())
    }

    fn poll(&self, pause: Duration) -> Poll {
        Poll::until(self.deadline, pause)
    }
}

/// Runs a step's verb once. The runner unfolds `include` itself.
pub async fn perform(cell: &mut Cell<'_>, call: &Call<'_>, action: &Action) -> Result<Outcome, Halt> {
    let verb = match action {
        Action::Apply(options) => apply::run(cell, call, options).boxed(),
        Action::Assert(options) => assert::run(cell, call, options).boxed(),
        Action::Wait(options) => wait::run(cell, call, options).boxed(),
        Action::Scale(options) => scale::run(cell, call, options).boxed(),
        Action::Patch(options) => patch::run(cell, call, options).boxed(),
        Action::Delete(options) => delete::run(cell, call, options).boxed(),
        Action::Run(options) => run::run(cell, call, options).boxed(),
        Action::Helm(options) => helm::run(cell, call, options).boxed(),
        Action::Start(options) => start::run(cell, call, options).boxed(),
        Action::Stop(options) => start::stop(cell, call, options).boxed(),
        Action::Logs(options) => logs::run(cell, call, options).boxed(),
        Action::Exec(options) => exec::run(cell, call, options).boxed(),
        Action::Http(options) => http::run(cell, call, options).boxed(),
        Action::Probe(options) => probe::run(cell, call, options).boxed(),
        Action::Settles(options) => settles::run(cell, call, options).boxed(),
        Action::UpgradeCluster(options) => upgrade::run(cell, call, options).boxed(),
        Action::Drain(options) => drain::run(cell, call, options).boxed(),
        Action::Uncordon(options) => drain::uncordon(cell, call, options).boxed(),
        Action::StopNode(options) => nodes::stop(cell, call, options).boxed(),
        Action::StartNode(options) => nodes::start(cell, call, options).boxed(),
        Action::CheckApis(options) => check_apis::run(cell, options).boxed(),
        Action::Suite(options) => suite::run(cell, call, options).boxed(),
        Action::Check(options) => check::run(cell, call, options).boxed(),
        Action::Include(_) => return Err(Halt::Broken("`include` is not a verb of its own".into())),
    };
    let mut outcome = match verb.await {
        Err(Halt::Refused(outcome)) => *outcome,
        other => other?,
    };
    if let Some(refusal) = &outcome.refusal {
        outcome.note.extend(evidence::missing_kind(&cell.api(), refusal).await);
        outcome.webhook_was_stopped = cell.programs.have_stopped_serving(refusal);
    }
    Ok(outcome)
}

/// Whether a step can do without the controllers and the published schemas having caught up with earlier CRDs.
/// Several CRDs in a row then cost one restart of the controller manager.
pub fn is_unaffected_by_crds(cell: &Cell<'_>, action: &Action) -> bool {
    match action {
        Action::Apply(apply) => apply::writes_only_crds(cell, apply),
        Action::UpgradeCluster(_) => true,
        _ => false,
    }
}

/// What has to be known of a step before its verb runs.
pub struct Preconditions {
    /// Its time, unless it has a `timeout`.
    pub limit: Duration,
    /// The minor of a kubectl that may validate against the CRDs' published schemas.
    pub validating_kubectl: Option<u32>,
}

pub fn preconditions(cell: &Cell<'_>, action: &Action) -> Preconditions {
    let usual = Preconditions { limit: cell.step_timeout(), validating_kubectl: None };
    match action {
        Action::Apply(apply) => Preconditions { validating_kubectl: apply::validating_kubectl(cell, apply), ..usual },
        Action::Run(_) | Action::Helm(_) => Preconditions { validating_kubectl: Some(cell.version().minor), ..usual },
        Action::Suite(_) | Action::Check(_) => {
            Preconditions { limit: usual.limit.max(SUITE_LIMIT), validating_kubectl: Some(cell.version().minor) }
        }
        Action::UpgradeCluster(_) | Action::StopNode(_) | Action::StartNode(_) => {
            Preconditions { limit: usual.limit.max(UPGRADE_LIMIT), ..usual }
        }
        Action::Start(start) if start.serve.is_some() && !cell.is_simulated() => {
            Preconditions { limit: usual.limit + ROUTING_ALLOWANCE, ..usual }
        }
        Action::Assert(assert) => {
            Preconditions { limit: usual.limit + assert.holds.map_or(Duration::ZERO, |holds| holds.0), ..usual }
        }
        Action::Settles(settles) => Preconditions { limit: usual.limit + settles.quiet(), ..usual },
        Action::Wait(_)
        | Action::Scale(_)
        | Action::Patch(_)
        | Action::Delete(_)
        | Action::Include(_)
        | Action::Start(_)
        | Action::Stop(_)
        | Action::Logs(_)
        | Action::Exec(_)
        | Action::Http(_)
        | Action::Probe(_)
        | Action::Drain(_)
        | Action::Uncordon(_)
        | Action::CheckApis(_) => usual,
    }
}
