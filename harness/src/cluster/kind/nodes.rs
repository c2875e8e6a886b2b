//! The nodes of a kind cluster, in which systemd runs the kubelet and the kubelet runs the control plane.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use kubematrix_core::object::{list, text};
use kubematrix_core::version::Version;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::config::SHARED;
use crate::cluster::engine::{Engine, Family};
use crate::cluster::{Node, NodeShell, node};
use crate::host;

const START_MARK: &str = "KUBEMATRIX_START";
/// The kubelet restarts a static Pod whose manifest has changed, with none of the delay that follows a crash.
/// The old process is killed, since an API server would drain for half a minute.
const REPLACE_STATIC_POD: &str = r#"
    old=$(pidof "$1" || true)
    cp "$2" /etc/kubernetes/next.yaml
    mv /etc/kubernetes/next.yaml "/etc/kubernetes/manifests/$1.yaml"
    [[ -z $old ]] || kill -KILL $old || true
    until grep -qsF "$3" /proc/[0-9]*/environ; do sleep 0.1; done
"#;
/// Prints the last lines of a control-plane component that has failed three times.
const CRASH_LOG: &str = r#"
    for third in /var/log/pods/kube-system_{kube-apiserver,kube-controller-manager,kube-scheduler}-*/*/[3-9].log; do
        [[ -s $third ]] || continue
        said=$(cut -d ' ' -f 4- "$third")
        grep -qiE '^error:|^F[0-9]{4} |command failed' <<<"$said" || continue
        echo "$(basename "${third%/*}") keeps failing:"
        grep -iE '^error:' <<<"$said" || tail -n 12 <<<"$said"
        break
    done
"#;
/// The images of kind v0.17 and older rewrite the engine's DNS rules with an iptables that cannot read their port where
/// the host's is newer (kind#3054). All traffic to this host then goes to the resolver. Sound rules are not affected.
const MEND_DNS_RULES: &str = r#"
    iptables --wait -t nat -L DOCKER_OUTPUT -n &>/dev/null || exit 0
    for protocol in tcp udp; do
        iptables --wait -t nat -I DOCKER_OUTPUT -p $protocol ! --dport 53 -j RETURN
    done
"#;

pub struct KindNode {
    pub shell: NodeShell,
    pub kubelet: Mutex<Version>,
    role: String,
}

#[async_trait]
impl Node for KindNode {
    fn name(&self) -> &str {
        &self.shell.name
    }

    fn role(&self) -> &str {
        &self.role
    }

    fn kubelet(&self) -> Version {
        *self.kubelet.lock()
    }

    fn shell(&self) -> Option<&NodeShell> {
        Some(&self.shell)
    }

    async fn stop(&self) -> Result<()> {
        self.shell.run("systemctl stop kubelet", &[]).await.map(drop)
    }

    async fn start(&self) -> Result<()> {
        self.shell.run("systemctl start kubelet", &[]).await.map(drop)
    }
}

pub struct Nodes {
    pub engine: Arc<Engine>,
    /// Those of the control plane come first.
    pub all: Vec<KindNode>,
    /// The host's side of [`SHARED`].
    shared: PathBuf,
}

impl Nodes {
    /// The nodes that kind makes for a configuration, by the names that it gives them.
    pub fn of(engine: Arc<Engine>, family: &Family, config: &Value, version: Version, shared: PathBuf) -> Result<Self> {
        let workers = list(&config["nodes"]).iter().filter(|node| node["role"] == "worker").count();
        let planes = list(&config["nodes"]).len() - workers;
        ensure!(planes > 0, "`kindConfig.nodes` has no control plane");
        let mut all = Vec::new();
        for (role, count) in [(node::CONTROL_PLANE, planes), ("worker", workers)] {
            for number in 1..=count {
                let role = if number == 1 { role.to_owned() } else { format!("{role}{number}") };
                let shell = NodeShell { engine: engine.clone(), name: family.member(&role) };
                all.push(KindNode { shell, kubelet: version.into(), role });
            }
        }
        Ok(Self { engine, all, shared })
    }

    pub fn first(&self) -> &NodeShell {
        &self.all[0].shell
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &KindNode> {
        self.all.iter().filter(|node| node.is_control_plane())
    }

    /// If that fails, [`Engine::check_reach`] tells the cells that it matters to.
    pub async fn mend_dns_rules(&self) {
        for node in &self.all {
            if let Err(error) = node.shell.run(MEND_DNS_RULES, &[]).await {
                tracing::debug!("the DNS rules of {} stay as they are: {error:#}", node.name());
            }
        }
    }

    /// Restarts a control-plane component with these variables, and returns once the new process runs.
    pub async fn restart(&self, component: &str, variables: &[(&str, String)]) -> Result<()> {
        let restarts = self.control_planes().map(|node| self.restart_on(&node.shell, component, variables));
        try_join_all(restarts).await.map(drop).with_context(|| format!("cannot restart {component}"))
    }

    async fn restart_on(&self, node: &NodeShell, component: &str, variables: &[(&str, String)]) -> Result<()> {
        let manifest = node.run(r#"cat "/etc/kubernetes/manifests/$1.yaml""#, &[component]).await?;
        let mut pod: Value = serde_yaml::from_str(&manifest)?;
        let container = pod.pointer_mut("/spec/containers/0").context("its manifest has no container")?;
        let mark = host::secret();
        let mut env = list(&container["env"]).to_vec();
        for (name, value) in variables.iter().chain([&(START_MARK, mark.clone())]) {
            env.retain(|old| text(&old["name"]) != *name);
            env.push(json!({"name": name, "value": value}));
        }
        container["env"] = env.into();
        let file = format!("{}-{component}.json", node.name);
        std::fs::write(self.shared.join(&file), pod.to_string())?;
        let args = [component, &format!("{SHARED}/{file}"), &format!("{START_MARK}={mark}")];
        self.engine.run(&mut node.command(REPLACE_STATIC_POD, &args), Duration::from_secs(120)).await.map(drop)
    }

    /// Resolves if a component keeps crashing, which kubeadm would take minutes to give up on.
    pub async fn crash_loop(&self) -> String {
        tokio::time::sleep(Duration::from_secs(40)).await;
        loop {
            match self.first().run(CRASH_LOG, &[]).await {
                Ok(log) if !log.is_empty() => return log,
                _ => tokio::time::sleep(Duration::from_secs(10)).await,
            }
        }
    }

    /// What the first node last said, for an error message.
    pub async fn last_words(&self) -> String {
        match self.first().run("journalctl --unit=kubelet --lines=8 --output=cat --no-pager", &[]).await {
            Ok(lines) => format!("the kubelet's last lines:\n{lines}"),
            Err(_) => {
                let console = self.engine.ask(&["logs", "--tail=8", &self.first().name]).await;
                console.map(|lines| format!("the node's last lines:\n{lines}")).unwrap_or_default()
            }
        }
    }
}
