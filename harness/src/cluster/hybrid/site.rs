//! A cluster's nodes, as the place where its control plane runs.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures::future::try_join_all;
use kubematrix_core::catalog;
use kubematrix_core::version::{Version, Wanted};
use nix::unistd::{getegid, geteuid};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::addresses::{self, Services};
use super::container::{API_PORT, NodeContainer};
use super::node::HybridNode;
use super::programs::{self, Gates, Kubelet};
use super::relay::Relay;
use super::{Choice, credentials, no_docker};
use crate::api::Api;
use crate::cluster::engine::{Family, HostAddress};
use crate::cluster::plane::certificates::Authority;
use crate::cluster::plane::{Component, Launch, Launcher, Network, RealNodes, Running};
use crate::cluster::server::Server;
use crate::cluster::webhooks::Fallback;
use crate::cluster::{Context, Node, NodeShell, Spec, node, routing};
use crate::host;

/// The containers go before the folders that they use.
pub struct Site {
    pub family: Family,
    /// The control plane's comes first.
    pub nodes: Vec<HybridNode>,
    pub services: Services,
    /// Why a node cannot connect to this host, if it cannot.
    reach_host: Result<(), String>,
    context: Arc<Context>,
    host: HostAddress,
    reach: SocketAddr,
    no_docker: Server,
    gates: Gates,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How long it was until the first API server was healthy.
    joined_after: Option<Duration>,
    relays: Vec<Relay>,
}

impl Site {
    /// Starts the containers and their runtimes.
    pub async fn start(context: &Arc<Context>, choice: &Choice, spec: &Spec) -> Result<Self> {
        let started = Instant::now();
        let services = Services::of(&spec.settings)?;
        let family = Family::create();
        let claims = family.member("claims");
        let containers = try_join_all((0..=spec.settings.workers).map(|number| {
            let shell = NodeShell { engine: choice.engine.clone(), name: family.member(&node::role(number)) };
            NodeContainer::start(context, shell, &choice.image.name, &claims, number == 0)
        }));
        let containers: Vec<_> = containers.await?.into_iter().map(Arc::new).collect();
        let nodes = try_join_all((0..).zip(&containers).map(async |(number, container)| {
            let others = (0..).zip(&containers).filter(|(other, _)| *other != number);
            let routes = others.flat_map(|(other, node)| [addresses::pods_of(other), node.address.to_string()]);
            let network: Vec<String> =
                [addresses::PODS.into(), services.range.clone()].into_iter().chain(routes).collect();
            HybridNode::set_up(context, container.clone(), number, &network, choice.kubelet).await
        }));
        let first = &containers[0];
        let (nodes, host, port) =
            tokio::try_join!(nodes, choice.engine.host_address(&first.shell.name), first.published_port())?;
        let no_docker = no_docker::start(host).await?;
        let reach_host = choice.engine.check_reach(&first.shell.name, host).await;
        Ok(Self {
            reach_host: reach_host.map_err(|error| format!("{error:#}")),
            no_docker,
            family,
            nodes,
            services,
            context: context.clone(),
            host,
            reach: (Ipv4Addr::LOCALHOST, port).into(),
            gates: spec.settings.feature_gates.clone(),
            started,
            state: Mutex::default(),
        })
    }

    pub fn first(&self) -> &HybridNode {
        &self.nodes[0]
    }

    /// Where nodes and Pods reach the API server.
    pub fn server(&self) -> SocketAddr {
        (self.first().container.address, API_PORT).into()
    }

    fn ensure_reaches_host(&self) -> Result<()> {
        self.reach_host.clone().map_err(|why| anyhow!(why))
    }

