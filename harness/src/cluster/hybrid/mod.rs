//! The `hybrid` backend: a version's own control plane inside a kind node, under a real kubelet.

mod addresses;
mod cluster;
mod container;
mod credentials;
mod dns;
mod image;
mod no_docker;
mod node;
mod programs;
mod relay;
mod site;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use kubematrix_core::catalog;
use kubematrix_core::version::{OLDEST_MINOR, Version, Wanted};
use parking_lot::Mutex;

use self::image::{Image, Images};
use super::engine::{self, Engine};
use super::{Cluster, Context, Offer, Provider, Spec, testcontainers};
use crate::store::{Download, Miss};

/// From the oldest version to the first kubelet that runs under cgroup v2, and one more.
const FARTHEST_KUBELET: u32 = 8;

#[derive(Clone)]
pub struct Hybrid(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    images: Images,
    /// Whether a version is offered only if a node can be started too.
    needs_node: bool,
    /// The kubelet that each version has been given.
    kubelets: Mutex<HashMap<Version, Version>>,
}

impl Hybrid {
    pub fn new(context: Arc<Context>) -> Self {
        Self(Arc::new(Shared { context, images: Images::default(), needs_node: true, kubelets: Mutex::default() }))
    }

    /// One that offers every version whose programs can be had, since the engine and the image may come later.
    pub fn for_fetching(context: Arc<Context>) -> Self {
        Self(Arc::new(Shared { context, images: Images::default(), needs_node: false, kubelets: Mutex::default() }))
    }

    /// Why an offered version cannot boot yet, if it cannot.
    pub async fn lack(&self, version: Version) -> Option<String> {
        self.choice(version, None).await.err().map(|miss| miss.to_string())
    }

    fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    /// The engine, or why it cannot hold a node.
    async fn engine(&self) -> Result<Arc<Engine>, String> {
        let engine = self.context().engine().await?;
        testcontainers::check_context(&engine)?;
        if engine.facts.is_rootless() {
            return Err("the engine is rootless; use one that runs as root".into());
        }
        Ok(engine)
    }

    /// The engine's cgroup version, or with no engine the one that it would have on this host.
    async fn cgroups(&self) -> u8 {
        if let Ok(engine) = self.context().engine().await {
            return engine.facts.cgroups();
        }
        let has_v1 = std::path::Path::new("/sys/fs/cgroup/memory").is_dir();
        if has_v1 && engine::rehearses_cgroup_v2() != Ok(true) { 1 } else { 2 }
    }

    /// The version's own kubelet if the engine can run it and a source has it, else the nearest such one.
    async fn kubelet(&self, version: Version) -> Result<Version, Miss> {
        if let Some(known) = self.0.kubelets.lock().get(&version) {
            return Ok(*known);
        }
        let cgroups = self.cgroups().await;
        let mut first_reason = None;
        for wanted in kubelets_by_distance(version, cgroups) {
            match self.context().locate_kubelet(wanted).await {
                Ok(located) => {
                    tracing::debug!("under cgroup v{cgroups}, hybrid gives {version} the kubelet {}", located.version);
                    self.0.kubelets.lock().insert(version, located.version);
                    return Ok(located.version);
                }
                Err(Miss::Lacking(reason)) => first_reason.get_or_insert(reason),
                Err(broken) => return Err(broken),
            };
        }
        let none_runs = || format!("no kubelet near {version} runs under cgroup v{cgroups}");
        Err(Miss::Lacking(first_reason.unwrap_or_else(none_runs)))
    }

    /// The patch of which every program can be had.
    async fn locate_programs(&self, wanted: Wanted) -> Result<Version, Miss> {
        let version = self.context().locate(wanted).await?.version;
        self.context().locate_kube_proxy(version).await?;
        self.kubelet(version).await?;
        Ok(version)
    }

    /// What a version boots with.
    async fn choice(&self, version: Version, kubelet: Option<Version>) -> Result<Choice, Miss> {
        let engine = self.engine().await?;
        let kubelet = match kubelet {
            Some(kubelet) => kubelet,
            None => self.kubelet(version).await?,
        };
        let image = self.0.images.choose(self.context(), &engine, version.into(), kubelet.minor).await?;
        Ok(Choice { engine, kubelet, image })
    }

    async fn fetch_programs(&self, version: Version, kubelet: Version) -> Result<()> {
        let context = self.context();
        tokio::try_join!(context.binaries(version), context.kube_proxy(version), context.kubelet(kubelet)).map(drop)
    }

