//! `matrix`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::plan::Plan;
use kubematrix_core::report::text::count;
use kubematrix_core::report::{self, Circumstances};
use kubematrix_core::results::{Results, Shard};
use kubematrix_core::scenario::Overrides;

use super::execute::{Execution, begun};
use super::project::Snapshot;
use super::select::{Cells, Clusters};
use super::session::Session;
use super::{ConfigFlag, Ending, Error, complain};
use crate::release::Shelf;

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
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = "reports")]
    out: PathBuf,
    #[command(flatten)]
    run: RunFlags,
}

// What `check` shares with those.
#[derive(clap::Args, Clone, Default)]
pub struct RunFlags {
    /// How many clusters work at once [default: by cores and free memory]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Run only part I of N, counted from 1
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Do not allow a flaky cell, an unavailable version, or a preferred backend that cannot be used
    #[arg(long)]
    pub strict: bool,
    /// Run a cell that went wrong up to N more times, each time as a whole. If it then passes, it is flaky
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retries: u32,
    /// Start no more cells after one has gone wrong
    #[arg(long)]
    pub fail_fast: bool,
    /// Run only the cells that have no good result in --out, and merge into those results
    #[arg(long)]
    pub only_failed: bool,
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

/// What to run.
pub(super) struct Work {
    pub plan: Plan,
    /// Whether the flags choose less than the whole matrix.
    pub is_partial: bool,
    pub overrides: Overrides,
    pub tests: Vec<String>,
    /// For `check`, which prints the results itself and runs no `prepare`: the releases that it has opened.
    pub shelf: Option<Arc<Shelf>>,
    /// Nobody will look into the folder of the reports.
    pub discards_artifacts: bool,
    /// The results that `--only-failed` keeps.
    earlier: Option<Results>,
}

impl Work {
    pub fn new(plan: Plan, overrides: Overrides) -> Self {
        Self {
            plan,
            is_partial: false,
            overrides,
            tests: Vec::new(),
            shelf: None,
            discards_artifacts: false,
            earlier: None,
        }
    }

    /// Leaves the cells that `--shard` and `--only-failed` choose.
    pub fn narrow(&mut self, flags: &RunFlags, out: &Path, config: &Config) -> Result<(), InputError> {
        if let Some(shard) = flags.shard {
            self.plan.keep_shard(shard);
        }
        if !flags.only_failed {
            return Ok(());
        }
        let earlier = report::read(&out.join("results.json"))
            .map_err(|error| error.help("--only-failed needs the results of an earlier run"))?;
        let has_project_changed = match (&earlier.project, Snapshot::take(&config.root)) {
            (Some(state), Some(snapshot)) => !snapshot.is_of(state),
            _ => true,
        };
        let now = Circumstances { has_project_changed, is_whole_matrix: !self.is_partial };
        let resumed = report::resume(earlier, &begun(&self.plan, flags.shard, flags.strict), now)?;
        let kept = resumed.runs.iter().filter(|runs| !**runs).count();
        if kept > 0 {
            let limit = "a change to the environment, or to files outside the project, is not noticed";
            complain(&format!("note: the earlier result is kept for {}; {limit}", count(kept, "cell")));
        }
        let mut runs = resumed.runs.into_iter();
        self.plan.cells.retain(|_| runs.next() == Some(true));
        self.earlier = Some(resumed.kept);
        Ok(())
    }
}

pub(super) async fn execute(
    mut work: Work,
    args: Flags,
    config: Config,
    open: impl FnOnce(Config, &Clusters) -> Result<Session, Error>,
) -> Ending {
    work.narrow(&args.run, &args.out, &config)?;
    let mut session = open(config, &args.clusters)?;
    let ending = match carry_out(&mut session, work, &args.run, args.out).await {
        _ if session.interrupt.is_cancelled() => Err(session.interrupted()),
        results => results.map(|results| results.exit()).map_err(Into::into),
    };
    session.close(ending).await
}

/// Runs the cells and writes the reports. After an interrupt the results are those so far.
pub(super) async fn carry_out(
    session: &mut Session,
    work: Work,
    flags: &RunFlags,
    out: PathBuf,
) -> anyhow::Result<Results> {
    session.sweep().await;
    let is_check = work.shelf.is_some();
    let mut execution = Execution::new(session, out, work.overrides, flags.jobs.map(usize::from), false);
    execution.options.retries = flags.retries;
    execution.options.fail_fast = flags.fail_fast;
    execution.options.shelf = work.shelf;
    execution.options.discards_artifacts = work.discards_artifacts;
    execution.records_project = !work.discards_artifacts;
    execution.shard = flags.shard;
    execution.strict = flags.strict;
    execution.earlier = work.earlier;
    execution.tests = work.tests;
    execution.is_prepared = is_check;
    let results = match is_check {
        true => execution.run_quietly(session, &work.plan).await,
        false => execution.run(session, &work.plan).await,
    };
    execution.close(session).await;
    results
}