    /// Starts a kubelet on a node, under an API server of the version `server`.
    pub async fn start_kubelet(&self, node: &HybridNode, kubelet: Version, server: Version) -> Result<()> {
        let program = self.context.kubelet(kubelet).await?;
        let mut gates: Gates = catalog::kubelet_gates_off(kubelet, server).map(|name| (name.into(), false)).collect();
        gates.extend(self.gates.clone());
        let asks_docker = self.reach_host.is_ok() && catalog::behaviour().kubelet_asks_docker.contains(kubelet);
        let docker = asks_docker.then_some(self.no_docker.address.as_str());
        let (dns, is_relayed) = (self.services.dns, !self.state.lock().relays.is_empty());
        let boot_time = self.state.lock().joined_after.unwrap_or_default();
        let recipe = Kubelet { program: &program, version: kubelet, dns, gates: &gates, docker, is_relayed, boot_time };
        node.start_kubelet(&recipe).await
    }

    /// Points a node's kubelet at a relay of its own.
    async fn relay(&self, node: &HybridNode) -> Result<()> {
        self.ensure_reaches_host()?;
        let file = node.programs.dir().join(programs::KUBELET_KUBECONFIG);
        let mut direct: Value = serde_json::from_slice(&std::fs::read(&file)?)?;
        direct["clusters"][0]["cluster"]["server"] = format!("https://{}", self.reach).into();
        let relay = Relay::start(self.host, Api::connect(&direct).await?.as_the_cluster()).await?;
        std::fs::write(&file, credentials::kubeconfig_of(json!({"server": relay.url}), json!({})).to_string())?;
        self.state.lock().relays.push(relay);
        Ok(())
    }
}

#[async_trait]
impl Launch for Arc<Site> {
    /// What the control plane writes has to be ours to remove.
    async fn launch(&self, component: &Component, dir: &Path) -> Result<Box<dyn Running>> {
        let mut component = component.clone();
        if self.reach_host.is_ok() {
            // The proxy is for webhooks. Kubelets, Pods and Services are called by address.
            component.env.retain(|(name, _)| !["HTTP_PROXY", "NO_PROXY"].contains(name));
            component.env.push(("NO_PROXY", routing::ALL_ADDRESSES.join(",")));
        } else {
            component.env.retain(|(name, _)| !host::PROXY_VARIABLES.contains(name));
        }
        self.first().container.launch_as(&format!("{}:{}", geteuid(), getegid()), &component, dir).await
    }
}

#[async_trait]
impl Launcher for Arc<Site> {
    async fn network(&self) -> Result<Network> {
        Ok(Network {
            listen: (Ipv4Addr::UNSPECIFIED, API_PORT).into(),
            reach: self.reach,
            host: self.host,
            own_loopback: true,
        })
    }

    async fn check_reach(&self, host: HostAddress) -> Result<()> {
        self.ensure_reaches_host()?;
        let shell = &self.first().container.shell;
        shell.engine.check_reach(&shell.name, host).await
    }

    fn real_nodes(&self) -> Option<&dyn RealNodes> {
        Some(&**self)
    }
}

#[async_trait]
impl RealNodes for Site {
    fn write_credentials(&self, dir: &Path, authority: &Authority) -> Result<()> {
        credentials::write_for_server(dir, authority, [self.server().ip(), self.services.api.into()])?;
        let server = format!("https://{}", self.server());
        self.nodes.iter().try_for_each(|node| node.write_credentials(authority, &server))
    }

    fn webhooks(&self, api: &Api) -> Fallback {
        routing::back_to(self.first().name(), api.as_the_cluster())
    }

    /// kube-proxy is upgraded with the control plane, as kubeadm does it.
    async fn join(&self, api: &Api, version: Version) -> Result<()> {
        if self.state.lock().joined_after.is_none() {
            self.state.lock().joined_after = Some(self.started.elapsed());
            let lacks_fields = |minor| catalog::behaviour().lacks_fields_of_kubelets.overlaps(Wanted::minor(minor));
            for node in &self.nodes {
                node.register(api, self.nodes.len() > 1).await?;
                if lacks_fields(version.minor) && !lacks_fields(node.kubelet().minor) {
                    self.relay(node).await?;
                }
            }
            try_join_all(self.nodes.iter().map(|node| self.start_kubelet(node, node.kubelet(), version))).await?;
        }
        let proxy = self.context.kube_proxy(version).await?;
        try_join_all(self.nodes.iter().map(|node| node.start_kube_proxy(&proxy, &self.gates))).await.map(drop)
    }
}
