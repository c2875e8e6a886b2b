//! `check`.

mod rows;

use std::path::PathBuf;
use std::str::FromStr;

use kubematrix_core::backend::Backend;
use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::release::render::{self, Entry, Format, Look};
use kubematrix_core::release::{FindingType, Location, Phase};
use kubematrix_core::report::text::some_of;
use kubematrix_core::results::Results;
use kubematrix_core::scenario::Overrides;
use kubematrix_core::scenario::verbs::Method;
use kubematrix_core::version::{Range, Version};

use self::rows::{Planner, Row};
use super::matrix::{self, RunFlags, Work};
use super::select::Clusters;
use super::session::Session;
use super::{ConfigFlag, Ending, Error, complain, say};

const DEFAULT_NAMESPACE: &str = "default";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    question: Question,
    /// Also write the reports of `matrix` into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// What the clusters are made of
    #[arg(long, default_value_t = Backend::SIMULATED)]
    backend: Backend,
    #[command(flatten)]
    run: RunFlags,
}

// What is asked, and of which versions.
#[derive(clap::Args, Clone, Default)]
pub struct Question {
    /// Files, folders, kustomizations, charts, - for standard input, or what is published at an https:// URL, an oci:// reference or REPO_URL#CHART@VERSION
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// Versions, such as 1.21, 1.17.5, 1.16..1.22 or a list of those; or `declared` for the chart's kubeVersion [default: those in matrix.toml]
    #[arg(long, value_name = "RANGE")]
    pub k8s: Option<Versions>,
    /// Install this previous release first, and so check the upgrade; it takes what PATH takes, or git:REF for PATH at that commit
    #[arg(long, value_name = "OLD")]
    pub from: Vec<PathBuf>,
    /// Install this first, such as the CRDs that the input depends on
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,
    /// How to install [default: helm for a chart, otherwise client]
    #[arg(long)]
    pub mode: Option<Method>,
    /// The namespace of objects that name none [default: default]
    #[arg(long, short, value_name = "NAME")]
    pub namespace: Option<String>,
    /// A file of values for the chart
    #[arg(long, short = 'f', value_name = "FILE")]
    pub values: Vec<PathBuf>,
    /// A value for the chart, as for `helm --set`
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Check the chart with each of its files that match, such as 'ci/*-values.yaml'
    #[arg(long, value_name = "GLOB")]
    pub each_values: Option<String>,
    /// Check each PATH, or each chart below it, as a release of its own
    #[arg(long)]
    pub each: bool,
    /// With --each: only the releases that differ from this commit
    #[arg(long, value_name = "REF", requires = "each")]
    pub changed_since: Option<String>,
    /// Look past the chart's kubeVersion, and say where it is too wide or too narrow
    #[arg(long)]
    pub ignore_kube_version: bool,
    /// Forgive this type of finding
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    pub allow: Vec<FindingType>,
    /// Go through only these phases after the install, which always runs [default: all]
    #[arg(long, value_name = "PHASE", value_delimiter = ',')]
    pub phases: Vec<Phase>,
    /// The minors that the phase cluster-upgrade may go to [default: those that are being checked]
    #[arg(long, value_name = "RANGE")]
    pub upgrade_to: Option<Range>,
}

#[derive(Clone)]
pub enum Versions {
    /// Those that the chart's `kubeVersion` allows.
    Declared,
    Range(Range),
}

impl FromStr for Versions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "declared" { Ok(Self::Declared) } else { text.parse().map(Self::Range) }
    }
}

/// What came of a question.
pub struct Answer {
    pub results: Results,
    pub entries: Vec<Entry>,
}

pub async fn run(args: Args, config: &ConfigFlag) -> Ending {
    refuse_borrowed_cluster(args.backend)?;
    if args.run.only_failed && args.out.is_none() {
        return Err(InputError::new("--only-failed needs --out, with the results of an earlier run").into());
    }
    let Question { paths, from, with, .. } = &args.question;
    let is_piped = paths.iter().chain(from).chain(with).any(|path| Location::parse(path).is_pipe());
    if args.run.only_failed && is_piped {
        let error = InputError::new("--only-failed cannot tell which earlier row a pipe stands for");
        return Err(error.help("save it to a file").into());
    }
    let mut session = Session::open(config.load()?, &Clusters::only(args.backend))?;
    let ending = check(&mut session, args).await;
    session.close(ending).await
}

pub(super) fn refuse_borrowed_cluster(backend: Backend) -> Result<(), InputError> {
    let error = InputError::new("check installs what it is given, so it needs clusters of its own");
    if backend.abilities().disposable { Ok(()) } else { Err(error.help("`scan` looks at an existing cluster")) }
}

async fn check(session: &mut Session, args: Args) -> Ending {
    let Answer { results, entries } = ask(session, &args.question, &args.run, args.out.clone()).await?;
    let look = Look { format: args.format, colour: console::colors_enabled(), started_at: results.started_at };
    say(&render::render(&entries, &look)?);
    if entries.is_empty() && args.run.shard.is_some() {
        session.note("note: this shard has no cells");
    }
    if let Some(out) = &args.out {
        session.note(&format!("{:>13} {}", "reports in", shown(out)));
    }
    if session.interrupt.is_cancelled() { Err(session.interrupted()) } else { Ok(results.exit()) }
}

/// Makes a scenario for each row of the question, and has the runner run them. What an interrupt cuts short stays
/// unchecked.
pub(super) async fn ask(
    session: &mut Session,
    question: &Question,
    flags: &RunFlags,
    out: Option<PathBuf>,
) -> Result<Answer, Error> {
    let context = session.context.clone();
    let planner = Planner::new(question, &context)?;
    let rows = session.unless_interrupted(planner.rows()).await??;
    note_skipped(&planner.shelf.take_skipped().await);

    let mut work = Work::new(planner.plan(&rows)?, Overrides::new());
    work.is_partial = question.k8s.is_some() || question.changed_since.is_some();
    work.shelf = Some(planner.shelf.clone());
    work.discards_artifacts = out.is_none();
    let out = match out {
        Some(out) => out,
        None => context.workdir.folder("reports")?.keep(),
    };
    work.narrow(flags, &out, &context.config)?;
    let results = matrix::carry_out(session, work, flags, out).await?;

    let mut entries = Entry::all(&results, question.each);
    if question.ignore_kube_version || matches!(question.k8s, Some(Versions::Declared)) {
        for row in &rows {
            mark_declared(row, &mut entries).await?;
        }
    }
    Ok(Answer { results, entries })
}

/// Says of each version that was checked whether the chart's `kubeVersion` allows it. Without one, it allows all.
async fn mark_declared(row: &Row, entries: &mut [Entry]) -> anyhow::Result<()> {
    let charts = &row.opened.release.charts;
    if charts.is_empty() {
        return Ok(());
    }
    let mut own: Vec<&mut Entry> = entries.iter_mut().filter(|entry| entry.release == row.release).collect();
    let mut allowed: Vec<Version> = own.iter().filter_map(|entry| entry.version).collect();
    for chart in charts.iter().filter(|chart| chart.kube_version.is_some()) {
        allowed = chart.declared_among(&allowed).await?;
    }
    for entry in &mut own {
        entry.declared = entry.version.map(|version| allowed.contains(&version));
    }
    Ok(())
}

pub(super) fn note_skipped(files: &[PathBuf]) {
    if !files.is_empty() {
        let files = some_of(files.iter().map(|path| shown(path)), 5, ", ");
        complain(&format!("note: skipped for having no Kubernetes object: {files}"));
    }
}
