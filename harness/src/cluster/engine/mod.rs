//! The Docker engine, through its command line, which is also how kind finds it.

mod attached;
mod images;
mod leftovers;
mod mounts;
mod reach;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::host;
pub use attached::Attached;
pub use images::{BUILT_NODES, OFFICIAL_NODES, tagged_version};
pub use leftovers::{Family, sweep};
pub use reach::HostAddress;

/// For finding out whether the engine or a registry answers at all.
const PATIENCE: Duration = Duration::from_secs(20);
/// For questions. Whatever copies an image gets [`SLOW`].
pub const QUICK: Duration = Duration::from_secs(60);
pub const SLOW: Duration = Duration::from_secs(20 * 60);

pub struct Engine {
    pub facts: Facts,
    scratch: PathBuf,
    /// The registries that could not be reached.
    silent_registries: Mutex<HashSet<String>>,
    /// For each image, what is set once the engine is known to have it.
    obtained: Mutex<HashMap<String, Arc<OnceCell<()>>>>,
}

/// What `docker info` says.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Facts {
    pub server_version: String,
    #[serde(rename = "NCPU")]
    pub cores: Option<usize>,
    pub mem_total: Option<u64>,
    cgroup_version: String,
    cgroup_driver: String,
    memory_limit: bool,
    pids_limit: bool,
    #[serde(rename = "CPUShares")]
    cpu_shares: bool,
    architecture: String,
    operating_system: String,
    docker_root_dir: PathBuf,
    security_options: Option<Vec<String>>,
    server_errors: Vec<String>,
    pub client_info: Client,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Client {
    pub context: String,
}

/// Whether the user has asked for the backends and kubelets that a host with cgroup v2 would get.
pub fn rehearses_cgroup_v2() -> Result<bool, String> {
    match std::env::var("KUBEMATRIX_CGROUPS").unwrap_or_default().trim() {
        "" => Ok(false),
        "2" => Ok(true),
        other => Err(format!("KUBEMATRIX_CGROUPS is `{other}`; it takes only `2`")),
    }
}

impl Facts {
    /// The cgroup version by which backends and kubelets are chosen. Engines from before v2 do not say.
    pub fn cgroups(&self) -> u8 {
        if rehearses_cgroup_v2() == Ok(true) { 2 } else { self.cgroup_version.parse().unwrap_or(1) }
    }

    /// It runs in a virtual machine, on Linux too, whose addresses and folders are not this host's.
    fn is_desktop(&self) -> bool {
        self.operating_system.contains("Docker Desktop")
    }

    /// Where it keeps its images, if that is on this host.
    pub fn data_folder(&self) -> Option<PathBuf> {
        (!self.is_desktop()).then(|| self.docker_root_dir.clone())
    }

    /// As images spell it.
    pub fn architecture(&self) -> &str {
        match self.architecture.as_str() {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        }
    }

    /// Whether it has the cgroup controllers for memory, processes and CPU.
    pub fn limits_containers(&self) -> bool {
        self.cgroup_driver != "none" && self.memory_limit && self.pids_limit && self.cpu_shares
    }

    pub fn is_rootless(&self) -> bool {
        self.security_options.iter().flatten().any(|option| option == "name=rootless")
    }
}

impl Engine {
    /// The engine, or why there is none to use and what to do about it.
    pub async fn find(scratch: &Path) -> Result<Self, String> {
        which::which("docker").map_err(|_| "`docker` is not on PATH; install Docker Engine or Docker Desktop")?;
        let address = std::env::var("DOCKER_HOST").unwrap_or_default();
        if is_remote(&address) {
            return Err(format!(
                "the engine at DOCKER_HOST={address} shares neither folders nor loopback with this machine; \
                 use a local one"
            ));
        }
        let mut info = docker(["info", "--format", "{{json .}}"]);
        let (info, mounts) = tokio::join!(host::run(&mut info, scratch, PATIENCE), mounts::check(scratch));
        let facts: Facts = match info.and_then(|info| Ok(serde_json::from_str(&info)?)) {
            Ok(facts) => facts,
            Err(error) => return Err(explain_silence(&error.to_string())),
        };
        if !facts.server_errors.is_empty() {
            return Err(explain_silence(&facts.server_errors.join("\n")));
        }
        mounts?;
        tracing::debug!("the Docker engine is {}, taken to have cgroup v{}", facts.server_version, facts.cgroups());
        Ok(Self { facts, scratch: scratch.into(), silent_registries: Mutex::default(), obtained: Mutex::default() })
    }

    /// Runs `docker`, which has to succeed, and returns what it printed.
    pub async fn ask(&self, args: &[&str]) -> Result<String> {
        self.run(&mut docker(args), QUICK).await
    }

    pub async fn run(&self, command: &mut Command, limit: Duration) -> Result<String> {
        Ok(host::run(command, &self.scratch, limit).await?.trim_end().into())
    }
}

pub fn docker<S: AsRef<std::ffi::OsStr>>(args: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new("docker");
    command.args(args);
    command
}

fn is_remote(address: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(address) else { return false };
    let local = matches!(url.host_str(), None | Some("localhost" | "127.0.0.1" | "[::1]"));
    url.scheme() == "ssh" || (url.scheme() == "tcp" && !local)
}

fn explain_silence(said: &str) -> String {
    if said.contains("permission denied") {
        return "this user may not use the Docker engine; join the group `docker` and log in again".into();
    }
    let plain = said.lines().rfind(|line| !line.starts_with('{') && !line.contains("pretty printing"));
    format!("the Docker engine does not answer ({}); start it", plain.unwrap_or_default().trim())
}
