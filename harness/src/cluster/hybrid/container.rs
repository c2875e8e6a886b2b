//! A node's container, and running programs in it.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use kubematrix_core::text;
use serde::Deserialize;
use testcontainers::bollard::models::{self, PortBinding};
use testcontainers::core::{AccessMode, CgroupnsMode, IntoContainerPort, Mount};
use testcontainers::{GenericImage, ImageExt};

use crate::cluster::engine::docker;
use crate::cluster::plane::{Component, Launch, Running};
use crate::cluster::testcontainers::Container;
use crate::cluster::{Context, NodeShell, volumes};
use crate::host::{self, Child};

pub const API_PORT: u16 = 6443;
/// Where a node sees the run's folder, and the store.
const RUN_FOLDER: &str = "/kubematrix/run";
const STORE: &str = "/kubematrix/store";
/// What cannot be, or is slow, on the container's own overlay. A volume for all of /var would start as a copy of it.
const VOLUMES: [&str; 2] = ["/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs", "/var/lib/kubelet"];

/// Process 1, which reaps the runtime's orphans.
const IDLE: &str = "while :; do sleep 86400 & wait; done";
/// A program that is all the components in one tells from its name which to be.
const LAUNCH: &str = r#"echo $$ >"$1"; exec -a "$3" "${@:4}" >>"$2" 2>&1"#;
const KILL: &str = r#"until [[ -s $1 ]]; do sleep 0.05; done; kill -KILL "$(<"$1")""#;

/// What `setup.sh` found in a node.
#[derive(Deserialize)]
pub struct Facts {
    /// The folder of the network plugins.
    pub plugins: String,
    /// The image of a Pod's sandbox.
    pub pause: String,
    pub snapshotter: String,
    pub mtu: u32,
}

pub struct NodeContainer {
    pub shell: NodeShell,
    pub address: IpAddr,
    container: Container,
    run_folder: PathBuf,
    store: Option<PathBuf>,
    launched: AtomicU32,
}

impl NodeContainer {
    /// Only the container of the control plane publishes a port. `claims` is the engine's volume that all nodes share.
    pub async fn start(
        context: &Context,
        shell: NodeShell,
        image: &str,
        claims: &str,
        is_control_plane: bool,
    ) -> Result<Self> {
        let run_folder = context.workdir.path().canonicalize()?;
        let store = context.store.root().canonicalize().ok();
        let (repository, tag) = image.rsplit_once(':').unwrap_or((image, "latest"));
        let mut base = GenericImage::new(repository, tag).with_entrypoint("bash");
        if is_control_plane {
            base = base.with_exposed_port(API_PORT.tcp());
        }
        let mut request = base
            .with_cmd(["-c", IDLE])
            .with_container_name(&shell.name)
            .with_hostname(&shell.name)
            .with_privileged(true)
            .with_cgroupns_mode(CgroupnsMode::Private)
            .with_userns_mode("host")
            .with_mount(Mount::bind_mount(run_folder.to_string_lossy(), RUN_FOLDER))
            .with_mount(Mount::volume_mount(claims, volumes::FOLDER))
            .with_host_config_modifier(move |config| configure(config, is_control_plane));
        if let Some(store) = &store {
            let mount = Mount::bind_mount(store.to_string_lossy(), STORE);
            request = request.with_mount(mount.with_access_mode(AccessMode::ReadOnly));
        }
        let container = Container::start(request).await.with_context(|| format!("cannot start a node of {image}"))?;
        let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        let address = shell.engine.ask(&["container", "inspect", "--format", format, &shell.name]).await?;
        let address = address.parse().with_context(|| format!("the engine gave the node the address `{address}`"))?;
        Ok(Self { shell, address, container, run_folder, store, launched: 0.into() })
    }

    pub async fn set_up(&self, args: &[String]) -> Result<Facts> {
        let args: Vec<&str> = args.iter().map(String::as_str).collect();
        let said = self.shell.run(include_str!("setup.sh"), &args).await.context("cannot set the node up")?;
        Ok(serde_json::from_str(&said)?)
    }

