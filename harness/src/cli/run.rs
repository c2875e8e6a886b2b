//! `run`.

use std::path::{Path, PathBuf};

use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::discover;
use kubematrix_core::plan::{Plan, Selection};
use kubematrix_core::report;
use kubematrix_core::version::{Range, Wanted};

use super::execute::Execution;
use super::progress::Detail;
use super::select::{Clusters, Variables};
use super::session::Session;
use super::watch::Watch;
use super::{ConfigFlag, Ending, Error};

#[derive(clap::Args)]
pub struct Args {
    /// A scenario's name, or the path of its folder or file
    scenario: String,
    /// The version, such as 1.21 or 1.17.5 [default with --kubeconfig: that cluster's]
    #[arg(long, value_name = "VERSION", required_unless_present = "kubeconfig")]
    k8s: Option<Range>,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    variables: Variables,
    /// Run only this test of the scenario's suites
    #[arg(long = "test", value_name = "NAME")]
    tests: Vec<String>,
    /// Leave the cluster and the scenario's objects up until Ctrl-C, and print the KUBECONFIG
    #[arg(long, conflicts_with = "watch")]
    keep: bool,
    /// Run again on the warm cluster whenever one of the scenario's files is saved
    #[arg(long)]
    watch: bool,
    /// With --watch, another file or folder to watch
    #[arg(long, value_name = "PATH", requires = "watch")]
    watch_path: Vec<PathBuf>,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = "reports")]
    out: PathBuf,
}

/// A scenario that is named by its path takes the matrix.toml above it.
pub(super) fn config_for(scenario: &str, flag: &ConfigFlag) -> Result<Config, InputError> {
    let file = discover::file_at(Path::new(scenario)).filter(|_| flag.0.is_none());
    match file.as_deref().and_then(Path::parent).map(|dir| Config::load(None, dir)).transpose()? {
        Some(config) if config.path.is_some() => Ok(config),
        Some(_) => Ok(Config::without_file(&std::env::current_dir().unwrap_or_default())),
        None => flag.load(),
    }
}

impl Args {
    fn plan(&self, config: &Config, versions: &[Wanted]) -> Result<Plan, Error> {
        let (scenarios, overrides) = (discover::one(config, &self.scenario)?, self.variables.overrides());
        let plan = Plan::new(config, &Selection { scenarios: &scenarios, tags: &[], versions, overrides: &overrides })?;
        if self.keep && plan.cells.len() > 1 {
            let error = InputError::new(format!("--keep needs one cell, and this is {}", plan.cells.len()));
            return Err(error.help("name one version, and one value of each axis with --var").into());
        }
        Ok(plan)
    }
}

pub async fn run(args: Args, flag: &ConfigFlag) -> Ending {
    let config = config_for(&args.scenario, flag)?;
    if let Some(missing) = args.watch_path.iter().find(|path| !path.exists()) {
        return Err(InputError::new(format!("--watch-path {} does not exist", missing.display())).into());
    }
    let named = args.k8s.as_ref().map(|range| config.versions(Some(range))).transpose()?;
    args.plan(&config, named.as_deref().unwrap_or_default())?;
    let mut session = Session::open(config, &args.clusters)?;
    session.sweep().await;
    let mut execution = Execution::new(&session, args.out.clone(), args.variables.overrides(), Some(1), args.watch);
    execution.options.keep = args.keep;
    execution.detail = if args.keep { Detail::Failures } else { Detail::Steps };
    execution.filtered = true;
    execution.records_project = !args.watch;
    execution.tests.clone_from(&args.tests);
    let ending = repeat(&args, named, &mut session, &mut execution).await;
    execution.close(&session).await;
    session.close(ending).await
}

async fn repeat(args: &Args, named: Option<Vec<Wanted>>, session: &mut Session, execution: &mut Execution) -> Ending {
    let versions = match named {
        Some(named) => named,
        None => session.existing_version().await?,
    };
    let mut watched = args.watch_path.clone();
    loop {
        let plan = args.plan(&session.context.config, &versions);
        if let Some(cell) = plan.as_ref().ok().and_then(|plan| plan.cells.first()) {
            watched = [cell.variant.scenario.files.in_use(), args.watch_path.clone()].concat();
        }
        let watch = args.watch.then(|| Watch::start(&watched, &args.out)).transpose()?;
        match plan {
            Ok(plan) => {
                let results = execution.run(session, &plan).await?;
                // With --keep, Ctrl-C is the way to end, so the verdict stands.
                let judged = args.keep && results.cells.iter().all(|cell| cell.status.ran());
                if session.interrupt.is_cancelled() && !judged {
                    return Err(session.interrupted());
                } else if !args.watch {
                    return Ok(results.exit());
                }
            }
            Err(error) if args.watch => {
                error.report();
                report::supersede(&args.out)?;
            }
            Err(error) => return Err(error),
        }
        session.note("waiting for a change; Ctrl-C ends");
        if let Some(watch) = watch {
            session.unless_interrupted(watch.changed()).await?;
        }
    }
}
