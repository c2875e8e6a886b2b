//! A running kind cluster.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context as _, Result, anyhow, ensure};
use async_trait::async_trait;
use kubematrix_core::version::{Version, Wanted};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::config::{self, AUDIT_LOG, AUDIT_POLICY};
use super::nodes::{KindNode, Nodes};
use super::{Kind, add_ons, network, upgrade};
use crate::api::Api;
use crate::cluster::engine::{Engine, Family, SLOW, docker};
use crate::cluster::routing::Routing;
use crate::cluster::webhooks::Service;
use crate::cluster::{Access, Cluster, Node, Spec, audit, node, wait};
use crate::host::Child;

pub struct KindCluster {
    site: Site,
    access: RwLock<Access>,
    audit_log: Option<PathBuf>,
    routing: OnceCell<Routing>,
    /// For each node, a `docker wait` that ends when it stops.
    waiters: Mutex<Vec<(String, Child)>>,
}

/// What exists from before the cluster boots. The containers go before the folder that they use.
struct Site {
    family: Family,
    dir: TempDir,
    kind: Kind,
    program: PathBuf,
    nodes: Nodes,
    /// False for a cluster that is to get its network from a scenario, and cannot be ready before.
    networked: bool,
}

impl Site {
    /// A kind command for this cluster, which never sees the user's kubeconfig.
    fn kind(&self, verb: [&str; 2]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(verb).args(["--name", self.family.name()]).current_dir(&self.kind.0.context.config.root);
        command.env("KUBECONFIG", self.dir.path().join("kubeconfig")).env("KIND_EXPERIMENTAL_PROVIDER", "docker");
        command
    }

    async fn create(&self, image: &str, version: Version) -> Result<Access> {
        let mut create = self.kind(["create", "cluster"]);
        create.args(["--retain", "--image", image, "--config"]).arg(self.dir.path().join("kind.yaml"));
        tokio::select! {
            created = self.nodes.engine.run(&mut create, SLOW) => created?,
            log = self.nodes.crash_loop() => return Err(anyhow!(log)),
        };
        self.nodes.mend_dns_rules().await;
        let kubeconfig: Value = serde_yaml::from_slice(&std::fs::read(self.dir.path().join("kubeconfig"))?)?;
        let api = Api::connect(&kubeconfig).await?;
        let shells: Vec<_> = self.nodes.all.iter().map(|node| &node.shell).collect();
        let images = node::load_configured_images(&self.kind.0.context, &shells);
        let (kubectl, ..) = tokio::try_join!(self.kubectl(version), images, self.ready(&api, version))?;
        Ok(Access { api, kubeconfig: kubeconfig.into(), kubectl, version })
    }

    async fn ready(&self, api: &Api, version: Version) -> Result<()> {
        until_healthy(api).await?;
        let reported = api.version().await?;
        ensure!(reported == version, "the API server reports version {reported}, not {version}");
        for node in &self.nodes.all {
            self.until_open(api, node).await?;
        }
        if self.networked {
            wait::until("the cluster's add-ons", || add_ons::check(api)).await?;
        }
        Ok(())
    }

    async fn until_open(&self, api: &Api, node: &KindNode) -> Result<()> {
        let check = || async {
            match self.networked {
                true => node::open(api, node).await,
                false => node::check_joined(api, node).await.map(drop),
            }
        };
        wait::until(&format!("the node {} to be ready", node.name()), check).await
    }

    /// The node's own, where this host can run it.
    async fn kubectl(&self, version: Version) -> Result<PathBuf> {
        if !cfg!(target_os = "linux") {
            let store = &self.kind.0.context.store;
            let located = store.locate_kubectl(Wanted::minor(version.minor), None).await?;
            return store.kubectl(&located).await;
        }
        let folder = self.dir.path().join(version.to_string());
        std::fs::create_dir(&folder)?;
        let (source, copy) = (format!("{}:/usr/bin/kubectl", self.nodes.first().name), folder.join("kubectl"));
        self.nodes.engine.run(docker(["cp", "--follow-link", &source]).arg(&copy), SLOW).await?;
        Ok(copy)
    }
}

async fn until_healthy(api: &Api) -> Result<()> {
    wait::until("a healthy API server", || async { Ok(api.get_text("/healthz").await.map(drop)?) }).await
}

/// Makes the volume that all nodes share, and returns its folder. kind mounts only folders, and one of this host would
/// be left with files that are not the user's to remove.
async fn make_claims_folder(engine: &Engine, family: &Family) -> Result<String> {
    let name = family.member("claims");
    engine.ask(&["volume", "create", &name]).await?;
    engine.ask(&["volume", "inspect", "--format", "{{.Mountpoint}}", &name]).await
}

