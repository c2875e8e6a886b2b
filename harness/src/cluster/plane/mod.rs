//! A control plane put together from its binaries, with a simulated node. A [`Launcher`] decides where they run.

pub mod certificates;
mod components;
mod files;
mod node;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use certificates::Authority;
use components::{ETCD_SOCKET, Recipe};
use kubematrix_core::settings::{Settings, Webhooks};
use kubematrix_core::text;
use kubematrix_core::version::Version;
use node::Nodes;
use parking_lot::RwLock;
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::engine::HostAddress;
use super::webhooks::{self, Fallback, Proxy, Service};
use super::{Access, Cluster, Context, Node, Spec, StandIns, wait};
use crate::api::Api;
use crate::host;
use crate::poll::millis;
use crate::store::Binaries;
pub use components::Component;

const AUDIT_LOG: &str = "audit.log";
const BOOT_ATTEMPTS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Network {
    /// Where the API server listens. The other components reach that port on 127.0.0.1.
    pub listen: SocketAddr,
    /// Where this host reaches it.
    pub reach: SocketAddr,
    /// Where the API server reaches this host.
    pub host: HostAddress,
    /// The components have a loopback to themselves, and their folder may be on a share that cannot hold a socket.
    pub own_loopback: bool,
}

#[async_trait]
pub trait Launch: Send + Sync {
    /// Starts a component with `dir` as its working directory, appending its output to [`Component::log`].
    async fn launch(&self, component: &Component, dir: &Path) -> Result<Box<dyn Running>>;
}

#[async_trait]
pub trait Launcher: Launch {
    /// Chooses the addresses. It is called again if the port turns out to be taken.
    async fn network(&self) -> Result<Network>;

    /// Fails unless the components can connect to this host.
    async fn check_reach(&self, _host: HostAddress) -> Result<()> {
        Ok(())
    }

    /// The nodes that take the place of the simulated ones.
    fn real_nodes(&self) -> Option<&dyn RealNodes> {
        None
    }

    /// Removes what the launcher itself holds, once the components are gone.
    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
pub trait RealNodes: Send + Sync {
    /// Issues what the nodes and the API server know each other by. `dir` is the control plane's folder.
    fn write_credentials(&self, dir: &Path, authority: &Authority) -> Result<()>;

    /// Takes the webhook calls that no program on this host serves.
    fn webhooks(&self, api: &Api) -> Fallback;

    /// Called whenever an API server of another version has become healthy.
    async fn join(&self, api: &Api, version: Version) -> Result<()>;
}

#[async_trait]
pub trait Running: Send {
    /// How it ended, if it has.
    async fn ending(&mut self) -> Option<String>;

