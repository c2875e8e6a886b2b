//! What every backend is given.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use anyhow::Result;
use kubematrix_core::config::Config;
use kubematrix_core::version::{Version, Wanted};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Offer;
use super::engine::{self, Engine};
use crate::host::{self, Workdir};
use crate::store::{Binaries, Download, Located, Miss, Store};

/// Where a version's programs come from, or why no source has them.
type Location = Result<Located, String>;

pub struct Context {
    pub config: Arc<Config>,
    pub store: Store,
    pub workdir: Workdir,
    pub existing: Option<Existing>,
    /// The share of this host's cores that falls to each of the clusters that work at once.
    pub cores_per_cluster: AtomicUsize,
    engine: OnceCell<Result<Arc<Engine>, String>>,
    located: Mutex<HashMap<Wanted, Arc<OnceCell<Location>>>>,
}

/// The cluster that the user named.
#[derive(Clone, Debug)]
pub struct Existing {
    pub kubeconfig: PathBuf,
    pub context: Option<String>,
}

impl Context {
    pub fn new(config: Arc<Config>, store: Store, workdir: Workdir, existing: Option<Existing>) -> Arc<Self> {
        Arc::new(Self {
            config,
            store,
            workdir,
            existing,
            cores_per_cluster: host::cores().into(),
            engine: OnceCell::new(),
            located: Mutex::default(),
        })
    }

    /// The Docker engine, or why there is none. The answer holds for the whole run.
    pub async fn engine(&self) -> Result<Arc<Engine>, String> {
        self.engine.get_or_init(|| async { Engine::find(self.workdir.path()).await.map(Arc::new) }).await.clone()
    }

    /// [`engine::sweep`], if there is an engine.
    pub async fn sweep_containers(&self, including_ours: bool) -> Vec<String> {
        match self.engine().await {
            Ok(_) => tokio::task::spawn_blocking(move || engine::sweep(including_ours)).await.unwrap_or_default(),
            Err(_) => Vec::new(),
        }
    }

    fn slot(&self, wanted: Wanted) -> Arc<OnceCell<Location>> {
        self.located.lock().entry(wanted).or_default().clone()
    }

    /// Where a version's control plane comes from. The answer holds for the whole run.
    pub async fn locate(&self, wanted: Wanted) -> Result<Located, Miss> {
        let ask = async || match self.store.locate(wanted, self.config.bin_dir(wanted).as_deref()).await {
            Ok(located) => Ok(Location::Ok(located)),
            Err(Miss::Lacking(reason)) => Ok(Location::Err(reason)),
            Err(Miss::Broken(error)) => Err(error),
        };
        let located = self.slot(wanted).get_or_try_init(ask).await?.clone()?;
        let _ = self.slot(located.version.into()).set(Ok(located.clone()));
        Ok(located)
    }

    /// The offer of a backend that runs the store's binaries.
    pub async fn offer_binaries(&self, wanted: Wanted) -> Result<Offer> {
        Offer::of(self.locate(wanted).await.map(|located| located.version), Offer::Unavailable)
    }

    pub async fn describe_binaries(&self, version: Version) -> Result<String> {
        Ok(format!("programs from {}", self.locate(version.into()).await?.source()))
    }

    pub async fn downloads_of_binaries(&self, version: Version) -> Result<Vec<Download>> {
        Ok(self.store.downloads(&self.locate(version.into()).await?))
    }

    pub async fn binaries(&self, version: Version) -> Result<Binaries> {
        self.store.binaries(&self.locate(version.into()).await?).await
    }

    pub async fn locate_kubelet(&self, wanted: Wanted) -> Result<Located, Miss> {
        self.store.locate_kubelet(wanted, self.config.bin_dir(wanted).as_deref()).await
    }

    pub async fn kubelet(&self, version: Version) -> Result<PathBuf> {
        self.store.kubelet(&self.locate_kubelet(version.into()).await?).await
    }

    pub async fn locate_kube_proxy(&self, version: Version) -> Result<Located, Miss> {
        self.store.locate_kube_proxy(version.into(), self.config.bin_dir(version.into()).as_deref()).await
    }

    pub async fn kube_proxy(&self, version: Version) -> Result<PathBuf> {
        self.store.kube_proxy(&self.locate_kube_proxy(version).await?).await
    }

    /// Where a version's kubectl comes from, which a source may have without the servers.
    pub async fn locate_kubectl(&self, wanted: Wanted) -> Result<Located, Miss> {
        self.store.locate_kubectl(wanted, self.config.bin_dir(wanted).as_deref()).await
    }

    pub async fn kubectl(&self, wanted: Wanted) -> Result<PathBuf> {
        self.store.kubectl(&self.locate_kubectl(wanted).await?).await
    }
}
