//! Runs the cells of a plan on a pool of clusters, and tells of it through events.

pub mod artifacts;
mod attempt;
pub mod discoveries;
pub mod events;
pub mod pool;
mod steps;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use kubematrix_core::catalog;
use kubematrix_core::plan::Plan;
use kubematrix_core::redact::{KNOWN, Redactor};
use kubematrix_core::results::{CellResult, Exit, Status};
use kubematrix_core::scenario::Isolation;
use kubematrix_core::suite::Choice;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use self::discoveries::Discoveries;
use self::events::Event;
use self::pool::{Demand, Done, Pool, Workload};
use self::steps::{Scope, Steps};
use crate::cluster::{Context, Lease, Providers};
use crate::release::Shelf;
use crate::resolve::Placement;
use crate::step::{Cell, Versions};
use crate::store::Tool;
use crate::tools::helm;

/// What an upgrade costs, in steps.
const HOP_COST: usize = 15;

#[derive(Default)]
pub struct Options {
    pub out: PathBuf,
    pub retries: u32,
    pub fail_fast: bool,
    pub keep: bool,
    /// A cell then simply passes or fails.
    pub ignore_known_failures: bool,
    /// Nobody will look into `out`.
    pub discards_artifacts: bool,
    /// The releases that the command has opened for its `check` steps.
    pub shelf: Option<Arc<Shelf>>,
}

/// A cell that can run.
pub struct Job {
    /// Its index in the plan.
    pub cell: usize,
    pub placement: Placement,
    /// Its result before it has run.
    pub blank: CellResult,
    /// The tests that its suites run.
    pub tests: Choice,
}

struct Scenarios<'a> {
    pool: &'a Pool,
    plan: &'a Plan,
    jobs: &'a [Job],
    options: &'a Options,
    interrupt: &'a CancellationToken,
    discoveries: Discoveries,
    ports: Ports,
    /// The result so far of each job that is being retried.
    retried: Mutex<HashMap<usize, CellResult>>,
    secrets: &'a Redactor,
}

/// Runs the jobs. `interrupt` ends the steps that are running; the pool's `stop` keeps more from starting.
/// `secrets` learns those that any of them meets.
pub async fn run(
    pool: &Pool,
    plan: &Plan,
    jobs: &[Job],
    options: &Options,
    interrupt: &CancellationToken,
    secrets: &Redactor,
) {
    let demand = |Job { cell, placement: Placement { spec, script, .. }, .. }: &Job| {
        let needs = &script.needs;
        // An upgrade would hit the neighbours too, and `checkApis` would see their requests.
        let goes_anywhere = needs.runs_suites || needs.checks_releases || needs.changes_nodes;
        let wants_it_all = !needs.hops.is_empty() || !needs.consulted.is_empty() || goes_anywhere;
        let isolation = match plan.cells[*cell].variant.isolation {
            Isolation::Namespace if wants_it_all => Isolation::Cluster,
            asked => asked,
        };
        Demand {
            spec: spec.clone(),
            isolation,
            consumes: !needs.hops.is_empty(),
            mostly_waits: needs.checks_releases,
            cost: needs.steps + HOP_COST * needs.hops.len(),
        }
    };
    let demands: Vec<Demand> = jobs.iter().map(demand).collect();
    let scenarios = Scenarios {
        pool,
        plan,
        jobs,
        options,
        interrupt,
        discoveries: Discoveries::default(),
        ports: Ports::default(),
        retried: Mutex::default(),
        secrets,
    };
    pool.run(&demands, &scenarios).await;
}

/// Downloads what a cell needs beyond its cluster, so that no step spends its time on that.
pub async fn fetch(context: &Context, providers: &Providers, placement: &Placement) -> Result<()> {
    for hop in placement.hops.values() {
        providers[&placement.spec.backend].fetch(*hop).await?;
    }
    if let Some(kubelet) = placement.spec.kubelet {
        context.kubelet(kubelet).await?;
    }
    for kubectl in &placement.script.needs.kubectls {
        context.kubectl(*kubectl).await?;
    }
    if placement.script.needs.own_control_plane {
        context.binaries(placement.spec.version).await?;
    }
    if placement.script.needs.checks_releases
        && placement.script.needs.helm
        && catalog::behaviour().helm_4_supports.contains(placement.spec.version)
    {
        // Without it the check says what it has left out.
        let _ = context.store.tool(Tool::Helm4).await;
    }
    if placement.script.needs.helm {
        helm::program(&context.store).await?;
    } else if placement.script.needs.may_use_helm {
        // The word may mean something else. If not, the command itself says what is wrong.
        let _ = helm::program(&context.store).await;
    }
    Ok(())
}