    async fn kill(&mut self);
}

/// The components that have been started, in order.
pub struct Components {
    running: Mutex<Vec<(Component, Box<dyn Running>)>>,
    launcher: Arc<dyn Launch>,
    dir: TempDir,
}

pub struct Plane {
    launcher: Arc<dyn Launcher>,
    components: Components,
    context: Arc<Context>,
    settings: RwLock<Settings>,
    network: Network,
    proxy: Proxy,
    access: RwLock<Access>,
    nodes: Nodes,
}

enum BootError {
    /// Another program took the API server's port after it was chosen.
    PortTaken(anyhow::Error),
    Other(anyhow::Error),
}

impl From<anyhow::Error> for BootError {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

impl Components {
    /// `dir` has to hold a folder `logs`.
    pub fn new(launcher: Arc<dyn Launch>, dir: TempDir) -> Self {
        Self { running: Mutex::default(), launcher, dir }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Starts a component, in place of the one of that name if there is one.
    pub async fn start(&self, component: Component) -> Result<()> {
        self.stop(component.name).await;
        let process = self.launcher.launch(&component, self.dir.path()).await?;
        self.running.lock().await.push((component, process));
        Ok(())
    }

    /// Kills a component, and returns it if it was running.
    pub async fn stop(&self, name: &str) -> Option<Component> {
        let mut running = self.running.lock().await;
        let at = running.iter().position(|(component, _)| component.name == name)?;
        let (component, mut process) = running.remove(at);
        process.kill().await;
        Some(component)
    }

    pub async fn fault(&self) -> Option<String> {
        for (component, process) in self.running.lock().await.iter_mut() {
            if let Some(ending) = process.ending().await {
                return Some(format!("{} {ending}; its last lines:\n{}", component.name, self.last_lines(component)));
            }
        }
        None
    }

    /// Resolves when a component dies.
    pub async fn death(&self) -> String {
        loop {
            if let Some(fault) = self.fault().await {
                return fault;
            }
            tokio::time::sleep(millis(100)).await;
        }
    }

    pub fn export_logs(&self, into: &Path) -> Result<()> {
        for entry in std::fs::read_dir(self.dir.path().join("logs"))? {
            let entry = entry?;
            std::fs::write(into.join(entry.file_name()), host::tail_of_file(&entry.path(), 1 << 20))?;
        }
        Ok(())
    }

    /// The end of a running component's log.
    pub async fn last_lines_of(&self, name: &str) -> Option<String> {
        let running = self.running.lock().await;
        running.iter().find(|(component, _)| component.name == name).map(|(component, _)| self.last_lines(component))
    }

    /// Old servers answer a bad flag with the error and then pages of usage, so an `error:` line is kept too.
    fn last_lines(&self, component: &Component) -> String {
        let log = host::tail_of_file(&component.log(self.dir.path()), 256 << 10);
        let last = text::last_lines(&log, 12);
        let complaint = log.lines().rfind(|line| line.to_lowercase().starts_with("error:") && !last.contains(line));
        complaint.map_or_else(|| last.into(), |complaint| format!("{complaint}\n…\n{last}"))
    }

    /// Waits for something that the running components should bring about.
    pub async fn until<F: Future<Output = Result<()>>>(&self, what: &str, check: impl Fn() -> F) -> Result<()> {
        tokio::select! {
            biased;
            done = wait::until(what, check) => done,
            fault = self.death() => bail!(fault),
        }
    }
}

impl Plane {
    pub async fn boot(context: Arc<Context>, spec: &Spec, launcher: Box<dyn Launcher>) -> Result<Self> {
        let (launcher, binaries) = (Arc::from(launcher), context.binaries(spec.version).await?);
        let mut attempt = 1;
        loop {
            match Self::try_boot(&context, spec, &launcher, &binaries).await {
                Ok(plane) => return Ok(plane),
                Err(BootError::PortTaken(_)) if attempt < BOOT_ATTEMPTS => attempt += 1,
                Err(BootError::PortTaken(error) | BootError::Other(error)) => return Err(error),
            }
        }
    }

    async fn try_boot(
        context: &Arc<Context>,
        spec: &Spec,
        launcher: &Arc<dyn Launcher>,
        binaries: &Binaries,
    ) -> Result<Self, BootError> {
        let (dir, network) = (context.workdir.folder("plane")?, launcher.network().await?);
        let kubeconfig = files::write(dir.path(), network, launcher.real_nodes())?;
        let api = Api::connect(&kubeconfig).await?;
        let nodes = Nodes::new(api.as_the_cluster(), spec);
        let fallback = match launcher.real_nodes() {
            Some(real) => real.webhooks(&api),
            None => webhooks::nobody(nodes.stand_ins()),
        };
        let plane = Self {
            launcher: launcher.clone(),
            components: Components::new(launcher.clone(), dir),
            context: context.clone(),
            settings: spec.settings.clone().into(),
            network,
            proxy: Proxy::start(network.host, fallback).await?,
            nodes,
            access: RwLock::new(Access {
                api,
                kubeconfig: kubeconfig.into(),
                kubectl: binaries.kubectl.clone(),
                version: spec.version,
            }),
        };
        let Err(error) = plane.start_all(spec.version, binaries).await else { return Ok(plane) };
        let server_said = plane.components.last_lines_of("kube-apiserver").await.unwrap_or_default();
        plane.teardown().await?;
        let lost_port = server_said.contains("address already in use");
        Err(if lost_port { BootError::PortTaken(error) } else { BootError::Other(error) })
    }

