//! One node: containerd, a kubelet and kube-proxy, and its Node object.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use kubematrix_core::version::Version;
use parking_lot::Mutex;
use serde_json::json;

use super::container::NodeContainer;
use super::programs::{self, Gates, Kubelet};
use super::{addresses, credentials};
use crate::api::Api;
use crate::cluster::plane::certificates::Authority;
use crate::cluster::plane::{Component, Components};
use crate::cluster::{Context, Node, NodeShell, node};

pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

pub struct HybridNode {
    pub container: Arc<NodeContainer>,
    pub programs: Components,
    /// The control plane's node is 0.
    number: u32,
    role: String,
    kubelet: Mutex<Version>,
    /// What [`Node::stop`] has ended.
    stopped: Mutex<Vec<Component>>,
}

impl HybridNode {
    /// Sets a new container up and starts its runtime. `network` holds the arguments of `setup.sh`.
    pub async fn set_up(
        context: &Context,
        container: Arc<NodeContainer>,
        number: u32,
        network: &[String],
        kubelet: Version,
    ) -> Result<Self> {
        let facts = container.set_up(network).await?;
        let dir = context.workdir.folder("node")?;
        let networks = dir.path().join(programs::NETWORK_FOLDER);
        fs::create_dir(dir.path().join("logs"))?;
        fs::create_dir(&networks)?;
        let network = programs::network_config(&facts, &addresses::pods_of(number));
        fs::write(networks.join("10-pods.conflist"), network.to_string())?;
        let config = programs::containerd_config(&facts, &container.inside(dir.path())?);
        fs::write(dir.path().join(programs::CONTAINERD_CONFIG), config)?;
        let node = Self {
            programs: Components::new(container.clone(), dir),
            container,
            number,
            role: node::role(number),
            kubelet: kubelet.into(),
            stopped: Mutex::default(),
        };
        node.programs.start(programs::containerd()).await?;
        Ok(node)
    }

    /// Writes what its programs need to reach the API server at a URL, and to be reached by it.
    pub fn write_credentials(&self, authority: &Authority, server: &str) -> Result<()> {
        let dir = self.programs.dir();
        fs::write(dir.join("ca.crt"), authority.identity().certificate)?;
        credentials::write(
            dir,
            "kubelet",
            authority.issue(&[self.name().into(), self.container.address.to_string()])?,
        )?;
        let kubelet = authority.issue_client(&format!("system:node:{}", self.name()), Some("system:nodes"))?;
        let proxy = authority.issue_client("system:kube-proxy", None)?;
        for (file, client) in [(programs::KUBELET_KUBECONFIG, kubelet), (programs::PROXY_KUBECONFIG, proxy)] {
            fs::write(dir.join(file), credentials::kubeconfig(server, authority, &client).to_string())?;
        }
        Ok(())
    }

    /// The images that its runtime holds, once that answers.
    pub async fn images(&self) -> Result<Vec<String>> {
        tokio::select! {
            listed = self.container.shell.images() => listed,
            fault = self.programs.death() => bail!(fault),
        }
    }

    /// Makes the Node object. A kubelet that finds a range for its Pods there reports itself ready at once.
    /// The control plane's node takes ordinary Pods only if there is no other.
    pub async fn register(&self, api: &Api, has_workers: bool) -> Result<()> {
        let mut node = json!({"metadata": {"name": self.name()}, "spec": {"podCIDR": addresses::pods_of(self.number)}});
        if self.number == 0 {
            node["metadata"]["labels"] = json!({CONTROL_PLANE_LABEL: ""});
            node["spec"]["taints"] =
                json!(has_workers.then(|| [json!({"key": CONTROL_PLANE_LABEL, "effect": "NoSchedule"})]));
        }
        api.create("/api/v1/nodes", &node).await.map(drop).context("cannot create a Node")
    }

    /// Starts a kubelet, in place of the running one. Containers outlive that.
    pub async fn start_kubelet(&self, kubelet: &Kubelet<'_>) -> Result<()> {
        let gates = self.known_gates("kubelet", kubelet.program, kubelet.gates).await?;
        let config = programs::kubelet_config(kubelet, &gates);
        fs::write(self.programs.dir().join(programs::KUBELET_CONFIG), config.to_string())?;
        *self.kubelet.lock() = kubelet.version;
        self.programs.start(programs::kubelet(kubelet, self.container.address)).await
    }

    pub async fn start_kube_proxy(&self, program: &Path, gates: &Gates) -> Result<()> {
        let gates = self.known_gates("kube-proxy", program, gates).await?;
        self.programs.start(programs::kube_proxy(program, self.container.address, &gates)).await
    }

    async fn known_gates(&self, name: &str, program: &Path, gates: &Gates) -> Result<Gates> {
        if gates.is_empty() {
            return Ok(Gates::new());
        }
        let ask = r#"(AWS_EC2_METADATA_DISABLED=true exec -a "$1" "$2" --help) 2>&1 || true"#;
        let help = self.container.shell.run(ask, &[name, &self.container.program(program).await?]).await?;
        ensure!(help.contains("=true|false"), "`{name} --help` lists no feature gates:\n{help}");
        Ok(programs::known_gates(gates, &help))
    }

    pub async fn until_open(&self, api: &Api) -> Result<()> {
        self.until(&format!("the node {} to be ready", self.name()), || node::open(api, self)).await
    }

    /// Waits for something that its kubelet should bring about. A boot that fails has no artifacts, so the error has to
    /// hold what the kubelet said.
    pub async fn until<F: Future<Output = Result<()>>>(&self, what: &str, check: impl Fn() -> F) -> Result<()> {
        let Err(error) = self.programs.until(what, check).await else { return Ok(()) };
        match self.programs.last_lines_of("kubelet").await {
            Some(lines) if self.programs.fault().await.is_none() => {
                bail!("{error:#}; the kubelet's last lines:\n{lines}")
            }
            _ => Err(error),
        }
    }
}

#[async_trait]
impl Node for HybridNode {
    fn name(&self) -> &str {
        &self.container.shell.name
    }

    fn role(&self) -> &str {
        &self.role
    }

    fn kubelet(&self) -> Version {
        *self.kubelet.lock()
    }

    fn shell(&self) -> Option<&NodeShell> {
        Some(&self.container.shell)
    }

    async fn stop(&self) -> Result<()> {
        let names: &[&str] = if self.is_control_plane() { &["kubelet"] } else { &["kubelet", "kube-proxy"] };
        for name in names {
            let stopped = self.programs.stop(name).await;
            self.stopped.lock().extend(stopped);
        }
        Ok(())
    }

    async fn start(&self) -> Result<()> {
        let stopped = std::mem::take(&mut *self.stopped.lock());
        for component in stopped {
            self.programs.start(component).await?;
        }
        Ok(())
    }
}
