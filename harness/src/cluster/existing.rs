//! The `existing` backend: a cluster that the user named, which the harness neither makes nor changes.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use async_trait::async_trait;
use kube::config::Kubeconfig;
use kubematrix_core::version::{Version, Wanted};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::webhooks::Service;
use super::{Access, Cluster, Context, Existing, Offer, Provider, Spec};
use crate::api::Api;
use crate::store::Miss;

impl Existing {
    /// Connects, and returns the client, a kubeconfig that holds only the chosen context, and the server's version.
    pub async fn connect(&self) -> Result<(Api, Value, Version)> {
        let file = self.kubeconfig.display();
        let kubeconfig = self.chosen().with_context(|| format!("cannot use the kubeconfig {file}"))?;
        let api = Api::connect(&kubeconfig).await.with_context(|| format!("cannot use the kubeconfig {file}"))?;
        let version = api.version().await.with_context(|| format!("the cluster in {file} does not answer"))?;
        Ok((api, kubeconfig, version))
    }

    /// The paths in it are absolute, so that it works from another folder.
    pub fn chosen(&self) -> Result<Value> {
        let mut config = Kubeconfig::read_from(std::path::absolute(&self.kubeconfig)?)?;
        let names = config.contexts.iter().map(|context| context.name.as_str()).collect::<Vec<_>>().join(", ");
        let name = self.context.clone().or(config.current_context.take()).filter(|name| !name.is_empty());
        let name = name.with_context(|| format!("it has no current context; pass --context with one of: {names}"))?;
        config.contexts.retain(|context| context.name == name);
        let context = config.contexts.first().and_then(|named| named.context.clone());
        let context = context.with_context(|| format!("it has no context `{name}`; it has: {names}"))?;
        config.clusters.retain(|cluster| cluster.name == context.cluster);
        config.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
        config.current_context = Some(name);
        Ok(serde_json::to_value(config)?)
    }
}

pub struct Named {
    context: Arc<Context>,
    connection: OnceCell<(Api, Value, Version)>,
}

impl Named {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, connection: OnceCell::new() }
    }

    async fn connection(&self) -> Result<&(Api, Value, Version)> {
        let existing = self.context.existing.as_ref().context("no cluster is named; pass --kubeconfig")?;
        self.connection.get_or_try_init(|| existing.connect()).await
    }

    /// One of the server's minor if a source has it, else the user's own.
    async fn kubectl(&self, version: Version) -> Result<PathBuf> {
        match self.context.locate_kubectl(Wanted::minor(version.minor)).await {
            Ok(located) => self.context.store.kubectl(&located).await,
            Err(Miss::Lacking(reason)) => {
                which::which("kubectl").map_err(|_| anyhow!("there is no kubectl on PATH, and {reason}"))
            }
            Err(Miss::Broken(error)) => Err(error),
        }
    }
}

#[async_trait]
impl Provider for Named {
    async fn offer(&self, wanted: Wanted) -> Result<Offer> {
        if self.context.existing.is_none() {
            return Ok(Offer::PassedOver("no cluster is named; pass --kubeconfig".into()));
        }
        let (.., version) = *self.connection().await?;
        Ok(match wanted.accepts(version) {
            true => Offer::Ready(version),
            false => Offer::Unavailable(format!("the cluster that --kubeconfig names is version {version}")),
        })
    }

    async fn only_version(&self) -> Result<Option<Version>> {
        Ok(Some(self.connection().await?.2))
    }

    async fn describe(&self, _: Version) -> Result<String> {
        Ok(kubematrix_core::object::text(&self.connection().await?.1["clusters"][0]["cluster"]["server"]).into())
    }

    async fn fetch(&self, version: Version) -> Result<()> {
        self.kubectl(version).await.map(drop)
    }

    async fn boot(&self, _: &Spec) -> Result<Box<dyn Cluster>> {
        let (api, kubeconfig, version) = self.connection().await?.clone();
        let kubectl = self.kubectl(version).await?;
        Ok(Box::new(Theirs(Access { api, kubeconfig: kubeconfig.into(), kubectl, version })))
    }
}

struct Theirs(Access);

#[async_trait]
impl Cluster for Theirs {
    fn access(&self) -> Access {
        self.0.clone()
    }

    async fn fault(&self) -> Option<String> {
        None
    }

    async fn upgrade(&self, _: Version) -> Result<()> {
        bail!("an existing cluster is never upgraded")
    }

    async fn restart_controllers(&self) -> Result<()> {
        Ok(())
    }

    fn audit_log(&self) -> Option<PathBuf> {
        None
    }

    async fn route(&self, _: &Service, _: Option<SocketAddr>) -> Result<()> {
        bail!("the webhook calls of an existing cluster cannot be routed to this host")
    }

    async fn export_logs(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn teardown(&self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_CONTEXTS: &str = "
        current-context: a
        clusters: [{name: a, cluster: {server: a}}, {name: b, cluster: {server: b, certificate-authority: ca.crt}}]
        users: [{name: a, user: {token: secret-a}}, {name: b, user: {token: secret-b}}]
        contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: b}}]
    ";

    #[test]
    fn only_the_chosen_context_is_passed_on() {
        let dir = tempfile::tempdir().unwrap();
        let kubeconfig = dir.path().join("config");
        std::fs::write(&kubeconfig, TWO_CONTEXTS).unwrap();
        let chosen = |name: &str| Existing { kubeconfig: kubeconfig.clone(), context: Some(name.into()) }.chosen();
        let second = chosen("b").unwrap();
        assert_eq!(second["users"][0]["user"]["token"], "secret-b");
        assert_eq!(
            second["clusters"][0]["cluster"]["certificate-authority"].as_str(),
            dir.path().join("ca.crt").to_str()
        );
        assert!(!second.to_string().contains("secret-a") && second["current-context"] == "b");
        assert_eq!(chosen("c").unwrap_err().to_string(), "it has no context `c`; it has: a, b");
    }
}