    async fn start_all(&self, version: Version, binaries: &Binaries) -> Result<()> {
        let settings = self.settings.read().clone();
        self.components.start(Recipe { version, binaries, settings: &settings }.etcd(self.network)).await?;
        if !self.network.own_loopback {
            let socket = self.components.dir().join(ETCD_SOCKET);
            self.components.until("etcd to listen", || async { Ok(socket.metadata().map(drop)?) }).await?;
        }
        self.start(version, binaries).await
    }

    async fn start_server(&self, version: Version, binaries: &Binaries) -> Result<()> {
        let settings = self.settings.read().clone();
        let recipe = Recipe { version, binaries, settings: &settings };
        let api = self.access().api;
        let cores = self.context.cores_per_cluster.load(Ordering::Relaxed);
        self.components.start(recipe.apiserver(self.network, self.proxy.url(), cores)).await?;
        let healthy = || async {
            api.get_text("/healthz").await?;
            Ok(api.get("/api/v1/namespaces/default").await.map(drop)?)
        };
        self.components.until("a healthy API server", healthy).await?;
        let reported = api.version().await?;
        ensure!(reported == version, "the API server reports version {reported}, not {version}");
        api.forget_discovery();
        Ok(())
    }

    async fn stop_clients(&self) {
        self.nodes.stop();
        self.components.stop("kube-scheduler").await;
        self.components.stop("kube-controller-manager").await;
    }

    /// Starts everything but etcd.
    async fn start(&self, version: Version, binaries: &Binaries) -> Result<()> {
        self.start_server(version, binaries).await?;
        let settings = self.settings.read().clone();
        let recipe = Recipe { version, binaries, settings: &settings };
        let api = self.access().api;
        self.components.start(recipe.controller_manager(self.launcher.real_nodes().is_some())).await?;
        self.components.start(recipe.scheduler()).await?;
        if let Some(real) = self.launcher.real_nodes() {
            real.join(&api.as_the_cluster(), version).await?;
        } else {
            self.components.until("the simulated node to be registered", || self.nodes.register(version)).await?;
            self.nodes.run();
        }
        let account = || async { Ok(api.get("/api/v1/namespaces/default/serviceaccounts/default").await.map(drop)?) };
        self.components.until("the controller manager to start", account).await?;
        let mut access = self.access.write();
        (access.version, access.kubectl) = (version, binaries.kubectl.clone());
        Ok(())
    }
}

#[async_trait]
impl Cluster for Plane {
    fn access(&self) -> Access {
        self.access.read().clone()
    }

    async fn fault(&self) -> Option<String> {
        self.components.fault().await
    }

    fn nodes(&self) -> Vec<&dyn Node> {
        self.nodes.all()
    }

    async fn call_webhooks(&self, on: bool) -> Result<()> {
        self.settings.write().webhooks = if on { Webhooks::Call } else { Webhooks::Ignore };
        let version = self.access().version;
        if !on {
            return self.upgrade(version).await;
        }
        // The webhooks may refuse the writes of the node and the controllers too, so those wait until they are off.
        self.stop_clients().await;
        self.start_server(version, &self.context.binaries(version).await?).await
    }

    async fn upgrade(&self, to: Version) -> Result<()> {
        let binaries = self.context.binaries(to).await?;
        self.stop_clients().await;
        self.start(to, &binaries).await
    }

    async fn restart_controllers(&self) -> Result<()> {
        let manager = self.components.stop("kube-controller-manager").await;
        self.components.start(manager.context("a restart of the controller manager was cut short")?).await
    }

    fn audit_log(&self) -> Option<PathBuf> {
        (!self.settings.read().overrides_audit()).then(|| self.components.dir.path().join(AUDIT_LOG))
    }

    fn stand_ins(&self) -> Option<StandIns> {
        Some(self.nodes.stand_ins())
    }

    async fn route(&self, service: &Service, to: Option<SocketAddr>) -> Result<()> {
        if to.is_some() {
            self.launcher.check_reach(self.network.host).await?;
        }
        self.proxy.route(service, to);
        Ok(())
    }

    async fn export_logs(&self, into: &Path) -> Result<()> {
        self.components.export_logs(into)
    }

    async fn teardown(&self) -> Result<()> {
        self.nodes.stop();
        while let Some((_, mut process)) = self.components.running.lock().await.pop() {
            process.kill().await;
        }
        self.launcher.close().await
    }
}
