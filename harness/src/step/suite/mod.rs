//! `suite`: someone else's command, and the tests that it runs.

mod files;
mod kept;
mod logs;
mod requests;
mod turn;
mod watch;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use kubematrix_core::results::{Apis, CellResult, Status};
use kubematrix_core::scenario::verbs::Suite;
use kubematrix_core::scenario::{CommandLine, Needs};
use kubematrix_core::suite::{Collector, Exited, Ledger, Tally, ToolCall, Unstarted, without_colours};
use tokio::time::Instant;

use self::files::{Folder, NamedReports};
use self::requests::Listener;
pub use self::requests::record_apis;
use self::turn::Turn;
use self::watch::Watch;
use super::{Call, Cell, Failure, Halt, Outcome, command, outcome_of};
use crate::cluster::audit::Cursor;
use crate::host::{self, Finished, Program};
use crate::tools::intercept::{Exchange, Note, OwnExchange, Settings};

/// Without `-test.v`, Go prints the same for tests that passed and for tests that were skipped.
const NO_TEST_SEEN: &str =
    "no test was seen: a Go test binary printed only PASS, as it does if all its tests are skipped; give it `-test.v`";

/// What a cell keeps of its `suite` steps.
#[derive(Default)]
pub struct Suites {
    pub ledger: Ledger,
    pub apis: Vec<Apis>,
    turn: Turn,
    out: PathBuf,
    /// For each step, a folder with copies of what it wrote.
    kept: Vec<PathBuf>,
    /// The clients that earlier suites have used.
    agents: HashSet<String>,
    /// Where the requests begin that are not in `apis` yet, unless that is where the cell began.
    unreported: Option<Cursor>,
}

impl Suites {
    /// Waits until the cell may run. `out` is the folder of the run's reports.
    pub async fn await_turn(&mut self, cell: &CellResult, needs: &Needs, out: &Path) {
        self.out = out.into();
        self.turn = Turn::take(cell, needs).await;
    }

    /// Completes a result that has its status, and lets the next cell have its turn.
    pub fn enter_into(self, result: &mut CellResult) {
        self.ledger.enter_into(result);
        result.apis = self.apis;
        self.turn.end(result.status == Status::Passed);
    }
}

/// The calls of the tools that we met, and how many tests each has had.
struct Met {
    calls: Vec<ToolCall>,
    tallies: Vec<Tally>,
    /// Tests ran in other ways too.
    has_others: bool,
}

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, suite: &Suite) -> Result<Outcome, Halt> {
    let scratch = tempfile::tempdir_in(cell.shell.dir())?;
    let dir = command::working_dir(cell, &suite.dir)?;
    let own_exchange = OwnExchange(Exchange::create(scratch.path(), settings(cell, call, suite)?)?);
    let exchange = &own_exchange.0;
    let variables = environment(cell, exchange, &*cell.value(&suite.env)?, &dir)?;
    let own_line = cell.value(&suite.suite)?;
    let line = command_line(exchange, &own_line)?;
    let (mut command, unrun) = command::of_line(cell, call, &line, &dir)?;
    command.envs(variables);
    exchange.set_aside_kuttls_file(&dir)?;
    let junit = Option::clone(&*cell.value(&suite.junit)?);
    let named = junit.map(|glob| NamedReports::before(glob, &dir, exchange)).transpose()?;
    let mut folder = Folder::before(cell, &dir, exchange)?;

    let listener = Listener::begin(cell)?;
    let started = Instant::now();
    let program = Program::start(&mut command, cell.shell.dir())?;
    let mut watch = Watch::new(cell, exchange);
    let finished = watch.during(program.finish(call.deadline)).await?;
    let seconds = started.elapsed().as_secs_f64();
    let mut faults = watch.end()?;
    cell.learn_secrets(call.namespace).await;

    let mut outcome = outcome_of("the suite", &finished, &finished.log);
    outcome.output = without_colours(&outcome.output).into();
    unrun.mark(cell, &finished, &mut outcome)?;
    faults.extend(outcome.unrun.take().map(|complaint| format!("part of the command did not run: {complaint}")));
    let calls = exchange.calls();
    folder.look(cell, &calls, named.as_ref(), &cell.value(&suite.collect)?)?;
    kept::take(cell, &folder)?;

    let secrets = cell.secrets.clone();
    let mut collector = Collector::new(&secrets);
    let tallies = ToolCall::read_all(&calls, &mut collector);
    let first_hand = collector.tally();
    let has_reports = folder.read_reports(named.as_ref(), &mut collector);
    let reported = collector.tally().since(first_hand);
    let printed = ToolCall::rest_of(&outcome.output, &calls, &tallies);
    let shows_a_tool = has_reports || !calls.is_empty() || printed.shows_a_tool();
    let has_only_its_status = !shows_a_tool || (printed.has_bare_pass() && collector.tally().all == 0);
    if printed.has_bare_pass() && !has_reports {
        cell.warn(NO_TEST_SEEN.into());
    }
    let before_printed = collector.tally();
    printed.add_to(&mut collector, reported);
    let unstarted = Unstarted::of(&outcome.output, collector.tally().ran > 0);
    faults.extend(unstarted.faults);
    for warning in unstarted.warnings {
        cell.warn(warning);
    }
    faults.extend(folder.logged_failure(&collector));
    if !cell.suites.ledger.is_filtered() {
        for warning in ToolCall::found_none(&calls, &tallies) {
            cell.warn(warning);
        }
    }
    let mut is_one_test = false;
    let is_known_to_report = cell.suites.turn.has_ever_reported(&own_line.argv(), collector.tally().ran > 0);
    if collector.tally().since(before_printed).all > 0 {
        cell.caveat("a tool was not met where it started, so its results were read from what it printed");
    } else if has_only_its_status && is_known_to_report && finished.succeeded() {
        // As when make finds the target up to date.
        faults.push("no test ran, though the same command has run tests before".into());
    } else if has_only_its_status {
        cell.caveat("the suite wrote no JUnit, so it is judged by its exit status alone");
        collector.add_command(call.name, whole_failure(&finished), seconds, outcome.output.clone());
        is_one_test = true;
    }

    let met = Met { calls, tallies, has_others: collector.tally().since(first_hand).ran > 0 };
    match lack_of_evidence(cell, exchange, listener, &met)? {
        // A suite may well have some tests that need no cluster.
        Some(why) if cell.suites.ledger.is_filtered() => cell.warn(why),
        Some(why) if collector.tally().ran > 0 => faults.push(why),
        _ => {}
    }
    record_apis(cell).await?;
    let mut report = collector.finish(&exchange.settings.wanted);
    report.faults.splice(0..0, faults);
    if is_one_test && !report.faults.is_empty() {
        // Its exit status was all that spoke for it.
        report.tests.retain(|test| test.status != Status::Passed);
    }
    let failure = match cell.suites.ledger.record(report, call.name, &exited(finished.status)) {
        Ok(summary) => return Ok(Outcome::said(format!("{}{summary}", outcome.output))),
        Err(failure) => Failure { output: outcome.output, ..failure },
    };
    Err(if finished.status.is_none() { call.timed_out(failure) } else { failure }.into())
}

