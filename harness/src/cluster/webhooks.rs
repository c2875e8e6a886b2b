//! The proxy through which an API server reaches webhooks that run on this host.
//!
//! With `HTTPS_PROXY` set, the server asks the proxy for `service.namespace.svc`, so manifests need no change.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::host;

const HEAD_LIMIT: u64 = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Service {
    pub namespace: String,
    pub name: String,
}

impl Service {
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }
}

/// For each host, its program and the switch that closes its connections.
type Routes = Arc<Mutex<HashMap<String, (SocketAddr, CancellationToken)>>>;

pub struct Proxy {
    address: SocketAddr,
    credentials: String,
    routes: Routes,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Listens on a free port. It refuses callers without its password, and every host that has no route.
    pub async fn start(ip: IpAddr) -> std::io::Result<Self> {
        let listener = TcpListener::bind((ip, 0)).await?;
        let (address, credentials, routes) =
            (listener.local_addr()?, format!("apiserver:{}", host::secret()), Routes::default());
        let (password, shared) = (BASE64_STANDARD.encode(&credentials), routes.clone());
        let listener = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                connections.spawn(tunnel(caller, password.clone(), shared.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, credentials, routes, _listener: AbortOnDropHandle::new(listener) })
    }

    /// The value for `HTTPS_PROXY`.
    pub fn url(&self) -> String {
        format!("http://{}@{}", self.credentials, self.address)
    }

    pub fn route(&self, service: &Service, to: Option<SocketAddr>) {
        let mut routes = self.routes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, connections)) = routes.remove(&service.host()) {
            connections.cancel();
        }
        routes.extend(to.map(|to| (service.host(), (to, CancellationToken::new()))));
    }
}

async fn tunnel(caller: TcpStream, password: String, routes: Routes) -> std::io::Result<()> {
    let mut caller = BufReader::new(caller);
    let mut head = String::new();
    let mut limited = (&mut caller).take(HEAD_LIMIT);
    while limited.read_line(&mut head).await? > 0 && !head.ends_with("\r\n\r\n") {}
    let host = head.strip_prefix("CONNECT ").and_then(|rest| rest.split(':').next()).unwrap_or_default();
    let route = routes.lock().unwrap_or_else(PoisonError::into_inner).get(host).cloned();
    // The API server puts the reason phrase into its error message.
    let refusal = match route {
        _ if !head.contains(&password) => "407 Proxy Authentication Required",
        None => "502 nothing serves this webhook: the node is simulated and no `start` step has `serve` for it",
        Some((address, closed)) => match TcpStream::connect(address).await {
            Err(_) => "502 connection refused: the program that serves this webhook is not listening",
            Ok(mut program) => {
                program.set_nodelay(true)?;
                caller.get_ref().set_nodelay(true)?;
                caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                closed.run_until_cancelled(tokio::io::copy_bidirectional(&mut caller, &mut program)).await;
                return Ok(());
            }
        },
    };
    caller.write_all(format!("HTTP/1.1 {refusal}\r\nContent-Length: 0\r\n\r\n").as_bytes()).await
}
