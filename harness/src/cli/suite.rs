//! `suite`.

use std::path::Path;
use std::sync::Arc;

use kubematrix_core::backend::Backend;
use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::plan::{CommandWords, GeneratedRow, Plan};
use kubematrix_core::results::Exit;
use kubematrix_core::scenario::{SUITE_NAME, Scenario, Seconds};
use kubematrix_core::text::shell_line;
use kubematrix_core::version::{Range, Wanted};
use serde_json::{Value, json};

use super::matrix::{self, Flags, Work};
use super::select::{Clusters, Variables};
use super::session::Session;
use super::{ConfigFlag, Ending, Error};

const DEFAULT_TIMEOUT: &str = "1h";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(clap::Args)]
#[command(mut_arg("command", |arg| arg.required(true)))]
pub struct Args {
    /// Versions, such as 1.21, 1.17.5, 1.16..1.22 or a list of those [default: those in matrix.toml]
    #[arg(long, value_name = "RANGE")]
    k8s: Option<Range>,
    /// Run only this test. It may be given several times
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
    /// Apply this file, folder or kustomization before the suite. It may be given several times
    #[arg(long, value_name = "PATH", requires = "command", conflicts_with = "envtest")]
    apply: Vec<String>,
    /// Then start this shell command, such as the operator, and keep it running. It may be given several times
    #[arg(long, value_name = "COMMAND", requires = "command", conflicts_with = "envtest")]
    start: Vec<String>,
    /// The command must write JUnit here [default: any JUnit that it writes is read]
    #[arg(long, value_name = "GLOB", requires = "command")]
    junit: Option<String>,
    /// Keep these files too among each version's artifacts. It may be given several times
    #[arg(long, value_name = "GLOB", requires = "command")]
    collect: Vec<String>,
    /// Boot no cluster, since the suite starts its own control plane
    #[arg(long, requires = "command", conflicts_with = "kubeconfig")]
    envtest: bool,
    /// How long the suite may take on one version [default: 1h]
    #[arg(long, value_name = "DURATION", requires = "command", value_parser = duration)]
    timeout: Option<String>,
    /// The command that runs the tests, such as `make test` or `go test ./...`
    #[arg(last = true)]
    pub command: Vec<String>,
}

fn duration(text: &str) -> Result<String, String> {
    Seconds::try_from(text.to_owned()).map(|_| text.into())
}

impl Tool {
    /// The row that runs the command in the working directory.
    pub fn row(
        &self,
        config: &Config,
        clusters: &mut Clusters,
        versions: Vec<Wanted>,
    ) -> Result<GeneratedRow, InputError> {
        let scenario = self.scenario(config, clusters)?;
        let subject = shell_line([self.deciding_flags(), vec!["--".into()], self.command.clone()].concat());
        let command = CommandWords { leading: vec!["suite".into()], trailing: self.words() };
        Ok(GeneratedRow { scenario, versions, subject, command })
    }

    fn scenario(&self, config: &Config, clusters: &mut Clusters) -> Result<Arc<Scenario>, InputError> {
        let here =
            std::env::current_dir().map_err(|error| InputError::new(format!("no working directory: {error}")))?;
        self.check_program(config)?;
        if self.envtest {
            clusters.default_to(Backend::SIMULATED);
        }
        let mut steps = self.steps(&here);
        // Suites are written for a kubeconfig that names no namespace. Someone else's `default` is left alone.
        if !clusters.is_existing() {
            for step in &mut steps {
                step["namespace"] = "default".into();
            }
        }
        // matrix.toml's default `timeout` is for its scenarios.
        Scenario::of_flags(SUITE_NAME, &json!({"timeout": "7d", "steps": steps}), &here, &config.root)
    }

    fn steps(&self, here: &Path) -> Vec<Value> {
        let mut steps = Vec::new();
        for path in &self.apply {
            let is_kustomization = KUSTOMIZATIONS.iter().any(|name| here.join(path).join(name).is_file());
            steps.push(match is_kustomization {
                true => json!({"apply": path, "kustomize": true}),
                false => json!({"apply": path, "recursive": true}),
            });
        }
        for (index, command) in self.start.iter().enumerate() {
            steps.push(json!({"start": command, "name": format!("start-{}", index + 1)}));
        }
        let timeout = self.timeout.as_deref().unwrap_or(DEFAULT_TIMEOUT);
        let mut suite = json!({"suite": self.command, "envtest": self.envtest, "timeout": timeout});
        if let Some(glob) = &self.junit {
            suite["junit"] = glob.as_str().into();
        }
        if !self.collect.is_empty() {
            suite["collect"] = self.collect.clone().into();
        }
        steps.push(suite);
        steps
    }

    /// A misspelt program is bad input, and worth no boot. kubectl, Helm and kind come with the cluster.
    fn check_program(&self, config: &Config) -> Result<(), InputError> {
        let program = self.command.first().map_or("", String::as_str);
        let may_come_later =
            ["kubectl", "helm", "kind"].contains(&program) || !config.preparations(&[SUITE_NAME]).is_empty();
        if may_come_later || which::which(program).is_ok() {
            return Ok(());
        }
        let error = InputError::new(format!("cannot run `{program}`: there is no such program"));
        Err(if program.contains(' ') { error.help("give shell text as `-- bash -c TEXT`") } else { error })
    }

    /// The flags that change the answer.
    fn deciding_flags(&self) -> Vec<String> {
        let mut words = Vec::new();
        words.extend(self.apply.iter().map(|path| format!("--apply={path}")));
        words.extend(self.start.iter().map(|command| format!("--start={command}")));
        words.extend(self.junit.iter().map(|glob| format!("--junit={glob}")));
        words.extend(self.envtest.then(|| "--envtest".into()));
        words
    }

    /// All these flags again, and the command.
    fn words(&self) -> Vec<String> {
        let mut words = self.deciding_flags();
        words.extend(self.collect.iter().map(|glob| format!("--collect={glob}")));
        words.extend(self.timeout.iter().map(|limit| format!("--timeout={limit}")));
        words.push("--".into());
        words.extend(self.command.iter().cloned());
        words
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
    let row = args.tool.row(&config, &mut args.flags.clusters, versions)?;
    let overrides = args.variables.overrides();
    let plan = Plan::generated(&config, &[row], &overrides)?;
    let mut work = Work::new(plan, overrides);
    work.is_partial = args.k8s.is_some();
    work.tests = args.tests;
    matrix::execute(work, args.flags, config, open).await
}
