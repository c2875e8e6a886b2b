//! `bisect`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::anyhow;
use kubematrix_core::bisect::{Next, Search};
use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::discover;
use kubematrix_core::plan::{GeneratedRow, Plan, Selection};
use kubematrix_core::report::{self, text};
use kubematrix_core::results::{CellResult, Exit, Status};
use kubematrix_core::version::{Range, Version, Wanted};
use serde_json::json;

use super::execute::Execution;
use super::prepare::prepare;
use super::select::{Clusters, Variables};
use super::session::Session;
use super::suite::Tool;
use super::{ConfigFlag, Ending, Error, run, say};

#[derive(clap::Args)]
pub struct Args {
    /// A scenario's name, or the path of its folder or file
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    scenario: Option<String>,
    /// The releases to search, such as 1.15..1.34, or 1.18 for its patches
    #[arg(long, value_name = "RANGE")]
    k8s: Range,
    /// Follow only this test
    #[arg(long, value_name = "NAME")]
    test: Option<String>,
    #[command(flatten)]
    tool: Tool,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    variables: Variables,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The folder for the reports, which has one for each release that ran
    #[arg(long, value_name = "DIR", default_value = "reports/bisect")]
    out: PathBuf,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

struct Bisection<'a> {
    args: &'a Args,
    /// The row of a command.
    suite: Option<GeneratedRow>,
    session: &'a mut Session,
    execution: &'a mut Execution,
    tried: BTreeMap<Wanted, CellResult>,
    /// Those of them that have given the same result twice.
    confirmed: BTreeSet<Wanted>,
    /// The releases that gave no result, each with the reason.
    untried: BTreeMap<Wanted, String>,
}

impl Args {
    fn plan(&self, config: &Config, suite: Option<&GeneratedRow>, release: Wanted) -> Result<Plan, Error> {
        let (versions, overrides) = (&[release], &self.variables.overrides());
        let plan = match suite {
            Some(row) => {
                Plan::generated(config, &[GeneratedRow { versions: vec![release], ..row.clone() }], overrides)?
            }
            None => {
                let scenarios = &discover::one(config, self.scenario.as_deref().unwrap_or_default())?;
                Plan::new(config, &Selection { scenarios, tags: &[], versions, overrides })?
            }
        };
        if plan.cells.len() > 1 {
            let error = InputError::new(format!("`bisect` follows one row, and this is {}", plan.cells.len()));
            return Err(error.help("name one value of each axis with --var").into());
        }
        Ok(plan)
    }
}

pub async fn run(args: Args, flag: &ConfigFlag) -> Ending {
    // The releases that an earlier search tried need not be those that this one tries.
    for entry in args.out.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().parse::<Version>().is_ok() {
            report::supersede(&entry.path())?;
        }
    }
    let config = args.scenario.as_ref().map_or_else(|| flag.load(), |scenario| run::config_for(scenario, flag))?;
    run_in(args, config, Session::open).await
}

pub(super) async fn run_in(
    mut args: Args,
    config: Config,
    open: impl FnOnce(Config, &Clusters) -> Result<Session, Error>,
) -> Ending {
    if args.clusters.is_existing() {
        return Err(InputError::new("`bisect` makes its own clusters and takes no --kubeconfig").into());
    }
    let asked = config.versions(Some(&args.k8s))?;
    let suite = match args.scenario {
        Some(_) => None,
        None => Some(args.tool.row(&config, &mut args.clusters, Vec::new())?),
    };
    let plan = args.plan(&config, suite.as_ref(), asked[0])?;
    let mut session = open(config, &args.clusters)?;
    plan.warnings.iter().for_each(|it| session.note(&it.render_warning(console::colors_enabled_stderr())));
    session.sweep().await;
    let mut execution = Execution::new(&session, args.out.clone(), args.variables.overrides(), Some(1), false);
    execution.options.ignore_known_failures = true;
    execution.filtered = true;
    execution.is_prepared = true;
    execution.records_project = false;
    execution.tests.extend(args.test.clone());
    let mut bisection = Bisection {
        args: &args,
        suite,
        session: &mut session,
        execution: &mut execution,
        tried: BTreeMap::new(),
        confirmed: BTreeSet::new(),
        untried: BTreeMap::new(),
    };
    let ending = bisection.run(asked, &plan.cells[0].variant.scenario.name).await;
    execution.close(&session).await;
    session.close(ending).await
}

