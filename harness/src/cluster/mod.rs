//! Clusters: what every backend offers, and what is built on that for all of them.

mod attend;
pub mod audit;
mod balancer;
mod context;
pub(crate) mod engine;
mod existing;
mod hybrid;
mod inert;
mod kind;
mod lease;
mod ledger;
pub mod node;
pub(crate) mod plane;
mod process;
mod reset;
mod routing;
mod server;
mod settle;
mod stand_ins;
mod testcontainers;
mod traces;
mod unbooted;
mod volumes;
mod wait;
pub(crate) mod webhooks;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use kubematrix_core::backend::Backend;
use kubematrix_core::results::NodeKind;
use kubematrix_core::settings::{Settings, Webhooks};
use kubematrix_core::version::{Version, Wanted};
use serde_json::Value;

use crate::api::Api;
use crate::store::{Download, Footprint, Miss};
pub use context::{Context, Existing};

pub use hybrid::Hybrid;
pub use lease::{Lease, Loaded};
pub use ledger::Claim;
pub use node::{Node, NodeShell};
pub use stand_ins::StandIns;

/// What a backend says of a version before anything boots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    Ready(Version),
    /// This host cannot use the backend for it: the cause and the remedy.
    PassedOver(String),
    /// No source has it.
    Unavailable(String),
}

impl Offer {
    /// `lacking` makes the offer from the reason why the version was not found.
    fn of(found: Result<Version, Miss>, lacking: fn(String) -> Self) -> Result<Self> {
        match found {
            Ok(version) => Ok(Self::Ready(version)),
            Err(Miss::Lacking(reason)) => Ok(lacking(reason)),
            Err(Miss::Broken(error)) => Err(error),
        }
    }
}

/// All that tells one cluster from another. Cells with equal specs can use the same cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub backend: Backend,
    pub version: Version,
    pub settings: Settings,
    /// The patch that `settings.kubelet` comes to.
    pub kubelet: Option<Version>,
    /// Whether a simulated node reports the Pods of Jobs as succeeded.
    pub simulate_jobs: bool,
    /// Whether matrix.toml's `setup` runs on it.
    pub setup: bool,
    /// False if no step would use it. The cell then gets only the version's programs.
    pub boots: bool,
}

impl Spec {
    /// A cluster with no settings and no setup.
    pub fn plain(backend: Backend, version: Version) -> Self {
        Self {
            backend,
            version,
            settings: Settings::default(),
            kubelet: None,
            simulate_jobs: false,
            setup: false,
            boots: true,
        }
    }

    pub fn node(&self) -> NodeKind {
        if self.boots { self.backend.abilities().node } else { NodeKind::Absent }
    }

    /// Whether its API server runs without the plugins that call admission webhooks.
    fn ignores_webhooks(&self) -> bool {
        self.settings.webhooks == Webhooks::Ignore && self.backend.abilities().node == NodeKind::Simulated
    }
}

/// Makes the clusters of one backend.
#[async_trait]
pub trait Provider: Send + Sync {
    async fn offer(&self, wanted: Wanted) -> Result<Offer>;

    /// The only version that it has, if it cannot choose one.
    async fn only_version(&self) -> Result<Option<Version>> {
        Ok(None)
    }

    /// What it says of a kubelet that `cluster.kubelet` asks for.
    async fn offer_kubelet(&self, _wanted: Wanted) -> Result<Offer> {
        Ok(Offer::PassedOver("it runs only the version's own kubelet".into()))
    }

    /// What an offered version would be made from, for `doctor`.
    async fn describe(&self, version: Version) -> Result<String>;

    /// What [`Self::fetch`] would download.
    async fn downloads(&self, _version: Version) -> Result<Vec<Download>> {
        Ok(Vec::new())
    }

    /// Downloads what booting, or upgrading to, an offered version needs.
    async fn fetch(&self, version: Version) -> Result<()>;

