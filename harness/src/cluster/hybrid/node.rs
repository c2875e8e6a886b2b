//! One node: containerd, a kubelet and kube-proxy, and its Node object.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use kubematrix_core::object::{self, list, text};
use kubematrix_core::version::Version;
use serde_json::{Value, json};

use super::container::{NodeContainer, Shell};
use super::programs::{self, Gates, Kubelet};
use super::{addresses, credentials};
use crate::api::Api;
use crate::cluster::Context;
use crate::cluster::plane::Components;
use crate::cluster::plane::certificates::Authority;

const NODES: &str = "/api/v1/nodes";
const NOT_READY: &str = "node.kubernetes.io/not-ready";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub struct Node {
    pub container: Arc<NodeContainer>,
    pub programs: Components,
    /// The control plane's node is 0.
    number: u32,
}

pub fn role(number: u32) -> String {
    match number {
        0 => "control-plane".into(),
        1 => "worker".into(),
        _ => format!("worker{number}"),
    }
}

impl Node {
    /// Sets a new container up and starts its runtime. `network` holds the arguments of `setup.sh`.
    pub async fn start(
        context: &Context,
        container: Arc<NodeContainer>,
        number: u32,
        network: &[String],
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
        let node = Self { programs: Components::new(container.clone(), dir), container, number };
        node.programs.start(programs::containerd()).await?;
        Ok(node)
    }

    pub fn shell(&self) -> &Shell {
        &self.container.shell
    }

    pub fn name(&self) -> &str {
        &self.shell().name
    }

    pub fn role(&self) -> String {
        role(self.number)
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
        let list = "until ctr --namespace=k8s.io --connect-timeout=200ms images list --quiet 2>/dev/null; do :; done";
        let listed = tokio::select! {
            listed = self.shell().run(list, &[]) => listed.context("containerd does not answer")?,
            fault = self.programs.death() => bail!(fault),
        };
        Ok(listed.lines().map(String::from).collect())
    }

    /// Left packed, layers suit whichever snapshotter the node uses.
    pub async fn load_image(&self, image: &str) -> Result<()> {
        let import =
            ["exec", "--interactive", self.name(), "ctr", "--namespace=k8s.io", "images", "import", "--no-unpack", "-"];
        self.shell().engine.pipe(&["save", "--", image], &import).await.with_context(|| format!("cannot load {image}"))
    }

    /// Makes the Node object. A kubelet that finds a range for its Pods there reports itself ready at once.
    /// The control plane's node takes ordinary Pods only if there is no other.
    pub async fn register(&self, api: &Api, has_workers: bool) -> Result<()> {
        let mut node = json!({"metadata": {"name": self.name()}, "spec": {"podCIDR": addresses::pods_of(self.number)}});
        if self.number == 0 {
            node["metadata"]["labels"] = json!({CONTROL_PLANE: ""});
            node["spec"]["taints"] =
                json!(has_workers.then(|| [json!({"key": CONTROL_PLANE, "effect": "NoSchedule"})]));
        }
        api.create(NODES, &node).await.map(drop).context("cannot create a Node")
    }

    /// Starts a kubelet, in place of the running one. Containers outlive that.
    pub async fn start_kubelet(&self, kubelet: &Kubelet<'_>) -> Result<()> {
        let gates = self.known_gates("kubelet", kubelet.program, kubelet.gates).await?;
        let config = programs::kubelet_config(kubelet, &gates);
        fs::write(self.programs.dir().join(programs::KUBELET_CONFIG), config.to_string())?;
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
        let help = self.shell().run(ask, &[name, &self.container.program(program).await?]).await?;
        ensure!(help.contains("=true|false"), "`{name} --help` lists no feature gates:\n{help}");
        Ok(programs::known_gates(gates, &help))
    }

    /// Waits until a kubelet of this version has reported the node ready.
    pub async fn until_ready(&self, api: &Api, kubelet: Version) -> Result<()> {
        let is_ready = || async {
            let node = api.get(&format!("{NODES}/{}", self.name())).await?;
            let reported = text(&node["status"]["nodeInfo"]["kubeletVersion"]);
            ensure!(reported.parse() == Ok(kubelet), "its kubelet is `{reported}`, not {kubelet}");
            let ready = object::condition(&node, "Ready").unwrap_or(&Value::Null);
            ensure!(ready["status"] == "True", "{}", object::describe_condition(ready));
            Ok(())
        };
        self.until(&format!("the node {} was not ready", self.name()), is_ready).await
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

    /// Takes off the taints of a node that was not ready, which the controller manager would take seconds to do.
    pub async fn open(&self, api: &Api) -> Result<()> {
        let path = format!("{NODES}/{}", self.name());
        let untaint = || async {
            let node = api.get(&path).await?;
            let taints = list(&node["spec"]["taints"]);
            let kept: Vec<&Value> = taints.iter().filter(|taint| taint["key"] != NOT_READY).collect();
            if kept.len() < taints.len() {
                let metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
                api.merge(&path, &json!({"metadata": metadata, "spec": {"taints": kept}})).await?;
            }
            Ok(())
        };
        self.programs.until(&format!("the node {} kept its taint", self.name()), untaint).await
    }
}