/// Runs matrix.toml's `setup` on a cluster.
pub async fn set_up(
    context: &Context,
    plan: &Plan,
    lease: &Lease,
    interrupt: &CancellationToken,
    secrets: &Redactor,
) -> Result<()> {
    let Some(setup) = &plan.setup else { return Ok(()) };
    let cell = Cell::new(context, lease, setup, "default", Versions::default())?;
    let script = setup.compile(cell.situation())?;
    let interrupt = interrupt.clone();
    let mut steps = Steps { cell, lease, variant: setup, results: Vec::new(), reporting: None, interrupt, idle: None };
    let _following = steps.cell.follow_secrets();
    let ended = steps.run(&script.steps, &Scope::default()).await;
    secrets.absorb(&steps.cell.secrets);
    let details = steps.results.last().map(|step| format!("{}\n{}", step.diff, step.output)).unwrap_or_default();
    ended.map_err(|stopped| {
        anyhow!(
            "`setup` failed: {}",
            steps.cell.secrets.redact(format!("{}\n{}", stopped.message(), details.trim()).trim())
        )
    })?;
    lease.settler.settle(&*lease.cluster).await.map(drop)
}

#[async_trait]
impl Workload for Scenarios<'_> {
    async fn setup(&self, lease: &Lease) -> Result<()> {
        set_up(&self.pool.context, self.plan, lease, self.interrupt, self.secrets).await
    }

    async fn run(&self, item: usize, lease: Result<&Lease, &str>) -> Done {
        let Job { cell, placement, blank, tests } = &self.jobs[item];
        let earlier = self.retried.lock().remove(&item);
        let mut result = CellResult { version: lease.ok().map(|lease| lease.access().version), ..blank.clone() };
        result.kubelet = lease.ok().and_then(Lease::other_kubelet);
        if earlier.is_none() {
            artifacts::discard(&result, &self.options.out);
        }
        self.pool.events.send(Event::CellStarted(*cell));
        let attempted = match lease {
            Ok(lease) => Box::pin(self.attempt(*cell, placement, lease, tests.clone(), &mut result))
                .await
                .map_err(|error| format!("{error:#}")),
            Err(why) => Err(why.into()),
        };
        if let Err(message) = attempted {
            (result.status, result.message) = (Status::Error, self.secrets.redact(&KNOWN.redact(&message)));
        }
        let spoilt = result.status == Status::Error && !result.is_inconclusive();
        if spoilt && !self.options.discards_artifacts && !self.interrupt.is_cancelled() {
            artifacts::keep_log(&mut result, &self.options.out);
        }
        let is_upgraded = lease.is_ok_and(|lease| lease.access().version != lease.spec.version);
        result.attempts = 1;
        if let Some(earlier) = earlier {
            result = earlier.retried_as(result);
        }
        // A known failure that passed must not get another chance to fail as declared.
        let declared = placement.script.known_failure.is_some() || result.defies_declaration;
        let went_wrong = result.exit(false) != Exit::Fine;
        let again = went_wrong
            && (spoilt || !declared)
            && lease.is_ok()
            && result.attempts <= self.options.retries
            && !self.pool.stop.is_cancelled();
        if again {
            self.retried.lock().insert(item, result.clone());
        } else if went_wrong && self.options.fail_fast {
            self.pool.stop.cancel();
        }
        self.pool.events.send(Event::CellFinished { cell: *cell, result: result.into(), last: !again });
        Done { again, spoilt: spoilt || is_upgraded }
    }
}

/// Lets cells that need the same port of this host take turns.
#[derive(Default)]
struct Ports(Mutex<HashMap<u16, Arc<tokio::sync::Mutex<()>>>>);

impl Ports {
    async fn reserve(&self, ports: &[u16]) -> Vec<OwnedMutexGuard<()>> {
        let mut held = Vec::new();
        // Always in the same order, so that two cells never wait for each other.
        for port in ports.iter().collect::<std::collections::BTreeSet<_>>() {
            let turn = self.0.lock().entry(*port).or_default().clone();
            held.push(turn.lock_owned().await);
        }
        held
    }
}
