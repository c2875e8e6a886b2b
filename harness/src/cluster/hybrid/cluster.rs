//! A running hybrid cluster.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use async_trait::async_trait;
use futures::future::try_join_all;
use kubematrix_core::settings::Webhooks;
use kubematrix_core::version::Version;

use super::site::Site;
use super::{Choice, Hybrid, addresses, credentials, dns};
use crate::cluster::plane::Plane;
use crate::cluster::webhooks::Service;
use crate::cluster::{Access, Cluster, Node, Spec, node};

pub struct HybridCluster {
    site: Arc<Site>,
    plane: Plane,
    hybrid: Hybrid,
    choice: Choice,
}

impl HybridCluster {
    pub async fn boot(hybrid: Hybrid, spec: &Spec) -> Result<Self> {
        let context = hybrid.context();
        let choice = hybrid.choice(spec.version, spec.kubelet).await?;
        tracing::debug!("hybrid boots {} in {}", spec.version, choice.image.name);
        hybrid.obtain(spec.version, &choice).await?;
        let site = Arc::new(Site::start(context, &choice, spec).await?);
        let on_nodes = on_real_nodes(spec, &site);
        let plane = Plane::boot(context.clone(), &on_nodes, Box::new(site.clone()));
        let (plane, images) = tokio::try_join!(plane, load_images(&hybrid, &site))?;

        let api = plane.access().api.as_the_cluster();
        for node in &site.nodes {
            node.until_open(&api).await?;
        }
        dns::install(&api, &images, site.services.dns, site.server()).await?;
        for node in &site.nodes {
            dns::until_reached(&api, node, site.services.dns).await?;
            // The controller manager may have tainted it again, on what it saw before.
            node.until_open(&api).await?;
        }
        Ok(Self { site, plane, hybrid, choice })
    }
}

/// Adds what an API server needs to work with real nodes, unless the user has given that flag.
fn on_real_nodes(spec: &Spec, site: &Site) -> Spec {
    let mut spec = spec.clone();
    let address = site.server().ip().to_string();
    let flags = [
        ("advertise-address", address.as_str()),
        (addresses::SERVICES_FLAG, &site.services.range),
        ("endpoint-reconciler-type", "lease"),
        ("kubelet-preferred-address-types", "InternalIP"),
        ("enable-admission-plugins", "NodeRestriction"),
    ];
    for (flag, value) in flags.into_iter().chain(credentials::SERVER_FLAGS) {
        spec.settings.api_server_args.entry(flag.into()).or_insert_with(|| value.into());
    }
    spec.settings.webhooks = Webhooks::Call;
    spec
}

/// Gives every node matrix.toml's `images`. Returns those that the node image came with.
async fn load_images(hybrid: &Hybrid, site: &Site) -> Result<Vec<String>> {
    let mut own = try_join_all(site.nodes.iter().map(|node| node.images())).await?;
    let shells: Vec<_> = site.nodes.iter().map(|node| &node.container.shell).collect();
    node::load_configured_images(hybrid.context(), &shells).await?;
    Ok(own.swap_remove(0))
}

#[async_trait]
impl Cluster for HybridCluster {
    fn access(&self) -> Access {
        self.plane.access()
    }

    async fn fault(&self) -> Option<String> {
        for node in &self.site.nodes {
            if let Some(fault) = node.programs.fault().await {
                return Some(format!("on the {} node, {fault}", node.role()));
            }
        }
        self.plane.fault().await
    }

    fn nodes(&self) -> Vec<&dyn Node> {
        self.site.nodes.iter().map(|node| node as &dyn Node).collect()
    }

    async fn upgrade(&self, to: Version) -> Result<()> {
        self.plane.upgrade(to).await
    }

    async fn fitting_kubelet(&self) -> Result<Version> {
        Ok(self.hybrid.kubelet(self.access().version).await?)
    }

    async fn replace_kubelet(&self, name: &str, kubelet: Version) -> Result<()> {
        let Access { api, version, .. } = self.access();
        let Choice { engine, image, .. } = &self.choice;
        self.hybrid.0.images.check(engine, &image.name, kubelet.minor).await.map_err(|reason| anyhow!(reason))?;
        let node = self.site.nodes.iter().find(|node| node.name() == name).context("it is not of this cluster")?;
        self.site.start_kubelet(node, kubelet, version).await?;
        node.until_open(&api).await
    }

    async fn restart_controllers(&self) -> Result<()> {
        self.plane.restart_controllers().await
    }

    fn audit_log(&self) -> Option<PathBuf> {
        self.plane.audit_log()
    }

    async fn route(&self, service: &Service, to: Option<SocketAddr>) -> Result<()> {
        self.plane.route(service, to).await
    }

    async fn export_logs(&self, into: &Path) -> Result<()> {
        for node in &self.site.nodes {
            let folder = into.join(node.role());
            std::fs::create_dir(&folder)?;
            node.programs.export_logs(&folder)?;
        }
        self.plane.export_logs(into).await
    }

    async fn teardown(&self) -> Result<()> {
        self.site.family.remove().await
    }
}