impl KindCluster {
    pub async fn boot(kind: Kind, spec: &Spec) -> Result<Self> {
        let choice = kind.obtain(spec.version).await?;
        kind.0.network.get_or_init(|| network::prepare(&choice.engine)).await;
        let dir = kind.0.context.workdir.folder("kind")?;
        let shared = dir.path().join("shared");
        let family = Family::create();
        let claims = make_claims_folder(&choice.engine, &family).await?;
        let config = config::generate(spec.version, &spec.settings, &shared, &claims)?;
        std::fs::write(dir.path().join("kind.yaml"), serde_yaml::to_string(&config)?)?;
        std::fs::create_dir(&shared)?;
        std::fs::write(shared.join(AUDIT_POLICY), audit::policy().to_string())?;
        std::fs::write(shared.join(config::TOKENS), audit::callers::token_lines("kubernetes-admin"))?;
        // Made here so that it is ours to read; the server runs as root.
        let audit_log = shared.join(AUDIT_LOG);
        std::fs::write(&audit_log, "")?;

        let nodes = Nodes::of(choice.engine, &family, &config, spec.version, shared)?;
        let networked = config["networking"]["disableDefaultCNI"] != true;
        let site = Site { family, dir, kind, program: choice.program, nodes, networked };
        let access = match site.create(&choice.image.name, spec.version).await {
            Ok(access) => access,
            Err(error) => {
                let last_words = site.nodes.last_words().await;
                site.family.remove().await?;
                return Err(anyhow!("{error:#}\n{last_words}"));
            }
        };
        let mut waiters = Vec::new();
        for node in &site.nodes.all {
            let mut wait = docker(["wait", node.name()]);
            wait.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            waiters.push((node.name().to_owned(), Child::spawn(&mut wait)?));
        }
        let audited = !config::overrides_audit(&spec.settings) && audit_log.metadata()?.len() > 0;
        let audit_log = audited.then_some(audit_log);
        Ok(Self { site, access: access.into(), audit_log, routing: OnceCell::new(), waiters: waiters.into() })
    }

    async fn start_routing(&self) -> Result<Routing> {
        let api = self.access().api;
        let nodes = &self.site.nodes;
        let mut machines: Vec<String> = nodes.all.iter().map(|node| node.name().into()).collect();
        machines.push(self.site.family.member("external-load-balancer"));
        let routing = Routing::start(nodes.first(), &machines, api.clone()).await?;
        nodes.restart("kube-apiserver", &routing.variables).await?;
        until_healthy(&api).await?;
        // It would otherwise wait out the delay of its failed watches.
        self.restart_controllers().await?;
        Ok(routing)
    }
}

#[async_trait]
impl Cluster for KindCluster {
    fn access(&self) -> Access {
        self.access.read().clone()
    }

    async fn fault(&self) -> Option<String> {
        let mut waiters = self.waiters.lock();
        waiters.iter_mut().find_map(|(node, wait)| wait.exited().map(|_| format!("the node {node} has stopped")))
    }

    fn nodes(&self) -> Vec<&dyn Node> {
        self.site.nodes.all.iter().map(|node| node as &dyn Node).collect()
    }

    async fn upgrade(&self, to: Version) -> Result<()> {
        let (site, api) = (&self.site, self.access().api);
        let variables = self.routing.get().map_or(&[][..], |routing| &routing.variables);
        upgrade::control_plane(&site.nodes, &site.family, &site.kind.obtain(to).await?.image, variables).await?;
        let (kubectl, ()) = tokio::try_join!(site.kubectl(to), site.ready(&api, to))?;
        let mut access = self.access.write();
        (access.version, access.kubectl) = (to, kubectl);
        Ok(())
    }

    async fn replace_kubelet(&self, name: &str, kubelet: Version) -> Result<()> {
        let node = self.site.nodes.all.iter().find(|node| node.name() == name).context("it is not of this cluster")?;
        upgrade::kubelet(node, kubelet).await?;
        self.site.until_open(&self.access().api, node).await
    }

    async fn restart_controllers(&self) -> Result<()> {
        self.site.nodes.restart("kube-controller-manager", &[]).await
    }

    fn audit_log(&self) -> Option<PathBuf> {
        self.audit_log.clone()
    }

    async fn route(&self, service: &Service, to: Option<SocketAddr>) -> Result<()> {
        if to.is_some() || self.routing.initialized() {
            self.routing.get_or_try_init(|| self.start_routing()).await?.proxy.route(service, to);
        }
        Ok(())
    }

    async fn export_logs(&self, into: &Path) -> Result<()> {
        let mut export = self.site.kind(["export", "logs"]);
        self.site.nodes.engine.run(export.arg(std::path::absolute(into)?), SLOW).await.map(drop)
    }

    async fn teardown(&self) -> Result<()> {
        self.site.family.remove().await
    }
}