fn settings(cell: &Cell<'_>, call: &Call<'_>, suite: &Suite) -> anyhow::Result<Settings> {
    Ok(Settings {
        kubeconfig: cell.shell.config(call.namespace),
        server: cell.server(),
        kubectl: cell.shell.kubectl_script()?,
        audit_log: cell.audit_log(),
        nodes: cell.lease.cluster.nodes().iter().map(|node| node.name().to_owned()).collect(),
        wanted: cell.suites.ledger.wanted(),
        seconds: call.limit.as_secs().max(1),
        envtest: suite.envtest,
    })
}

/// The step's `env`, and what leads the tools to us.
fn environment(
    cell: &Cell<'_>,
    exchange: &Exchange,
    env: &BTreeMap<String, String>,
    dir: &Path,
) -> anyhow::Result<BTreeMap<String, OsString>> {
    let mut variables = BTreeMap::from([("PATH".to_owned(), cell.shell.path()?)]);
    for (name, value) in env {
        variables.insert(name.clone(), value.into());
    }
    let ours = exchange.install(|name| variables.get(name).cloned().or_else(|| std::env::var_os(name)), dir)?;
    for (name, value) in ours {
        if name != "KUBECONFIG" || !env.contains_key(name) {
            variables.insert(name.into(), value);
        }
    }
    Ok(variables)
}

fn command_line(exchange: &Exchange, line: &CommandLine) -> anyhow::Result<CommandLine> {
    let mut words = line.plain_words();
    if let CommandLine::Argv(_) = line {
        // No shell is there to do it.
        for word in &mut words {
            *word = word.replace("$REPORT_DIR", &exchange.report_dir().to_string_lossy());
        }
    }
    let led = exchange.leading_to_us(words.clone())?;
    Ok(match line {
        CommandLine::Shell(_) if led == words => line.clone(),
        _ => CommandLine::Argv(led),
    })
}

/// Why nothing shows that the tests were about this version, if nothing does.
fn lack_of_evidence(
    cell: &mut Cell<'_>,
    exchange: &Exchange,
    listener: Listener,
    met: &Met,
) -> std::io::Result<Option<String>> {
    if exchange.notes().iter().any(|note| matches!(note, Note::ServerStarted { .. })) {
        cell.caveat("the suite ran on its own envtest control plane, which has no controllers and no node");
        return Ok(None);
    }
    if exchange.settings.envtest {
        return Ok(Some("the suite never started this version's API server, the one in KUBEBUILDER_ASSETS".into()));
    }
    listener.end(cell, met)
}

/// The message of a command that is one test, if it has failed.
fn whole_failure(finished: &Finished) -> Option<String> {
    let ending = finished.status.map_or("was still running".into(), host::describe_exit);
    (!finished.succeeded()).then(|| format!("{}\nit {ending}", finished.log.last_lines(20)).trim_start().into())
}

fn exited(status: Option<ExitStatus>) -> Exited {
    let Some(status) = status else { return Exited::Otherwise("was still running".into()) };
    let how = host::describe_exit(status);
    match status.code() {
        Some(0) => Exited::Fine,
        // `make` exits with 2, and some tools with the number of failures. From 126 on the codes are a shell's.
        Some(1..126) => Exited::Failing(how),
        _ => Exited::Otherwise(how),
    }
}
