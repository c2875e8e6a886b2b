//! How containers reach this host, and whether they do.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Engine;
use crate::host;

/// Prints what a host and port send. A node has bash, and a base image has that or busybox.
const READ_FROM: &str = r#"
    command -v bash >/dev/null || exec nc -w 10 "$1" "$2"
    exec timeout 10 bash -c 'cat <"/dev/tcp/$0/$1"' "$1" "$2"
"#;

/// Where containers find this host.
#[derive(Clone, Copy, Debug)]
pub struct HostAddress {
    /// What to listen on.
    pub listen: IpAddr,
    /// What containers call it, if that is not the address itself.
    pub alias: Option<&'static str>,
}

impl HostAddress {
    /// For programs that run on this host themselves.
    pub const LOOPBACK: Self = Self { listen: IpAddr::V4(Ipv4Addr::LOCALHOST), alias: None };

    /// What containers connect to.
    pub fn name(&self) -> String {
        self.alias.map_or_else(|| self.listen.to_string(), String::from)
    }
}

impl Engine {
    /// On Linux that is the gateway of the container's network. An engine in a virtual machine forwards a name to
    /// this host's loopback instead.
    pub async fn host_address(&self, container: &str) -> Result<HostAddress> {
        let by_name = HostAddress { alias: Some("host.docker.internal"), ..HostAddress::LOOPBACK };
        // Another engine on this host may have a bridge with the same address as the virtual machine's.
        if self.facts.is_desktop() {
            return Ok(by_name);
        }
        let format = "{{range .NetworkSettings.Networks}}{{println .Gateway}}{{end}}";
        for line in self.ask(&["container", "inspect", "--format", format, container]).await?.lines() {
            if let Ok(listen) = line.parse()
                && TcpListener::bind((listen, 0)).await.is_ok()
            {
                return Ok(HostAddress { listen, alias: None });
            }
        }
        Ok(by_name)
    }

    /// Fails, with the remedy, unless a container's calls arrive on this host. That a connection is accepted proves
    /// nothing, since a rule in the container may have sent it elsewhere.
    pub async fn check_reach(&self, container: &str, host: HostAddress) -> Result<()> {
        let listener = TcpListener::bind((host.listen, 0)).await?;
        let port = listener.local_addr()?.port().to_string();
        let token = host::secret();
        let greeting = token.clone();
        let _greeter = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((mut caller, _)) = listener.accept().await {
                let _ = caller.write_all(greeting.as_bytes()).await;
            }
        }));
        let name = host.name();
        let heard = self.ask(&["exec", container, "sh", "-c", READ_FROM, "-", &name, &port]).await;
        let arrives = heard.is_ok_and(|heard| heard == token);
        tracing::debug!("{container} reaches this host at {name}: {arrives}");
        ensure!(
            arrives,
            "the cluster cannot connect to this host at {name}; let the host's firewall accept connections from \
             Docker's bridges, or use the backend `process`"
        );
        Ok(())
    }
}
