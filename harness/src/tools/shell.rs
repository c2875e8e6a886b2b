//! The surroundings in which kubectl, helm and the user's commands run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use kubematrix_core::text;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::cluster::{Context, Lease};

/// The hidden command that prints the path of a source's Helm.
pub const LOCATE_HELM: &str = "locate-helm";

pub struct Shell<'a> {
    lease: &'a Lease,
    dir: TempDir,
}

fn quoted(path: &Path) -> String {
    text::shell_line([path.to_string_lossy()])
}

impl<'a> Shell<'a> {
    pub fn new(context: &Context, lease: &'a Lease) -> Result<Self> {
        Ok(Self { lease, dir: context.workdir.folder("cell")? })
    }

    /// A private folder that goes with the cell.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file into a new folder, so that it can have any name.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = tempfile::tempdir_in(self.dir())?.keep().join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// What [`Self::kubeconfig`] holds.
    pub fn config(&self, namespace: &str) -> Value {
        let mut config = Value::clone(&self.lease.access().kubeconfig);
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        config
    }

    /// The administrator's kubeconfig, with a default namespace.
    pub fn kubeconfig(&self, namespace: &str) -> Result<PathBuf> {
        let path = self.dir().join(format!("kubeconfig-{}", text::file_name(namespace)));
        if !path.exists() {
            // As YAML, which more clients read than JSON.
            fs::write(&path, serde_yaml::to_string(&self.config(namespace))?)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        }
        Ok(path)
    }

    /// A kubeconfig that has a token and none of the administrator's credentials.
    pub fn kubeconfig_with(&self, namespace: &str, token: &str) -> Result<PathBuf> {
        let mut config = self.config(namespace);
        config["users"][0]["user"] = json!({"token": token});
        self.write("kubeconfig", serde_yaml::to_string(&config)?)
    }

    /// What keeps a client's cache out of the user's home. Old clients know only `HOME`, which has to stay on someone
    /// else's cluster, where a credential plugin may need it.
    fn cache_variables(&self) -> Vec<(&'static str, PathBuf)> {
        let cache = self.lease.kubectl_cache();
        let home = self.lease.abilities().disposable.then(|| ("HOME", cache.clone()));
        home.into_iter().chain([("KUBECACHEDIR", cache.join(".kube/cache"))]).collect()
    }

    /// Any program, aimed at the cluster.
    pub fn aimed(&self, program: impl AsRef<std::ffi::OsStr>, namespace: &str) -> Result<Command> {
        let mut command = Command::new(program);
        // Inside a Pod, clients would prefer the cluster that the Pod is in.
        command
            .env("KUBECONFIG", self.kubeconfig(namespace)?)
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env_remove("KUBERNETES_SERVICE_PORT");
        let kubeconfig = self.lease.access().kubeconfig;
        let server =
            kubeconfig["clusters"][0]["cluster"]["server"].as_str().and_then(|url| url.parse::<http::Uri>().ok());
        let direct = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).ok();
        let direct: Vec<&str> =
            direct.as_deref().into_iter().chain(server.as_ref().and_then(http::Uri::host)).collect();
        command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, direct.join(","))));
        Ok(command)
    }

    /// A Kubernetes client, kubectl or helm, aimed at the cluster.
    pub fn client(&self, program: &Path, namespace: &str) -> Result<Command> {
        let mut command = self.aimed(program, namespace)?;
        // A process this short gains nothing from collecting garbage early, or from a second core.
        command.envs(self.cache_variables()).envs([("GOGC", "800"), ("GOMAXPROCS", "1")]);
        Ok(command)
    }

    /// The cluster's own kubectl.
    pub fn kubectl(&self, namespace: &str) -> Result<Command> {
        self.client(&self.lease.access().kubectl, namespace)
    }

    /// `PATH` with the cluster's kubectl in front, and at the end a helm that is fetched when it is first called.
    pub fn path(&self) -> Result<std::ffi::OsString> {
        let mut kubectl = self.kubectl_script()?;
        let locate = format!("{} {}", quoted(&std::env::current_exe()?), LOCATE_HELM);
        let mut helm = self.script("helm", &format!("helm=$({locate}) || exit 127\nexec \"$helm\""))?;
        kubectl.pop();
        helm.pop();
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        Ok(std::env::join_paths([kubectl].into_iter().chain(std::env::split_paths(&inherited)).chain([helm]))?)
    }

    /// The cluster's own kubectl, for a user's command to call.
    pub fn kubectl_script(&self) -> Result<PathBuf> {
        let mut command = String::new();
        for (name, value) in self.cache_variables() {
            command += &format!("{name}={} ", quoted(&value));
        }
        self.script("kubectl", &format!("{command}exec {}", quoted(&self.lease.access().kubectl)))
    }

    /// Writes a script that adds its arguments to `command`, alone in a folder.
    fn script(&self, name: &str, command: &str) -> Result<PathBuf> {
        let path = self.write(name, format!("#!/bin/sh\n{command} \"$@\"\n"))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
        Ok(path)
    }
}
