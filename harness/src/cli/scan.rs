//! `scan`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use kubematrix_core::backend::Backend;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::results::{Exit, Reason};
use kubematrix_core::version::{Range, Wanted};

use super::select::Clusters;
use super::session::Session;
use super::{ConfigFlag, Ending, Error, say};
use crate::cluster::{Existing, Spec};
use crate::runner::discoveries::Discoveries;
use crate::runner::events::Events;
use crate::scan::{self, Format, Report, Scope};

#[derive(clap::Args)]
pub struct Args {
    /// The cluster to read
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The context in --kubeconfig [default: its current one]
    #[arg(long)]
    context: Option<String>,
    /// The version to upgrade to, such as 1.22
    #[arg(long, value_name = "VERSION")]
    target: Wanted,
    /// Look only in this namespace
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// Report this, but do not let it change the exit code
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Allowance>,
    /// Exit with 1 also for counted requests that may all be of writers that have moved on
    #[arg(long, conflicts_with = "allow")]
    strict: bool,
    /// What the target's API server is made of
    #[arg(long, default_value_t = Backend::SIMULATED)]
    backend: Backend,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Allowance {
    /// Something could not be read
    Incomplete,
    /// The server has counted reads, which it forgets only when it restarts
    Requests,
}

pub async fn run(args: Args, config: &ConfigFlag) -> Ending {
    let existing = Existing { kubeconfig: args.kubeconfig.clone(), context: args.context.clone() };
    let file = args.kubeconfig.display();
    existing.chosen().map_err(|error| InputError::new(format!("cannot use the kubeconfig {file}: {error:#}")))?;
    if !args.backend.abilities().disposable {
        return Err(InputError::new("--backend names what the target is booted on, which cannot be `existing`").into());
    }
    let config = config.load()?;
    config.versions(Some(&args.target.to_string().parse::<Range>().map_err(InputError::new)?))?;
    let mut session = Session::open(config, &Clusters::only(args.backend))?;
    let ending = match session.interrupt.clone().run_until_cancelled(look(&mut session, &existing, &args)).await {
        Some(report) => report.and_then(|report| show(&report, &args)).map_err(Error::from),
        None => Err(session.interrupted()),
    };
    session.close(ending).await
}

async fn look(session: &mut Session, existing: &Existing, args: &Args) -> Result<Report> {
    let (api, kubeconfig, _) = existing.connect().await?;
    let target = session.resolver.version(args.backend, args.target, Reason::Version).await;
    let target = target.map_err(|obstacle| anyhow!("{} is unavailable: {}", args.target, obstacle.message))?;
    let pool = session.pool(Events::channel().0, None, false);
    let serves = Discoveries::default().of(&pool, &Spec::plain(args.backend, target)).await?;
    let fallback = kubeconfig["contexts"][0]["context"]["namespace"].as_str().unwrap_or("default").into();
    let scope = args.namespace.clone().map_or(Scope::Everywhere { fallback }, Scope::Namespace);
    scan::scan(&api, &scope, args.target, &serves).await
}

fn show(report: &Report, args: &Args) -> Result<Exit> {
    say(&scan::render(report, args.format)?);
    let counts_requests = !args.allow.contains(&Allowance::Requests);
    let is_requested = report.requested.iter().any(|requested| requested.has_readers || args.strict);
    if !report.findings.is_empty() || (counts_requests && is_requested) {
        return Ok(Exit::Failed);
    }
    ensure!(report.objects > 0, "no object could be read, so the scan shows nothing");
    let is_whole = report.unseen.is_empty() || args.allow.contains(&Allowance::Incomplete);
    ensure!(is_whole, "the scan is incomplete; if what it could not see does not matter, pass --allow incomplete");
    Ok(Exit::Fine)
}
