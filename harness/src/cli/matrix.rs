//! `matrix`.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::execute::Execution;
use super::select::{Cells, Clusters};
use super::session::Session;
use super::{ConfigFlag, Ending};
use crate::diagnostic::InputError;
use crate::plan::Plan;
use crate::report;
use crate::results::{CellResult, Exit, Results, Shard};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: Cells,
    #[command(flatten)]
    clusters: Clusters,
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
    let config = config.load()?;
    let mut plan = args.cells.plan(&config)?;
    args.shard.inspect(|shard| plan.keep_shard(*shard));
    let earlier = args.only_failed.then(|| keep_failed(&mut plan, &args, &args.out)).transpose()?;
    let mut session = Session::open(config, &args.clusters)?;
    session.sweep().await;
    let mut execution =
        Execution::new(&session, args.out, args.cells.variables.overrides(), args.jobs.map(usize::from), false);
    (execution.options.retries, execution.options.fail_fast) = (args.retries, args.fail_fast);
    (execution.shard, execution.strict, execution.earlier) = (args.shard, args.strict, earlier);
    let ending = match execution.run(&mut session, &plan).await {
        _ if session.interrupt.is_cancelled() => Err(session.interrupted()),
        results => results.map(|results| results.exit()).map_err(Into::into),
    };
    execution.close(&session).await;
    session.close(ending).await
}

/// Leaves in the plan the cells that have no good result yet, and returns the results that stand.
fn keep_failed(plan: &mut Plan, args: &Args, out: &Path) -> Result<Results, InputError> {
    let mut earlier = report::read(&out.join("results.json"))
        .map_err(|error| error.help("--only-failed needs the results of an earlier run"))?;
    if earlier.plan_id.split('-').nth(1) != plan.id.split('-').nth(1) {
        return Err(InputError::new("--only-failed needs the same --var values as the earlier run"));
    }
    let key = |cell: &CellResult| (cell.title(), cell.kubernetes);
    if !args.cells.is_partial() && args.shard == earlier.shard {
        // What has left the matrix since then leaves the results too.
        let planned: HashSet<_> = plan.cells.iter().map(|cell| key(&cell.unrun())).collect();
        earlier.cells.retain(|cell| planned.contains(&key(cell)));
        earlier.plan_id.clone_from(&plan.id);
        // The cells of a missing shard have no result, so they run now.
        earlier.missing_shards.clear();
    } else if args.shard != earlier.shard {
        return Err(InputError::new("--only-failed needs the same --shard as the earlier run"));
    }
    let good: HashSet<_> = earlier.cells.iter().filter(|cell| cell.exit(args.strict) == Exit::Fine).map(key).collect();
    plan.cells.retain(|cell| !good.contains(&key(&cell.unrun())));
    Ok(earlier)
}
