//! The command line: a file per command, over the pieces that they share.

mod bisect;
mod check;
mod clean;
mod doctor;
mod execute;
mod fetch;
mod init;
mod lint;
mod list;
mod matrix;
mod output;
mod prepare;
mod progress;
mod project;
mod report;
mod repro;
mod run;
mod scan;
mod select;
mod session;
mod suite;
mod up;
mod watch;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::redact::KNOWN;
use kubematrix_core::results::Exit;
use kubematrix_core::scenario::schema;

use crate::host::watchdog;
use crate::tools::helm;

/// Tries your chart, manifests, tests or scenarios on a real cluster of each Kubernetes version.
#[derive(Parser)]
#[command(name = "kubematrix", version, after_help = EXIT_CODES, max_term_width = 120)]
struct Cli {
    /// The matrix.toml to use [default: the nearest one upwards]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print each program that is run, each wait and each choice of backend and source, with secrets masked
    #[arg(long, short, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "Exit codes: 0 fine, 1 your software failed, 2 bad input, 3 kubematrix could not do its job, 130 or 143 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Run every scenario on every version
    Matrix(matrix::Args),
    /// Run one scenario, showing its steps as they happen
    Run(run::Args),
    /// Run a test suite that you already have on every version
    Suite(suite::Args),
    /// Find two neighbouring releases between which a scenario's or a suite's result changes
    Bisect(bisect::Args),
    /// Boot one cluster, and open a shell that is aimed at it
    Up(up::Args),
    /// Merge runs or shards, and render their reports
    Report(report::Args),
    /// Find out on which versions a chart or manifests work, with no scenario written
    Check(check::Args),
    /// Find what in a live cluster was written with an API that a later version lacks
    Scan(scan::Args),
    /// Write a matrix.toml and an install scenario for existing manifests or a chart
    Init(init::Args),
    /// Show the cells that `matrix` would run
    List(list::Args),
    /// Check scenarios and matrix.toml without a cluster
    Lint(lint::Args),
    /// Say what each version would run on here, or why it cannot
    Doctor(doctor::Args),
    /// Download all that the matrix needs, so that it can run offline
    Fetch(fetch::Args),
    /// Remove what killed runs have left behind
    Clean,
    /// Print the JSON Schema of scenario.yaml or matrix.toml
    Schema {
        #[arg(default_value = "scenario")]
        of: Document,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(name = watchdog::SUBCOMMAND, hide = true)]
    Watchdog { workdir: PathBuf },
    #[command(name = crate::tools::LOCATE_HELM, hide = true)]
    LocateHelm,
    #[command(name = helm::MOVE_ADDRESSES, hide = true)]
    MoveAddresses { moves: Vec<String> },
}

#[derive(Clone, Copy, ValueEnum)]
enum Document {
    Scenario,
    Matrix,
}

/// Why a command ended early.
pub enum Error {
    Input(Vec<InputError>),
    Broken(anyhow::Error),
    /// With the exit code for the signal.
    Interrupted(u8),
}

pub type Ending = Result<Exit, Error>;

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::Input(vec![error])
    }
}

impl From<Vec<InputError>> for Error {
    fn from(errors: Vec<InputError>) -> Self {
        Self::Input(errors)
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast::<InputError>().map_or_else(Self::Broken, Self::from)
    }
}

impl Error {
    /// Prints the error and returns its exit code.
    fn report(self) -> u8 {
        match self {
            Self::Input(errors) => {
                errors.iter().for_each(|error| complain(&error.render(console::colors_enabled_stderr())));
                Exit::BadInput as u8
            }
            Self::Broken(error) => {
                complain(&KNOWN.redact(&format!("error: {error:#}")));
                Exit::Broken as u8
            }
            Self::Interrupted(code) => code,
        }
    }
}

/// Why a result did not reach standard output, if one did not.
static UNWRITTEN: OnceLock<std::io::Error> = OnceLock::new();

