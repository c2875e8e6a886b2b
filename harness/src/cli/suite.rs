//! `suite`.

use std::sync::Arc;

use kubematrix_core::backend::Backend;
use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::plan::Plan;
use kubematrix_core::results::Exit;
use kubematrix_core::scenario::{SUITE_NAME, Scenario, Seconds};
use kubematrix_core::version::Range;
use serde_json::json;

use super::matrix::{self, Flags, Work};
use super::select::{Clusters, Variables};
use super::session::Session;
use super::{ConfigFlag, Ending, Error};

const DEFAULT_TIMEOUT: &str = "1h";

#[derive(clap::Args)]
#[command(mut_arg("command", |arg| arg.required(true)))]
pub struct Args {
    /// Versions, such as 1.21, 1.17.5, 1.16..1.22 or a list of those [default: those in matrix.toml]
    #[arg(long, value_name = "RANGE")]
    k8s: Option<Range>,
    /// Run only this test
    #[arg(long = "test", value_name = "NAME", conflicts_with = "only_failed")]
    tests: Vec<String>,
    #[command(flatten)]
    tool: Tool,
    #[command(flatten)]
    variables: Variables,
    #[command(flatten)]
    flags: Flags,
}

// A `suite` step, as flags.
#[derive(clap::Args)]
pub struct Tool {
    /// Where a tool that is not known writes JUnit [default: $REPORT_DIR/*.xml]
    #[arg(long, value_name = "GLOB", requires = "command")]
    junit: Option<String>,
    /// The suite boots its own control plane, from the programs in KUBEBUILDER_ASSETS
    #[arg(long, requires = "command", conflicts_with = "kubeconfig")]
    envtest: bool,
    /// How long the suite may take on one version [default: 1h]
    #[arg(long, value_name = "DURATION", requires = "command", value_parser = duration)]
    timeout: Option<String>,
    /// The test tool and its arguments, such as `go test ./...`
    #[arg(last = true)]
    pub command: Vec<String>,
}

fn duration(text: &str) -> Result<String, String> {
    Seconds::try_from(text.to_owned()).map(|_| text.into())
}

impl Tool {
    /// The scenario whose one step runs the tool in the working directory.
    pub fn scenario(&self, config: &Config, clusters: &mut Clusters) -> Result<Arc<Scenario>, InputError> {
        let timeout = self.timeout.as_deref().unwrap_or(DEFAULT_TIMEOUT);
        let mut step = json!({"suite": self.command, "envtest": self.envtest, "timeout": timeout});
        if let Some(glob) = &self.junit {
            step["junit"] = glob.as_str().into();
        }
        // Suites are written for a kubeconfig that names no namespace. Someone else's `default` is left alone.
        if !clusters.is_existing() {
            step["namespace"] = "default".into();
        }
        if self.envtest {
            clusters.default_to(Backend::SIMULATED);
        }
        let here =
            std::env::current_dir().map_err(|error| InputError::new(format!("no working directory: {error}")))?;
        self.check_program(config)?;
        // matrix.toml's default `timeout` is for its scenarios.
        Scenario::of_flags(SUITE_NAME, &json!({"timeout": "7d", "steps": [step]}), &here, &config.root)
    }

    /// A misspelt program is bad input, and worth no boot. kubectl and Helm come with the cluster.
    fn check_program(&self, config: &Config) -> Result<(), InputError> {
        let program = self.command.first().map_or("", String::as_str);
        let may_come_later = ["kubectl", "helm"].contains(&program) || !config.preparations(&[SUITE_NAME]).is_empty();
        if may_come_later || which::which(program).is_ok() {
            return Ok(());
        }
        let error = InputError::new(format!("cannot run `{program}`: there is no such program"));
        Err(if program.contains(' ') { error.help("give shell text as `-- bash -c TEXT`") } else { error })
    }

    /// These flags again.
    pub fn words(&self) -> Vec<String> {
        let mut words: Vec<String> = self.junit.iter().map(|glob| format!("--junit={glob}")).collect();
        words.extend(self.envtest.then(|| "--envtest".into()));
        words.extend(self.timeout.iter().map(|limit| format!("--timeout={limit}")));
        words.push("--".into());
        [words, self.command.clone()].concat()
    }
}

pub async fn run(mut args: Args, flag: &ConfigFlag) -> Ending {
    if args.k8s.is_none() && args.flags.clusters.is_existing() {
        let session = Session::open(flag.load()?, &args.flags.clusters)?;
        let version = session.existing_version().await;
        session.close(Ok(Exit::Fine)).await?;
        args.k8s = version?.first().copied().map(Range::from);
    }
    run_in(args, flag.load()?, Session::open).await
}

pub(super) async fn run_in(
    mut args: Args,
    config: Config,
    open: impl FnOnce(Config, &Clusters) -> Result<Session, Error>,
) -> Ending {
    let versions = config.versions(args.k8s.as_ref())?;
    let scenario = args.tool.scenario(&config, &mut args.flags.clusters)?;
    let overrides = args.variables.overrides();
    let plan = Plan::of_one(&config, scenario, &versions, &overrides)?;
    let mut work = Work::new(plan, overrides);
    work.is_partial = args.k8s.is_some();
    work.tests = args.tests;
    work.suite_words = Some(args.tool.words());
    matrix::execute(work, args.flags, config, open).await
}
