//! The `testcontainers` backend: the control plane of `process`, with each component in a container.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context as _, Result, anyhow};
use async_trait::async_trait;
use kubematrix_core::version::{Version, Wanted};
use nix::unistd::{getegid, geteuid};
use testcontainers::bollard::models::PortBinding;
use testcontainers::core::{AccessMode, IntoContainerPort, Mount};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, ContainerRequest, GenericImage, ImageExt};
use tokio_util::task::AbortOnDropHandle;

use super::engine::{Engine, Family, HostAddress};
use super::plane::{Component, Launch, Launcher, Network, Plane, Running};
use super::{Cluster, Context, Offer, Provider, Spec};
use crate::store::Download;

/// Any image with a shell and glibc will do. The first is what `ci/node-image` builds.
const BASE_IMAGES: [&str; 2] = ["localhost/kubematrix/base:latest", "debian:12-slim"];
const PORT: u16 = 6443;
const FOLDER: &str = "/plane";

pub struct Testcontainers(pub Arc<Context>);

/// Whether the library would talk to the same engine as `docker` does.
pub fn check_context(engine: &Engine) -> Result<(), String> {
    let named = engine.facts.client_info.context.as_str();
    if std::env::var_os("DOCKER_HOST").is_none() && !["", "default", "desktop-linux"].contains(&named) {
        return Err(format!("it does not follow the Docker context `{named}`; set DOCKER_HOST to that engine"));
    }
    Ok(())
}

impl Testcontainers {
    /// The engine and the base image, or why they are not to be had.
    async fn base(&self) -> Result<(Arc<Engine>, &'static str), String> {
        let engine = self.0.engine().await?;
        check_context(&engine)?;
        for image in BASE_IMAGES {
            if engine.has(image).await {
                return Ok((engine, image));
            }
        }
        let [_, public] = BASE_IMAGES;
        match engine.obstacle_to_pulling(public, &self.0.store).await {
            None => Ok((engine, public)),
            Some(obstacle) => {
                Err(format!("the engine has no base image, and {obstacle}; pull {public} or run ci/node-image"))
            }
        }
    }

    async fn obtain_base(&self) -> Result<(Arc<Engine>, &'static str)> {
        let (engine, image) = self.base().await.map_err(|reason| anyhow!(reason))?;
        engine.obtain(image, &self.0.store).await.map(|()| (engine, image))
    }
}

#[async_trait]
impl Provider for Testcontainers {
    async fn offer(&self, wanted: Wanted) -> Result<Offer> {
        match self.base().await {
            Ok(_) => self.0.offer_binaries(wanted).await,
            Err(reason) => Ok(Offer::PassedOver(reason)),
        }
    }

    async fn describe(&self, version: Version) -> Result<String> {
        let (_, image) = self.base().await.map_err(|reason| anyhow!(reason))?;
        Ok(format!("{} in {image}", self.0.describe_binaries(version).await?))
    }

    async fn downloads(&self, version: Version) -> Result<Vec<Download>> {
        let (engine, image) = self.base().await.map_err(|reason| anyhow!(reason))?;
        let mut downloads = self.0.downloads_of_binaries(version).await?;
        if !engine.has(image).await {
            downloads.push(Download::of_base_image(image, engine.facts.data_folder()));
        }
        Ok(downloads)
    }

    async fn fetch(&self, version: Version) -> Result<()> {
        tokio::try_join!(self.obtain_base(), self.0.binaries(version)).map(drop)
    }

    async fn boot(&self, spec: &Spec) -> Result<Box<dyn Cluster>> {
        let (engine, image) = self.obtain_base().await?;
        let launcher = InContainers::start(engine, image).await.context("cannot start a container")?;
        Ok(Box::new(Plane::boot(self.0.clone(), spec, Box::new(launcher)).await?))
    }

    async fn sweep(&self, including_ours: bool) -> Vec<String> {
        self.0.sweep_containers(including_ours).await
    }
}

struct InContainers {
    engine: Arc<Engine>,
    image: &'static str,
    /// An idle container whose network the components share, so that the address outlives their restarts.
    holder: Container,
    family: Family,
    launched: AtomicU32,
}

/// A container that its [`Family`] removes, unless it is killed first.
///
/// The library's own `Drop` blocks in a nested `block_on`. On the main thread that takes the wake-ups meant for every
/// other cluster, so a container is dropped only inside a task of its own, or else forgotten.
pub struct Container(Option<ContainerAsync<GenericImage>>);

