//! What a cell gets in place of a cluster if its suite starts its own control plane, and nothing else would use one.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use async_trait::async_trait;
use kubematrix_core::version::Version;
use serde_json::json;

use super::webhooks::Service;
use super::{Access, Cluster, Context};
use crate::api::Api;

pub struct Unbooted(Access);

impl Unbooted {
    /// Its kubeconfig names port 0, on which nothing can listen. With none, clients would fall back on the user's own.
    pub async fn new(context: &Context, version: Version) -> Result<Self> {
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "no-cluster",
            "clusters": [{"name": "no-cluster", "cluster": {"server": "http://127.0.0.1:0"}}],
            "users": [{"name": "no-cluster", "user": {}}],
            "contexts": [{"name": "no-cluster", "context": {"cluster": "no-cluster", "user": "no-cluster"}}],
        });
        let api = Api::connect(&kubeconfig).await?;
        let kubectl = context.binaries(version).await?.kubectl;
        Ok(Self(Access { api, kubeconfig: kubeconfig.into(), kubectl, version }))
    }
}

#[async_trait]
impl Cluster for Unbooted {
    fn access(&self) -> Access {
        self.0.clone()
    }

    async fn fault(&self) -> Option<String> {
        None
    }

    async fn upgrade(&self, _: Version) -> Result<()> {
        bail!("no cluster was booted")
    }

    async fn restart_controllers(&self) -> Result<()> {
        Ok(())
    }

    fn audit_log(&self) -> Option<PathBuf> {
        None
    }

    async fn route(&self, _: &Service, _: Option<SocketAddr>) -> Result<()> {
        bail!("no cluster was booted")
    }

    async fn export_logs(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn teardown(&self) -> Result<()> {
        Ok(())
    }
}
