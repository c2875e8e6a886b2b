//! `doctor`.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use kubematrix_core::backend::Backend;
use kubematrix_core::catalog;
use kubematrix_core::results::Exit;
use kubematrix_core::version::{OLDEST_MINOR, Range, Version, Wanted};

use super::select::Clusters;
use super::session::Session;
use super::{ConfigFlag, Ending, say};
use crate::cluster::{self, Offer};

#[derive(clap::Args)]
pub struct Args {
    /// Versions, such as 1.21 or 1.16..1.22 [default: those in matrix.toml, or else all]
    #[arg(long, value_name = "RANGE")]
    k8s: Option<Range>,
    #[command(flatten)]
    clusters: Clusters,
}

/// For each thing that there is to say, the versions of which it is true.
type Findings = IndexMap<String, Vec<Wanted>>;

pub async fn run(args: Args, config: &ConfigFlag) -> Ending {
    let config = config.load()?;
    let versions = match (&args.k8s, &config.path) {
        (None, None) => (OLDEST_MINOR..=catalog::newest_minor()).map(Wanted::minor).collect(),
        _ => config.versions(args.k8s.as_ref())?,
    };
    let (chosen, _) = args.clusters.choice()?;
    let mut session = Session::open(config, &args.clusters)?;
    let interrupt = session.interrupt.clone();
    let examined = interrupt.run_until_cancelled(examine(&mut session, &versions, chosen)).await;
    let ending = examined.ok_or_else(|| session.interrupted());
    session.close(ending).await
}

async fn examine(session: &mut Session, versions: &[Wanted], chosen: Option<Backend>) -> Exit {
    let examined = match chosen {
        Some(chosen) => vec![chosen],
        None => vec![Backend::Kind, Backend::Hybrid, Backend::Process, Backend::Testcontainers],
    };
    let mut ready = HashMap::new();
    for backend in examined {
        let mut findings = Findings::new();
        for &wanted in versions {
            let finding = match ask(session, backend, wanted).await {
                Ok((version, what)) => {
                    ready.insert((backend, wanted), version);
                    format!("{version}: {what}")
                }
                Err(why) => why,
            };
            findings.entry(finding).or_default().push(wanted);
        }
        print(backend.name(), &findings);
    }

    let config = &session.context.config;
    let mut verdicts = Findings::new();
    let mut clusters = BTreeSet::new();
    let mut exit = Exit::Fine;
    for &wanted in versions {
        let mut usable = chosen.map_or_else(|| config.backends(wanted).to_vec(), |chosen| vec![chosen]);
        usable.retain(|backend| ready.contains_key(&(*backend, wanted)));
        let is_default = chosen.is_none() && config.named_backends(wanted).is_none();
        let (verdict, used) = match usable[..] {
            [simulated @ Backend::SIMULATED, Backend::Hybrid] if is_default => {
                (format!("{simulated}, and hybrid for the cells that it would skip"), &usable[..])
            }
            [backend, ..] => (backend.name().into(), &usable[..1]),
            [] if config.is_optional(wanted) => ("nothing, but it is optional".into(), &usable[..]),
            [] => {
                exit = Exit::Broken;
                ("nothing".into(), &usable[..])
            }
        };
        for &backend in used {
            clusters.insert((backend, ready[&(backend, wanted)]));
        }
        verdicts.entry(verdict).or_default().push(wanted);
    }

    let footprint = cluster::footprint(session.resolver.providers(), clusters).await;
    say(&format!("a run would {footprint}"));
    if let Some(shortage) = footprint.shortage() {
        say(&format!("  it does not fit: {shortage}"));
        exit = Exit::Broken;
    }
    print("a run would use", &verdicts);
    exit
}

/// The patch that the backend has of a version and what it is made from, or why it has none.
async fn ask(session: &mut Session, backend: Backend, wanted: Wanted) -> Result<(Version, String), String> {
    match session.resolver.offer(backend, wanted).await.map_err(|error| format!("error: {error}"))? {
        Offer::Ready(version) => {
            let described = session.resolver.providers()[&backend].describe(version).await;
            described.map(|what| (version, what)).map_err(|error| format!("error: {error:#}"))
        }
        Offer::PassedOver(why) => Err(format!("cannot be used: {why}")),
        Offer::Unavailable(why) => Err(format!("unavailable: {why}")),
    }
}

fn print(heading: &str, findings: &Findings) {
    say(heading);
    for (finding, versions) in findings {
        let runs = versions.chunk_by(|a, b| a.patch.is_none() && *b == Wanted::minor(a.minor + 1));
        let ranges = runs.map(|run| match run {
            [first, .., last] => format!("{first}..{last}"),
            _ => run[0].to_string(),
        });
        say(&format!("  {:12} {finding}", ranges.collect::<Vec<_>>().join(", ")));
    }
}