impl Container {
    pub async fn start(request: ContainerRequest<GenericImage>) -> Result<Self> {
        let started = async { Ok(Self(Some(request.start().await?))) };
        AbortOnDropHandle::new(tokio::spawn(started)).await?
    }

    pub fn get(&self) -> Result<&ContainerAsync<GenericImage>> {
        self.0.as_ref().context("the container has been removed")
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        std::mem::forget(self.0.take());
    }
}

fn base(image: &str) -> GenericImage {
    let (name, tag) = image.rsplit_once(':').unwrap_or((image, "latest"));
    GenericImage::new(name, tag).with_entrypoint("sh")
}

impl InContainers {
    async fn start(engine: Arc<Engine>, image: &'static str) -> Result<Self> {
        let family = Family::create();
        let request = base(image).with_exposed_port(PORT.tcp()).with_cmd(["-c", "exec sleep 2147483647"]);
        let request = request.with_container_name(family.member("network")).with_host_config_modifier(|config| {
            let loopback = PortBinding { host_ip: Some(Ipv4Addr::LOCALHOST.to_string()), host_port: None };
            config.port_bindings = Some([(PORT.tcp().to_string(), Some(vec![loopback]))].into());
            config.publish_all_ports = None;
        });
        Ok(Self { engine, image, holder: Container::start(request).await?, family, launched: 0.into() })
    }

    fn request(&self, component: &Component, dir: &Path) -> Result<ContainerRequest<GenericImage>> {
        let text = |path: &Path| Ok::<_, anyhow::Error>(path.canonicalize()?.to_string_lossy().into_owned());
        // A program that is all the components in one tells from its name which to be.
        let program = format!("/usr/local/bin/{}", component.name);
        let log = component.log(Path::new(FOLDER)).to_string_lossy().into_owned();
        let command = ["-c", r#"exec "$@" >>"$0" 2>&1"#, &log, &program].map(String::from);
        // What it writes has to be ours to remove. Under a rootless engine we are the container's root.
        let user = if self.engine.facts.is_rootless() { "0:0".into() } else { format!("{}:{}", geteuid(), getegid()) };
        let network = format!("container:{}", self.holder.get()?.id());
        let number = self.launched.fetch_add(1, Ordering::Relaxed);
        let request = base(self.image)
            .with_container_name(self.family.member(&format!("{}-{number}", component.name)))
            .with_cmd(command.into_iter().chain(component.args.clone()))
            .with_mount(Mount::bind_mount(text(dir)?, FOLDER))
            .with_mount(Mount::bind_mount(text(&component.program)?, program).with_access_mode(AccessMode::ReadOnly))
            .with_working_dir(FOLDER)
            .with_user(user)
            .with_host_config_modifier(move |config| {
                (config.network_mode, config.publish_all_ports) = (Some(network.clone()), None);
            });
        Ok(component.env.iter().fold(request, |request, (name, value)| request.with_env_var(*name, value)))
    }
}

#[async_trait]
impl Launcher for InContainers {
    async fn network(&self) -> Result<Network> {
        let holder = self.holder.get()?;
        let host = self.engine.host_address(holder.id()).await?;
        Ok(Network {
            listen: (Ipv4Addr::UNSPECIFIED, PORT).into(),
            reach: (Ipv4Addr::LOCALHOST, holder.get_host_port_ipv4(PORT).await?).into(),
            host,
            own_loopback: true,
        })
    }

    async fn check_reach(&self, host: HostAddress) -> Result<()> {
        self.engine.check_reach(self.holder.get()?.id(), host).await
    }

    async fn close(&self) -> Result<()> {
        self.family.remove().await
    }
}

#[async_trait]
impl Launch for InContainers {
    async fn launch(&self, component: &Component, dir: &Path) -> Result<Box<dyn Running>> {
        let started = Container::start(self.request(component, dir)?).await;
        Ok(Box::new(started.with_context(|| format!("cannot start {} in a container", component.name))?))
    }
}

#[async_trait]
impl Running for Container {
    async fn ending(&mut self) -> Option<String> {
        match self.0.as_ref()?.exit_code().await {
            Ok(code) => code.map(|code| format!("exited with code {code}")),
            Err(error) => Some(format!("has lost its container ({error})")),
        }
    }

    async fn kill(&mut self) {
        if let Some(container) = self.0.take() {
            let _ = tokio::spawn(container.rm()).await;
        }
    }
}
