//! Webhook calls from an API server in a node to programs on this host.
//!
//! The API server is given the proxy only when a scenario first asks for a route, so other clusters call their
//! webhooks directly. From then on the proxy hands calls to all other Services back to the node.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use kubematrix_core::object;
use tokio::io::AsyncReadExt;

use super::NodeShell;
use super::engine::{Attached, docker};
use super::webhooks::{Fallback, Proxy};
use crate::api::Api;

/// As `NO_PROXY`, this leaves the proxy only host names.
pub const ALL_ADDRESSES: [&str; 3] = ["0.0.0.0/0", "::/0", "localhost"];

/// Prints one byte once it is connected, and then joins standard input and output to the target.
const TUNNEL: &str = r#"
    exec 3<>"/dev/tcp/$1/$2" || exit
    echo
    cat <&0 >&3 &
    cat <&3 &
    wait -n
    kill $(jobs -p)
"#;

pub struct Routing {
    pub proxy: Proxy,
    /// What makes a component use the proxy for host names, and for nothing else.
    pub variables: Vec<(&'static str, String)>,
}

impl Routing {
    /// `node` is that of an API server, and `machines` are the host names that it must reach directly.
    pub async fn start(node: &NodeShell, machines: &[String], api: Api) -> Result<Self> {
        let address = node.engine.host_address(&node.name).await?;
        node.engine.check_reach(&node.name, address).await?;
        let proxy = Proxy::start(address, back_to(&node.name, api)).await?;
        let direct = ALL_ADDRESSES.into_iter().chain(machines.iter().map(String::as_str));
        let variables = vec![("HTTPS_PROXY", proxy.url()), ("NO_PROXY", direct.collect::<Vec<_>>().join(","))];
        Ok(Self { proxy, variables })
    }
}

/// The fallback that hands calls back to the node from which they come.
pub fn back_to(node: &str, api: Api) -> Fallback {
    let node = node.to_owned();
    Arc::new(move |host, port| {
        let connecting = connect_in(node.clone(), api.clone(), host, port);
        async { connecting.await.map_err(|error| error.to_string()) }.boxed()
    })
}

/// Connects to where the API server would have gone without a proxy.
async fn connect_in(node: String, api: Api, mut host: String, port: u16) -> Result<Attached> {
    if let [name, namespace, "svc"] = host.split('.').collect::<Vec<_>>()[..] {
        let service = api.get(&format!("/api/v1/namespaces/{namespace}/services/{name}")).await?;
        let spec = &service["spec"];
        host = spec["externalName"].as_str().unwrap_or(object::text(&spec["clusterIP"])).into();
    }
    let command = docker(["exec", "--interactive", &node, "bash", "-c", TUNNEL, "-", &host, &port.to_string()]);
    let mut tunnel = Attached::spawn(command)?;
    tunnel.stream.read_u8().await.with_context(|| format!("connection refused by {host}:{port}"))?;
    Ok(tunnel)
}
