//! `matrix`.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::plan::Plan;
use kubematrix_core::report;
use kubematrix_core::results::{CellResult, Exit, Results, Shard};
use kubematrix_core::scenario::Overrides;

use super::execute::Execution;
use super::select::{Cells, Clusters};
use super::session::Session;
use super::{ConfigFlag, Ending, Error};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: Cells,
    #[command(flatten)]
    flags: Flags,
}

// What `matrix` and `suite` share.
#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    pub clusters: Clusters,
    /// How many clusters work at once [default: by cores and free memory]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = "reports")]
    out: PathBuf,
    /// Run only part I of N, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Allow no unavailable version, flaky cell or passed-over backend
    #[arg(long)]
    strict: bool,
    /// Run a cell that went wrong up to N more times; if it then passes, it is flaky
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Start no more cells after one has gone wrong
    #[arg(long)]
    fail_fast: bool,
    /// Run only what went wrong in the results in --out, and merge into them
    #[arg(long)]
    only_failed: bool,
}

pub async fn run(args: Args, config: &ConfigFlag) -> Ending {
    run_in(args, config.load()?, Session::open).await
}

/// The session is opened only once the input has been found sound.
pub(super) async fn run_in(
    args: Args,
    config: Config,
    open: impl FnOnce(Config, &Clusters) -> Result<Session, Error>,
) -> Ending {
    let plan = args.cells.plan(&config)?;
    let overrides = args.cells.variables.overrides();
    let mut work = Work::new(plan, overrides);
    work.is_partial = args.cells.is_partial();
    execute(work, args.flags, config, open).await
}

/// What to run. The last three are those of an [`Execution`].
pub(super) struct Work {
    pub plan: Plan,
    /// Whether the flags choose less than the whole matrix.
    pub is_partial: bool,
    pub overrides: Overrides,
    pub tests: Vec<String>,
    pub suite_words: Option<Vec<String>>,
}

impl Work {
    pub fn new(plan: Plan, overrides: Overrides) -> Self {
        Self { plan, is_partial: false, overrides, tests: Vec::new(), suite_words: None }
    }
}

pub(super) async fn execute(
    work: Work,
    args: Flags,
    config: Config,
    open: impl FnOnce(Config, &Clusters) -> Result<Session, Error>,
) -> Ending {
    let mut plan = work.plan;
    if let Some(shard) = args.shard {
        plan.keep_shard(shard);
    }
    let earlier = args.only_failed.then(|| keep_failed(&mut plan, &args, work.is_partial)).transpose()?;
    let mut session = open(config, &args.clusters)?;
    session.sweep().await;
    let mut execution = Execution::new(&session, args.out, work.overrides, args.jobs.map(usize::from), false);
    execution.options.retries = args.retries;
    execution.options.fail_fast = args.fail_fast;
    execution.shard = args.shard;
    execution.strict = args.strict;
    execution.earlier = earlier;
    execution.tests = work.tests;
    execution.suite_words = work.suite_words;
    let ending = match execution.run(&mut session, &plan).await {
        _ if session.interrupt.is_cancelled() => Err(session.interrupted()),
        results => results.map(|results| results.exit()).map_err(Into::into),
    };
    execution.close(&session).await;
    session.close(ending).await
}

/// Leaves in the plan the cells that have no good result yet, and returns the results that stand.
fn keep_failed(plan: &mut Plan, args: &Flags, is_partial: bool) -> Result<Results, InputError> {
    let mut earlier = report::read(&args.out.join("results.json"))
        .map_err(|error| error.help("--only-failed needs the results of an earlier run"))?;
    if earlier.plan_id.split('-').nth(1) != plan.id.split('-').nth(1) {
        return Err(InputError::new("--only-failed needs the same --var values as the earlier run"));
    }
    if !is_partial && args.shard == earlier.shard {
        // What has left the matrix since then leaves the results too.
        let planned: HashSet<_> = plan.cells.iter().map(|cell| cell.unrun().key()).collect();
        earlier.cells.retain(|cell| planned.contains(&cell.key()));
        earlier.plan_id.clone_from(&plan.id);
        // The cells of a missing shard have no result, so they run now.
        earlier.missing_shards.clear();
    } else if args.shard != earlier.shard {
        return Err(InputError::new("--only-failed needs the same --shard as the earlier run"));
    }
    let good = earlier.cells.iter().filter(|cell| cell.exit(args.strict) == Exit::Fine);
    let good: HashMap<_, _> = good.map(|cell| (cell.key(), cell.content_id.clone())).collect();
    // A pass of a scenario that has been edited since says nothing of it as it is now.
    let stands = |now: CellResult| good.get(&now.key()).is_some_and(|then| then.is_none() || *then == now.content_id);
    plan.cells.retain(|cell| !stands(cell.unrun()));
    Ok(earlier)
}