impl Bisection<'_> {
    async fn run(&mut self, asked: Vec<Wanted>, scenario: &str) -> Ending {
        let mut releases = self.obtainable(asked.iter().copied().chain(self.args.k8s.first_patches())).await?;
        if let Some(&newest) = releases.last().filter(|_| asked.iter().all(|it| it.minor == asked[0].minor)) {
            releases.extend(self.earlier_patches(newest, None).await?);
        }
        self.session.unless_interrupted(prepare(self.session, &[scenario])).await??;
        let mut found = self.search(&releases).await?;
        while let Next::Changes { before, after } = found {
            if self.confirm(before).await? && self.confirm(after).await? {
                break;
            }
            found = self.search(&releases).await?;
        }
        let (before, after, exit) = match found {
            Next::Changes { before, after } => (before, after, Exit::Fine),
            Next::Agrees { oldest, newest } => (oldest, newest, Exit::Failed),
            Next::Try(_) | Next::TooFew => {
                return Err(anyhow!("fewer than two releases gave a result\n{}", self.untried_lines()).into());
            }
        };
        match self.args.format {
            Format::Text => say(&self.words(before, after)),
            Format::Json => {
                let side = |release: Wanted| json!({"version": release, "status": self.tried[&release].status});
                let untried: Vec<&Wanted> = self.untried.keys().collect();
                let all = json!({"formatVersion": 1, "before": side(before), "after": side(after), "untried": untried});
                say(&format!("{all:#}"));
            }
        }
        Ok(exit)
    }

    fn plan(&self, release: Wanted) -> Result<Plan, Error> {
        let plan = self.args.plan(&self.session.context.config, self.suite.as_ref(), release)?;
        Ok(Plan { warnings: Vec::new(), ..plan })
    }

    /// The exact releases that these would run on. Nothing boots.
    async fn obtainable(&mut self, releases: impl Iterator<Item = Wanted>) -> Result<BTreeSet<Wanted>, Error> {
        let (interrupt, mut found) = (self.session.interrupt.clone(), BTreeSet::new());
        for release in releases {
            let plan = self.plan(release)?;
            let assignments = interrupt.run_until_cancelled(self.session.resolver.plan(&plan)).await;
            match assignments.ok_or_else(|| self.session.interrupted())?.remove(0) {
                Ok(placement) => _ = found.insert(placement.spec.version.into()),
                Err(obstacle) => _ = self.untried.insert(release, obstacle.message),
            }
        }
        Ok(found)
    }

    /// The patches of a release's minor that lie in the range, before it and after `after`.
    async fn earlier_patches(&mut self, of: Wanted, after: Option<Wanted>) -> Result<BTreeSet<Wanted>, Error> {
        let patches = (0..of.patch.unwrap_or(0)).map(|patch| Wanted::from(Version { minor: of.minor, patch }));
        let is_open = |it: &Wanted| self.args.k8s.overlaps(*it) && Some(*it) > after && !self.untried.contains_key(it);
        self.obtainable(patches.filter(is_open).collect::<Vec<_>>().into_iter()).await
    }

    async fn search(&mut self, releases: &BTreeSet<Wanted>) -> Result<Next, Error> {
        let found = self.halve(releases.clone(), false).await?;
        let Next::Changes { before, after } = found else { return Ok(found) };
        // A minor means its newest patch.
        let mut patches = self.earlier_patches(after, Some(before)).await?;
        patches.extend([before, after]);
        self.halve(patches, before.minor < after.minor).await
    }

    async fn halve(&mut self, releases: BTreeSet<Wanted>, oldest_first: bool) -> Result<Next, Error> {
        let mut search = Search::new(releases);
        while let Next::Try(release) = search.next(oldest_first) {
            if !self.tried.contains_key(&release) && !self.untried.contains_key(&release) {
                self.try_on(release).await?;
            }
            search.record(release, self.tried.get(&release).map(passes));
        }
        Ok(search.next(oldest_first))
    }

    /// Runs a release once more. One that does not give the same result again leaves the search.
    async fn confirm(&mut self, release: Wanted) -> Result<bool, Error> {
        if self.confirmed.contains(&release) {
            return Ok(true);
        }
        let first = self.tried.remove(&release);
        self.try_on(release).await?;
        let Some((first, second)) = first.as_ref().zip(self.tried.get(&release)) else { return Ok(false) };
        if passes(first) == passes(second) {
            self.confirmed.insert(release);
            return Ok(true);
        }
        self.tried.remove(&release);
        self.untried.insert(release, "it passed once and failed once, so the version does not decide".into());
        Ok(false)
    }

    async fn try_on(&mut self, release: Wanted) -> Result<(), Error> {
        let plan = self.plan(release)?;
        self.execution.options.out = self.args.out.join(release.to_string());
        let cell = self.execution.run_quietly(self.session, &plan).await?.cells.remove(0);
        if self.session.interrupt.is_cancelled() {
            return Err(self.session.interrupted());
        }
        let has_failed_step = cell.steps.iter().any(|step| step.status == Status::Failed);
        let lacks_its_test = self.args.test.is_some() && cell.status == Status::Failed && !has_failed_step;
        if cell.status.ran() && !lacks_its_test {
            self.tried.insert(release, cell);
        } else {
            self.untried.insert(release, cell.message);
        }
        Ok(())
    }

    fn words(&self, before: Wanted, after: Wanted) -> String {
        let (older, newer) = (&self.tried[&before], &self.tried[&after]);
        let mut lines = vec![match (older.status == Status::Failed, newer.status == Status::Failed) {
            (false, false) | (true, true) => format!("The ends agree: it {} on {before} and on {after}.", word(older)),
            _ => format!("It {} on {before}, and {} on {after}.", word(older), word(newer)),
        }];
        if let Some(cell) = [newer, older].into_iter().find(|cell| cell.status == Status::Failed) {
            let reason = cell.tests.iter().find(|test| test.status == Status::Failed).map_or("", |test| &test.message);
            lines.extend(
                text::clean(&cell.message).lines().chain(text::clean(reason).lines()).map(|it| format!("  {it}")),
            );
            lines.push(format!("  reports: {}", shown(&self.args.out.join(cell.kubernetes.to_string()))));
            lines.push(format!("  reproduce: {}", text::clean(&cell.repro)));
        }
        if let Some((one, other)) = older.backend.as_ref().zip(newer.backend.as_ref()).filter(|(a, b)| a != b) {
            lines.push(format!("{before} ran on {one} and {after} on {other}; rule that out with --backend."));
        }
        lines.push(self.untried_lines());
        lines.join("\n")
    }

    fn untried_lines(&self) -> String {
        let line = |(release, why): (&Wanted, &String)| format!("Not tried: {release}: {}\n", text::one_line(why));
        self.untried.iter().map(line).collect()
    }
}

fn passes(cell: &CellResult) -> bool {
    cell.status != Status::Failed
}

fn word(cell: &CellResult) -> &'static str {
    if passes(cell) { "passes" } else { "fails" }
}
