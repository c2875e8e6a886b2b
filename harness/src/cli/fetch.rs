//! `fetch`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use kubematrix_core::backend::Backend;
use kubematrix_core::config::Config;
use kubematrix_core::discover;
use kubematrix_core::plan::Plan;
use kubematrix_core::results::{Exit, Shard, Status};
use kubematrix_core::version::{Version, Wanted};

use super::select::{Cells, Clusters};
use super::session::Session;
use super::{ConfigFlag, Ending, say};
use crate::cluster::Hybrid;
use crate::resolve::Resolver;
use crate::store::{Store, Tool};
use crate::{host, runner};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: Cells,
    /// Fetch only for this backend
    #[arg(long)]
    backend: Option<Backend>,
    /// Fetch only for part I of N, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Count a missing optional version as an error too
    #[arg(long)]
    strict: bool,
}

pub async fn run(args: Args, config: &ConfigFlag) -> Ending {
    let config: Config = config.load()?;
    let versions = config.versions(args.cells.k8s.as_ref())?;
    // With no scenarios, as for `check`, there are still the versions themselves.
    let mut plan = (!discover::all(&config)?.is_empty()).then(|| args.cells.plan(&config)).transpose()?;
    if let (Some(plan), Some(shard)) = (&mut plan, args.shard) {
        plan.keep_shard(shard);
    }
    let backend = args.backend.or(plan.is_none().then_some(Backend::SIMULATED));
    let mut session = Session::open(config, &backend.map(Clusters::only).unwrap_or_default())?;
    let interrupt = session.interrupt.clone();
    let ending = match interrupt
        .run_until_cancelled(fetch(&mut session, plan.as_ref(), &versions, backend, args.strict))
        .await
    {
        Some(fetched) => fetched.map_err(Into::into),
        None => Err(session.interrupted()),
    };
    session.close(ending).await
}

async fn fetch(
    session: &mut Session,
    plan: Option<&Plan>,
    versions: &[Wanted],
    backend: Option<Backend>,
    strict: bool,
) -> Result<Exit> {
    let hybrid = Hybrid::for_fetching(session.context.clone());
    if backend == Some(Backend::Hybrid) {
        let mut providers = session.resolver.providers().clone();
        providers.insert(Backend::Hybrid, Arc::new(hybrid.clone()));
        session.resolver = Resolver::new(&session.context, providers, backend);
    }
    let mut wanted: BTreeSet<(Version, Backend)> = BTreeSet::new();
    // Each with whether the run could do without it.
    let mut missing = BTreeSet::new();
    let mut placements = Vec::new();
    if let Some(plan) = plan {
        for (cell, assignment) in plan.cells.iter().zip(session.resolver.plan(plan).await) {
            match assignment.map_err(|obstacle| obstacle.result_of(cell)) {
                Ok(placement) => placements.push(placement),
                Err(result) if result.status == Status::Skipped => {}
                Err(result) => {
                    _ = missing.insert((cell.kubernetes, result.exit(strict) == Exit::Fine, result.message));
                }
            }
        }
    } else {
        let backend = backend.unwrap_or(Backend::SIMULATED);
        for &version in versions {
            match session.resolver.version(backend, version, kubematrix_core::results::Reason::Version).await {
                Ok(found) => _ = wanted.insert((found, backend)),
                Err(obstacle) => _ = missing.insert((version, obstacle.optional && !strict, obstacle.message)),
            }
        }
    }
    for placement in &placements {
        wanted.extend(placement.clusters().into_iter().map(|(backend, version)| (version, backend)));
    }
    let providers = session.resolver.providers();
    let downloads: Vec<_> = wanted.iter().map(|(version, backend)| providers[backend].fetch(*version)).collect();
    futures::stream::iter(downloads).buffer_unordered(host::cores().max(2)).try_collect::<()>().await?;
    for placement in &placements {
        runner::fetch(&session.context, providers, placement).await?;
    }
    for (version, backend) in wanted {
        let lack = if backend == Backend::Hybrid { hybrid.lack(version).await } else { None };
        match lack {
            Some(lack) => say(&format!("{version:8} has its programs, but cannot boot on {backend} yet: {lack}")),
            None => say(&format!("{version:8} ready for {backend}")),
        }
    }
    for (version, _, why) in &missing {
        say(&format!("{version:8} unavailable: {why}"));
    }
    Ok(if missing.iter().all(|(_, optional, _)| *optional) { Exit::Fine } else { Exit::Broken })
}

/// For the `helm` that commands find on PATH.
pub async fn locate_helm() -> Ending {
    let store = Store::from_env(indicatif::MultiProgress::with_draw_target(indicatif::ProgressDrawTarget::hidden()))?;
    let found = store.tool(Tool::Helm).await;
    let found =
        found.map_err(|miss| anyhow::Error::from(miss.explained(|why| format!("helm is not on PATH, and {why}"))))?;
    super::say(&found.to_string_lossy());
    Ok(Exit::Fine)
}