    /// Gets the image and every program of a choice.
    async fn obtain(&self, version: Version, choice: &Choice) -> Result<()> {
        let image = async {
            match choice.image.is_local {
                true => Ok(()),
                false => choice.engine.obtain(&choice.image.name, &self.context().store).await,
            }
        };
        tokio::try_join!(image, self.fetch_programs(version, choice.kubelet)).map(drop)
    }
}

pub struct Choice {
    engine: Arc<Engine>,
    image: Image,
    kubelet: Version,
}

fn runs_under(minor: u32, cgroups: u8) -> bool {
    catalog::row(minor).cgroups.contains(&cgroups)
}

/// The kubelets that run under these cgroups, best first. Of two as near, Kubernetes supports the older.
fn kubelets_by_distance(version: Version, cgroups: u8) -> Vec<Wanted> {
    let oldest = version.minor.saturating_sub(FARTHEST_KUBELET).max(OLDEST_MINOR);
    let newest = (version.minor + FARTHEST_KUBELET).min(catalog::newest_minor().max(version.minor));
    let mut all: Vec<Wanted> = [version.into()].into_iter().chain((oldest..=newest).map(Wanted::minor)).collect();
    all.retain(|wanted| runs_under(wanted.minor, cgroups));
    all.sort_by_key(|wanted| wanted.minor.abs_diff(version.minor));
    all
}

#[async_trait]
impl Provider for Hybrid {
    async fn offer(&self, wanted: Wanted) -> Result<Offer> {
        if self.0.needs_node
            && let Err(reason) = self.engine().await
        {
            return Ok(Offer::PassedOver(reason));
        }
        match Offer::of(self.locate_programs(wanted).await, Offer::Unavailable)? {
            Offer::Ready(version) if self.0.needs_node => {
                Offer::of(self.choice(version, None).await.map(|_| version), Offer::PassedOver)
            }
            offer => Ok(offer),
        }
    }

    async fn offer_kubelet(&self, wanted: Wanted) -> Result<Offer> {
        let cgroups = self.cgroups().await;
        if !runs_under(wanted.minor, cgroups) {
            return Ok(Offer::PassedOver(format!(
                "the engine uses cgroup v{cgroups}, which {wanted} does not support"
            )));
        }
        Offer::of(self.context().locate_kubelet(wanted).await.map(|located| located.version), Offer::Unavailable)
    }

    async fn describe(&self, version: Version) -> Result<String> {
        let Choice { image, kubelet, .. } = self.choice(version, None).await?;
        let programs = self.context().describe_binaries(version).await?;
        let state = if image.is_local { "" } else { " (to be pulled)" };
        Ok(format!("{programs} and kubelet {kubelet} in {}{state}", image.name))
    }

    async fn downloads(&self, version: Version) -> Result<Vec<Download>> {
        let context = self.context();
        let kubelet = self.kubelet(version).await?;
        let mut downloads = context.downloads_of_binaries(version).await?;
        downloads.extend(context.store.downloads(&context.locate_kube_proxy(version).await?));
        downloads.extend(context.store.downloads(&context.locate_kubelet(kubelet.into()).await?));
        if let Ok(Choice { engine, image, .. }) = self.choice(version, None).await
            && !image.is_local
            && !engine.has(&image.name).await
        {
            downloads.push(Download::of_node_image(&image.name, engine.facts.data_folder()));
        }
        Ok(downloads)
    }

    async fn fetch(&self, version: Version) -> Result<()> {
        match self.choice(version, None).await {
            Err(Miss::Lacking(_)) if !self.0.needs_node => {
                self.fetch_programs(version, self.kubelet(version).await?).await
            }
            choice => self.obtain(version, &choice?).await,
        }
    }

    async fn boot(&self, spec: &Spec) -> Result<Box<dyn Cluster>> {
        Ok(Box::new(cluster::HybridCluster::boot(self.clone(), spec).await?))
    }

    async fn sweep(&self, including_ours: bool) -> Vec<String> {
        self.context().sweep_containers(including_ours).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(version: &str, cgroups: u8, count: usize) -> Vec<String> {
        kubelets_by_distance(version.parse().unwrap(), cgroups).iter().take(count).map(Wanted::to_string).collect()
    }

    #[test]
    fn the_own_kubelet_comes_first_unless_the_cgroups_rule_it_out() {
        assert_eq!(best("1.16.4", 1, 4), ["1.16.4", "1.16", "1.15", "1.17"]);
        assert_eq!(best("1.16.4", 2, 2), ["1.19", "1.20"]);
        assert_eq!(best("1.12.10", 2, 2), ["1.19", "1.20"]);
        assert_eq!(best("1.35.0", 1, 1), ["1.34"]);
        assert_eq!(best("1.99.1", 2, 1), ["1.99.1"]);
    }
}
