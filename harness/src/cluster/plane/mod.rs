//! A control plane put together from its binaries, with a simulated node. A [`Launcher`] decides where they run.

pub mod certificates;
mod components;
mod files;
mod node;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use certificates::Authority;
use components::{ETCD_SOCKET, Recipe};
use kubematrix_core::text;
use kubematrix_core::version::Version;
use node::Nodes;
use parking_lot::RwLock;
use tempfile::TempDir;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::webhooks::{self, Fallback, Proxy, Service};
use super::{Access, Cluster, Context, Spec, StandIns};
use crate::api::Api;
use crate::host;
use crate::poll::{Poll, millis};
use crate::store::Binaries;
pub use components::Component;

const AUDIT_LOG: &str = "audit.log";
const BOOT_LIMIT: Duration = Duration::from_secs(180);
const BOOT_ATTEMPTS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Network {
    /// Where the API server listens. The other components reach that port on 127.0.0.1.
    pub listen: SocketAddr,
    /// Where this host reaches it.
    pub reach: SocketAddr,
    /// An address of this host that the API server can reach.
    pub host: IpAddr,
    /// The name under which it does, if it cannot use the address as it is.
    pub host_alias: Option<&'static str>,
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
    spec: Spec,
    network: Network,
    proxy: Proxy,
    access: RwLock<Access>,
    nodes: Nodes,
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

    async fn stop(&self, name: &str) -> Option<Component> {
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
        let mut poll = Poll::within(BOOT_LIMIT, millis(50)).easing_off();
        loop {
            let attempt = timeout(Duration::from_secs(5), check()).await.unwrap_or_else(|error| Err(error.into()));
            let Err(cause) = attempt else { return Ok(()) };
            if let Some(fault) = self.fault().await {
                bail!(fault);
            }
            ensure!(poll.again().await, "{what} within {}s: {cause:#}", BOOT_LIMIT.as_secs());
        }
    }
}

impl Plane {
    pub async fn boot(context: Arc<Context>, spec: &Spec, launcher: Box<dyn Launcher>) -> Result<Self> {
        let (launcher, binaries) = (Arc::from(launcher), context.binaries(spec.version).await?);
        let mut attempt = 1;
        loop {
            match Self::try_boot(&context, spec, &launcher, &binaries).await {
                Err(error) if attempt < BOOT_ATTEMPTS && error.to_string().contains("address already in use") => {
                    attempt += 1;
                }
                booted => return booted,
            }
        }
    }

    async fn try_boot(
        context: &Arc<Context>,
        spec: &Spec,
        launcher: &Arc<dyn Launcher>,
        binaries: &Binaries,
    ) -> Result<Self> {
        let (dir, network) = (context.workdir.folder("plane")?, launcher.network().await?);
        let kubeconfig = files::write(dir.path(), network, launcher.real_nodes())?;
        let api = Api::connect(&kubeconfig).await?;
        let socket = dir.path().join(ETCD_SOCKET);
        let nodes = Nodes::new(api.as_the_cluster(), spec);
        let fallback = match launcher.real_nodes() {
            Some(real) => real.webhooks(&api),
            None => webhooks::nobody(nodes.stand_ins()),
        };
        let plane = Self {
            launcher: launcher.clone(),
            components: Components::new(launcher.clone(), dir),
            context: context.clone(),
            spec: spec.clone(),
            network,
            proxy: Proxy::start(network.host, network.host_alias, fallback).await?,
            nodes,
            access: RwLock::new(Access {
                api,
                kubeconfig: kubeconfig.into(),
                kubectl: binaries.kubectl.clone(),
                version: spec.version,
            }),
        };
        let started = async {
            plane
                .components
                .start(Recipe { version: spec.version, binaries, settings: &spec.settings }.etcd(network))
                .await?;
            if !network.own_loopback {
                plane.components.until("etcd did not listen", || async { Ok(socket.metadata().map(drop)?) }).await?;
            }
            plane.start(spec.version, binaries).await
        };
        match started.await {
            Ok(()) => Ok(plane),
            Err(error) => plane.teardown().await.and(Err(error)),
        }
    }

    /// Starts everything but etcd.
    async fn start(&self, version: Version, binaries: &Binaries) -> Result<()> {
        let (recipe, api) = (Recipe { version, binaries, settings: &self.spec.settings }, self.access().api);
        let cores = self.context.cores_per_cluster.load(Ordering::Relaxed);
        self.components.start(recipe.apiserver(self.network, self.proxy.url(), cores)).await?;
        let healthy = || async {
            api.get_text("/healthz").await?;
            Ok(api.get("/api/v1/namespaces/default").await.map(drop)?)
        };
        self.components.until("the API server was not healthy", healthy).await?;
        let reported = api.version().await?;
        ensure!(reported == version, "the API server reports version {reported}, not {version}");
        api.forget_discovery();
        self.components.start(recipe.controller_manager()).await?;
        self.components.start(recipe.scheduler()).await?;
        if let Some(real) = self.launcher.real_nodes() {
            real.join(&api.as_the_cluster(), version).await?;
        } else {
            self.components.until("the simulated node was not registered", || self.nodes.register(version)).await?;
            self.nodes.run();
        }
        let account = || async { Ok(api.get("/api/v1/namespaces/default/serviceaccounts/default").await.map(drop)?) };
        self.components.until("the controller manager did not start", account).await?;
        let mut access = self.access.write();
        (access.version, access.kubectl) = (reported, binaries.kubectl.clone());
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

    async fn upgrade(&self, to: Version) -> Result<()> {
        let binaries = self.context.binaries(to).await?;
        self.nodes.stop();
        self.components.stop("kube-scheduler").await;
        self.components.stop("kube-controller-manager").await;
        self.start(to, &binaries).await
    }

    async fn restart_controllers(&self) -> Result<()> {
        let manager = self.components.stop("kube-controller-manager").await;
        self.components.start(manager.context("a restart of the controller manager was cut short")?).await
    }

    fn audit_log(&self) -> Option<PathBuf> {
        (!self.spec.settings.overrides_audit()).then(|| self.components.dir.path().join(AUDIT_LOG))
    }

    fn stand_ins(&self) -> Option<StandIns> {
        Some(self.nodes.stand_ins())
    }

    async fn route(&self, service: &Service, to: Option<SocketAddr>) -> Result<()> {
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