/// Prints a result. A failure is no reason to stop cleaning up, and a reader that has gone, as `head` does, is none.
pub fn say(text: &str) {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => _ = UNWRITTEN.set(error),
        _ => {}
    }
}

pub fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text.trim_end());
}

/// `--config`, which a command loads when and if it needs to.
pub struct ConfigFlag(Option<PathBuf>);

impl ConfigFlag {
    pub fn load(&self) -> Result<Config, InputError> {
        let here =
            std::env::current_dir().map_err(|error| InputError::new(format!("no working directory: {error}")))?;
        Config::load(self.0.as_deref(), &here)
    }
}

/// Reads the command line. From here on its secrets are known, and the results that it is to replace are marked.
fn begin() -> Result<Cli, Error> {
    let words: Vec<_> = std::env::args_os().collect();
    KNOWN.learn_words(&words.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>());
    for (name, value) in std::env::vars_os() {
        KNOWN.learn_named(&name.to_string_lossy(), &value.to_string_lossy());
    }
    match Cli::command().try_get_matches_from(&words) {
        Ok(matches) => {
            output::supersede(&matches)?;
            Ok(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()))
        }
        Err(refusal) if refusal.use_stderr() => {
            complain(&KNOWN.redact(&refusal.to_string()));
            output::supersede_by_words(&words)?;
            Err(Error::Input(Vec::new()))
        }
        Err(help) => help.exit(),
    }
}

/// The command line's definition, from which the manual's table of flags is made.
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let Cli { config, verbose, command } = match begin() {
        Ok(cli) => cli,
        Err(error) => return error.report().into(),
    };
    crate::host::log::start(verbose);
    if let Command::Watchdog { workdir } = &command {
        watchdog::watch(workdir, || drop(crate::cluster::engine::sweep(false)));
        return ExitCode::SUCCESS;
    }
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Error::Broken(error.into()));
    let ending = runtime.and_then(|runtime| {
        let ending = runtime.block_on(Box::pin(dispatch(command, &ConfigFlag(config))));
        // An interrupt must not wait for an archive that is being unpacked.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        ending
    });
    let ending = match (ending, UNWRITTEN.get()) {
        (Ok(_), Some(error)) => Err(Error::Broken(anyhow::anyhow!("cannot write to standard output: {error}"))),
        (ending, _) => ending,
    };
    ending.map_or_else(Error::report, |exit| exit as u8).into()
}

async fn dispatch(command: Command, config: &ConfigFlag) -> Ending {
    match command {
        Command::Matrix(args) => Box::pin(matrix::run(args, config)).await,
        Command::Run(args) => Box::pin(run::run(args, config)).await,
        Command::Suite(args) => Box::pin(suite::run(args, config)).await,
        Command::Bisect(args) => Box::pin(bisect::run(args, config)).await,
        Command::Up(args) => Box::pin(up::run(args, config)).await,
        Command::Report(args) => report::run(&args),
        Command::Check(args) => Box::pin(check::run(args, config)).await,
        Command::Scan(args) => Box::pin(scan::run(args, config)).await,
        Command::Init(args) => Box::pin(init::run(args, config)).await,
        Command::List(args) => list::run(&args, config),
        Command::Lint(args) => lint::run(&args, config),
        Command::Doctor(args) => Box::pin(doctor::run(args, config)).await,
        Command::Fetch(args) => Box::pin(fetch::run(args, config)).await,
        Command::Clean => Box::pin(clean::run()).await,
        Command::Schema { of } => {
            say(&format!("{:#}", if matches!(of, Document::Matrix) { Config::schema() } else { schema::scenario() }));
            Ok(Exit::Fine)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kubematrix", &mut script);
            say(&String::from_utf8_lossy(&script));
            Ok(Exit::Fine)
        }
        Command::LocateHelm => Box::pin(fetch::locate_helm()).await,
        Command::MoveAddresses { moves } => {
            helm::move_addresses(&moves)?;
            Ok(Exit::Fine)
        }
        Command::Watchdog { .. } => Ok(Exit::Fine),
    }
}

#[cfg(test)]
mod tests;
