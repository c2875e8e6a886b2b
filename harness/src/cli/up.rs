//! `up`.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::plan::Plan;
use kubematrix_core::redact::Redactor;
use kubematrix_core::results::{Exit, NodeKind};
use kubematrix_core::scenario::Scenario;
use kubematrix_core::text::shell_line;
use kubematrix_core::version::{Range, Wanted};
use serde_json::json;

use super::prepare::prepare;
use super::select::{Clusters, Variables};
use super::session::Session;
use super::{ConfigFlag, Ending, say};
use crate::cluster::Lease;
use crate::runner;
use crate::tools::Shell;

const NAME: &str = "up";

#[derive(clap::Args)]
#[command(mut_arg("kubeconfig", |arg| arg.hide(true)), mut_arg("context", |arg| arg.hide(true)))]
pub struct Args {
    /// The version, such as 1.21 or 1.17.5
    #[arg(long, value_name = "VERSION")]
    k8s: Wanted,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    variables: Variables,
}

pub async fn run(args: Args, flag: &ConfigFlag) -> Ending {
    if args.clusters.is_existing() {
        return Err(InputError::new("`up` makes its own cluster and takes no --kubeconfig").into());
    }
    let config = flag.load()?;
    let versions = config.versions(Some(&Range::from(args.k8s)))?;
    // It gets the cluster that a scenario with no settings of its own would.
    let scenario = Scenario::of_flags(NAME, &json!({"steps": [{"run": ["true"]}]}), &config.root, &config.root)?;
    let plan = Plan::of_one(&config, scenario, &versions, &args.variables.overrides())?;
    let mut session = Session::open(config, &args.clusters)?;
    session.sweep().await;
    let ending = hold(&mut session, &plan).await;
    session.close(ending).await
}

async fn hold(session: &mut Session, plan: &Plan) -> Ending {
    let interrupt = session.interrupt.clone();
    let assignments = interrupt.run_until_cancelled(session.resolver.plan(plan)).await;
    let assignment = assignments.ok_or_else(|| session.interrupted())?.remove(0);
    session.resolver.passed_over().iter().for_each(|line| session.note(&format!("note: {line}")));
    let spec = assignment.map_err(|obstacle| anyhow!(obstacle.message))?.spec;
    session.unless_interrupted(prepare(session, &[NAME])).await??;
    session.note(&format!("{:>13} {} on {}", "booting", spec.version, spec.backend));
    let provider = &*session.resolver.providers()[&spec.backend];
    let lease = session.unless_interrupted(Lease::boot(&session.context, provider, &spec)).await??;
    let ready = async {
        runner::set_up(&session.context, plan, &lease, &interrupt, &Redactor::default()).await?;
        lease.mark_clean().await
    };
    let ending = match session.unless_interrupted(ready).await {
        Ok(Ok(())) => lend(session, &lease).await.map(|()| Exit::Fine).map_err(Into::into),
        Ok(Err(error)) => Err(error.into()),
        Err(interrupted) => Err(interrupted),
    };
    lease.release().await?;
    ending
}

/// Lasts until the user's shell ends, or a signal comes.
async fn lend(session: &Session, lease: &Lease) -> Result<()> {
    let shell = Shell::new(&session.context, lease)?;
    let (kubeconfig, path) = (shell.kubeconfig("default")?, shell.path()?);
    let node = if lease.abilities().node == NodeKind::Real { "real" } else { "simulated" };
    let cluster = format!("Kubernetes {} is up on {}, with a {node} node", lease.spec.version, lease.spec.backend);
    lease.caveats(0, "default").iter().for_each(|caveat| session.note(&format!("note: {caveat}")));
    let user = async {
        if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
            let quoted = |path: &Path| shell_line([path.to_string_lossy()]);
            let tools = std::env::split_paths(&path).next().unwrap_or_default();
            say(&format!("export KUBECONFIG={}\nexport PATH={}:\"$PATH\"", quoted(&kubeconfig), quoted(&tools)));
            session.note(&format!("{cluster}. Ctrl-C or SIGTERM takes it down."));
            return std::future::pending().await;
        }
        session.note(&format!("{cluster}. Leaving this shell takes it down."));
        let program = std::env::var_os("SHELL").filter(|program| !program.is_empty()).unwrap_or("sh".into());
        // Not in a process group of its own, from which it could not read the terminal.
        let mut command = shell.aimed(&program, "default")?;
        let status = command.env("PATH", &path).kill_on_drop(true).status().await;
        status.map(drop).with_context(|| format!("cannot run $SHELL, {}", program.display()))
    };
    tokio::select! {
        biased;
        () = session.interrupt.cancelled() => Ok(()),
        ended = user => ended,
        fault = lease.death() => Err(anyhow!(fault)),
    }
}
