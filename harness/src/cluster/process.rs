//! The `process` backend: the control plane as child processes on loopback.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use kubematrix_core::version::{Version, Wanted};
use tokio::process::Command;

use super::engine::HostAddress;
use super::plane::{Component, Launch, Launcher, Network, Plane, Running};
use super::{Cluster, Context, Offer, Provider, Spec};
use crate::host::{self, Child};
use crate::store::Download;

pub struct Processes(pub Arc<Context>);

#[async_trait]
impl Provider for Processes {
    async fn offer(&self, wanted: Wanted) -> Result<Offer> {
        if !cfg!(target_os = "linux") {
            return Ok(Offer::PassedOver("Kubernetes servers run only on Linux; use `testcontainers`".into()));
        }
        self.0.offer_binaries(wanted).await
    }

    async fn describe(&self, version: Version) -> Result<String> {
        self.0.describe_binaries(version).await
    }

    async fn downloads(&self, version: Version) -> Result<Vec<Download>> {
        self.0.downloads_of_binaries(version).await
    }

    async fn fetch(&self, version: Version) -> Result<()> {
        self.0.binaries(version).await.map(drop)
    }

    async fn boot(&self, spec: &Spec) -> Result<Box<dyn Cluster>> {
        Ok(Box::new(Plane::boot(self.0.clone(), spec, Box::new(OnHost)).await?))
    }
}

struct OnHost;

#[async_trait]
impl Launcher for OnHost {
    async fn network(&self) -> Result<Network> {
        let address = (Ipv4Addr::LOCALHOST, host::free_port()?).into();
        Ok(Network { listen: address, reach: address, host: HostAddress::LOOPBACK, own_loopback: false })
    }
}

#[async_trait]
impl Launch for OnHost {
    async fn launch(&self, component: &Component, dir: &Path) -> Result<Box<dyn Running>> {
        let log = File::options().create(true).append(true).open(component.log(dir))?;
        let mut command = Command::new(&component.program);
        command.args(&component.args).current_dir(dir).env_clear().envs(component.env.clone()).env("HOME", dir);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(Box::new(Child::spawn(&mut command)?))
    }
}

#[async_trait]
impl Running for Child {
    async fn ending(&mut self) -> Option<String> {
        self.exited().map(host::describe_exit)
    }

    async fn kill(&mut self) {
        self.stop(Duration::ZERO).await;
    }
}