    /// The future may be dropped on an interrupt. What it has made by then goes in `Drop` or in [`Self::sweep`].
    async fn boot(&self, spec: &Spec) -> Result<Box<dyn Cluster>>;

    /// Removes what dead runs, and this run once it is over, left outside their folders. Returns the names.
    async fn sweep(&self, _including_ours: bool) -> Vec<String> {
        Vec::new()
    }
}

/// How to talk to a cluster. An upgrade changes it.
#[derive(Clone)]
pub struct Access {
    pub api: Api,
    /// An administrator's kubeconfig with exactly one cluster, user and context.
    pub kubeconfig: Arc<Value>,
    pub kubectl: PathBuf,
    /// What the server itself reports.
    pub version: Version,
}

/// A running cluster.
#[async_trait]
pub trait Cluster: Send + Sync {
    fn access(&self) -> Access;

    /// Says which component has died, with its last log lines. It is called several times a second.
    async fn fault(&self) -> Option<String>;

    /// Those of the control plane come first. There are none if they are not ours to touch.
    fn nodes(&self) -> Vec<&dyn Node> {
        Vec::new()
    }

    /// The oldest kubelet.
    fn kubelet(&self) -> Version {
        self.nodes().iter().map(|node| node.kubelet()).min().unwrap_or_else(|| self.access().version)
    }

    /// Takes the control plane up one minor in place, keeping the data. Real nodes keep their kubelets.
    async fn upgrade(&self, to: Version) -> Result<()>;

    /// The kubelet that goes with the control plane as it is now.
    async fn fitting_kubelet(&self) -> Result<Version> {
        Ok(self.access().version)
    }

    /// Gives a real node that kubelet, and returns once it is ready.
    async fn replace_kubelet(&self, _node: &str, _kubelet: Version) -> Result<()> {
        Ok(())
    }

    /// Restarts an API server that was started without its webhook plugins, with them or again without.
    async fn call_webhooks(&self, _on: bool) -> Result<()> {
        Ok(())
    }

    /// Makes the garbage collector and the quota controller learn of new kinds now and not in half a minute.
    async fn restart_controllers(&self) -> Result<()>;

    /// A file that is appended to under [`audit::policy`] from boot on, across upgrades.
    fn audit_log(&self) -> Option<PathBuf>;

    /// The record in which the cluster notes what it only simulates, if it simulates anything.
    fn stand_ins(&self) -> Option<StandIns> {
        None
    }

    /// Sends a Service's webhook calls to a loopback port of this host, or with `None` stops doing so. It fails if the
    /// API server cannot reach this host.
    async fn route(&self, service: &webhooks::Service, to: Option<SocketAddr>) -> Result<()>;

    /// Copies the logs of the control plane and the nodes into a folder that exists.
    async fn export_logs(&self, into: &Path) -> Result<()>;

    async fn teardown(&self) -> Result<()>;
}

pub type Providers = BTreeMap<Backend, Arc<dyn Provider>>;

pub fn providers(context: &Arc<Context>) -> Providers {
    let all: [(Backend, Arc<dyn Provider>); _] = [
        (Backend::Kind, Arc::new(kind::Kind::new(context.clone()))),
        (Backend::Hybrid, Arc::new(hybrid::Hybrid::new(context.clone()))),
        (Backend::Process, Arc::new(process::Processes(context.clone()))),
        (Backend::Testcontainers, Arc::new(testcontainers::Testcontainers(context.clone()))),
        (Backend::Existing, Arc::new(existing::Named::new(context.clone()))),
    ];
    all.into()
}

/// What has to be downloaded for these offered versions.
pub async fn footprint(providers: &Providers, clusters: BTreeSet<(Backend, Version)>) -> Footprint {
    let mut footprint = Footprint::default();
    for (backend, version) in clusters {
        let Some(provider) = providers.get(&backend) else { continue };
        // The boot meets the same trouble, and reports it in its cell.
        footprint.add(provider.downloads(version).await.unwrap_or_default());
    }
    footprint
}
