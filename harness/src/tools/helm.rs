//! The one driver of Helm: it finds the program, aims it at a cluster or at none, and reads what it says.

mod addresses;
pub mod arguments;
mod order;
mod record;
mod reply;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use parking_lot::Mutex;
use tokio::process::Command;
use tokio::time::Instant;

pub use self::addresses::{MOVE_ADDRESSES, move_addresses};
pub use self::order::{Deed, Order};
pub use self::record::{Hook, Record};
pub use self::reply::{HelmReply, Trouble, unknown_hooks};
use super::Shell;
use crate::host::Program;
use crate::store::{Store, Tool};

/// Helm gives up by itself long before this.
const RUN_LIMIT: Duration = Duration::from_secs(1800);

#[derive(Clone)]
pub struct Helm {
    program: PathBuf,
    /// As `helm version --short` prints it.
    pub version: String,
    /// Holds its configuration where it has no cluster, and its output.
    pub dir: PathBuf,
}

/// The `helm` on PATH, or else one from a source.
pub async fn program(store: &Store) -> Result<PathBuf> {
    match which::which("helm") {
        Ok(path) => Ok(path),
        Err(_) => Ok(store
            .tool(Tool::Helm)
            .await
            .map_err(|miss| miss.explained(|why| format!("helm is not on PATH, and {why}")))?),
    }
}

impl Helm {
    /// `dir` is a folder that lasts as long as the driver is used.
    pub async fn new(program: PathBuf, dir: &Path) -> Result<Self> {
        static VERSIONS: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
        let known = VERSIONS.lock().get(&program).cloned();
        let mut helm = Self { program, version: known.unwrap_or_default(), dir: dir.into() };
        if helm.version.is_empty() {
            let reply = helm.finish(helm.offline().args(["version", "--short"])).await?;
            helm.version = reply.printed.trim().into();
            ensure!(helm.version.starts_with('v'), "{} is neither Helm 3 nor newer", helm.program.display());
            VERSIONS.lock().insert(helm.program.clone(), helm.version.clone());
        }
        Ok(helm)
    }

    pub fn is_helm_3(&self) -> bool {
        self.version.starts_with("v3")
    }

    /// Helm with no cluster.
    pub fn offline(&self) -> Command {
        let mut command = Command::new(&self.program);
        isolate(&mut command, &self.dir);
        command.env("KUBECONFIG", self.dir.join("no-kubeconfig"));
        command
    }

    /// Helm, aimed at the shell's cluster.
    pub(crate) fn aimed(&self, shell: &Shell<'_>, namespace: &str) -> Result<Command> {
        let mut command = shell.client(&self.program, namespace)?;
        isolate(&mut command, shell.dir());
        // Helm 4 would wait for ever for the end of a streaming list, which the oldest servers take for a plain watch.
        command.env("KUBE_FEATURE_WatchListClient", "false");
        // Clients collect garbage late here, with which a chart of thousands of objects would take gigabytes.
        command.env("GOMEMLIMIT", "400MiB");
        Ok(command)
    }

    /// Runs a command that needs no cluster, and whose last argument is a chart.
    pub async fn on_chart(&self, chart: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<HelmReply> {
        self.finish(self.offline().args(arguments).arg(std::path::absolute(chart)?)).await
    }

    /// Runs one of its commands to the end. One that hangs or is killed is an error, and no refusal.
    pub async fn finish(&self, command: &mut Command) -> Result<HelmReply> {
        let finished = Program::start(command, &self.dir)?.finish(Instant::now() + RUN_LIMIT).await?;
        finished.status.and_then(|status| status.code()).context("helm hung or was killed")?;
        Ok(HelmReply::of(&finished))
    }
}

/// Keeps Helm away from the user's repositories, plugins and cluster.
fn isolate(command: &mut Command, dir: &Path) {
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("HELM_") {
            command.env_remove(name);
        }
    }
    for name in ["HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME"] {
        command.env(name, dir.join(name));
    }
}