    /// The port of this host's loopback that leads to the API server.
    pub async fn published_port(&self) -> Result<u16> {
        Ok(self.container.get()?.get_host_port_ipv4(API_PORT).await?)
    }

    /// The node's name for a path in the run's folder.
    pub fn inside(&self, path: &Path) -> Result<String> {
        Ok(format!("{RUN_FOLDER}/{}", path.canonicalize()?.strip_prefix(&self.run_folder)?.display()))
    }

    /// The node's name for a program. One from outside the store is brought into the run's folder.
    pub async fn program(&self, path: &Path) -> Result<String> {
        let path = path.canonicalize()?;
        if let Some(rest) = self.store.as_ref().and_then(|store| path.strip_prefix(store).ok()) {
            return Ok(format!("{STORE}/{}", rest.display()));
        }
        let copy = self.run_folder.join(format!("program-{}", text::digest(path.as_os_str().as_encoded_bytes(), 12)));
        if !copy.exists() && std::fs::hard_link(&path, &copy).is_err() {
            let partial = tempfile::NamedTempFile::new_in(&self.run_folder)?.into_temp_path();
            tokio::fs::copy(&path, &partial).await.with_context(|| format!("cannot copy {}", path.display()))?;
            partial.persist(&copy)?;
        }
        self.inside(&copy)
    }

    /// Starts a component. A program with no folder is the image's own.
    pub async fn launch_as(&self, user: &str, component: &Component, dir: &Path) -> Result<Box<dyn Running>> {
        let program = match component.program.is_absolute() {
            true => self.program(&component.program).await?,
            false => component.program.display().to_string(),
        };
        // Made here, so that it is ours to read and remove.
        let log = component.log(dir);
        std::fs::File::options().create(true).append(true).open(&log)?;
        // In a file, since a command line is there for all to see.
        let variables = dir.join(component.name).with_extension("env");
        let lines: Vec<String> = component.env.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        std::fs::write(&variables, lines.concat())?;

        let pid_file = format!("/run/kubematrix/{}.pid", self.launched.fetch_add(1, Ordering::Relaxed));
        let mut command = docker(["exec", "--user", user, "--workdir", &self.inside(dir)?, "--env-file"]);
        command.arg(variables).args([&self.shell.name, "bash", "-c", LAUNCH, "-"]);
        command.args([&pid_file, &self.inside(&log)?, component.name, &program]).args(&component.args);
        let errors = std::fs::File::options().append(true).open(&log)?;
        let exec = Child::spawn(command.stdin(Stdio::null()).stdout(errors.try_clone()?).stderr(errors))?;
        Ok(Box::new(InNode { exec, pid_file, shell: self.shell.clone() }))
    }
}

fn configure(config: &mut models::HostConfig, is_control_plane: bool) {
    let loopback = PortBinding { host_ip: Some(Ipv4Addr::LOCALHOST.to_string()), host_port: None };
    config.port_bindings = is_control_plane.then(|| [(API_PORT.tcp().to_string(), Some(vec![loopback]))].into());
    config.publish_all_ports = None;
    config.tmpfs = Some([("/run".into(), String::new())].into());
    config.mounts.get_or_insert_default().extend(VOLUMES.map(|path| models::Mount {
        typ: Some(models::MountType::VOLUME),
        target: Some(path.into()),
        ..Default::default()
    }));
}

#[async_trait]
impl Launch for NodeContainer {
    async fn launch(&self, component: &Component, dir: &Path) -> Result<Box<dyn Running>> {
        self.launch_as("0:0", component, dir).await
    }
}

/// A program in a node, and the `docker exec` that ends when it does.
struct InNode {
    exec: Child,
    pid_file: String,
    shell: NodeShell,
}

#[async_trait]
impl Running for InNode {
    async fn ending(&mut self) -> Option<String> {
        self.exec.exited().map(host::describe_exit)
    }

    async fn kill(&mut self) {
        if self.exec.exited().is_none() && self.shell.run(KILL, &[&self.pid_file]).await.is_ok() {
            // Its successor needs its ports.
            let _ = tokio::time::timeout(Duration::from_secs(30), self.exec.wait()).await;
        }
        self.exec.stop(Duration::ZERO).await;
    }
}
