//! An HTTP server on this host, for a part of a cluster to call.

use anyhow::Result;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::engine::HostAddress;

/// It serves until it is dropped.
pub struct Server {
    /// The host and the port, as a node knows them.
    pub address: String,
    _listener: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start<F, B>(
        host: HostAddress,
        answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<Response<B>>> + Send + 'static,
        B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let listener = TcpListener::bind((host.listen, 0)).await?;
        let address = format!("{}:{}", host.name(), listener.local_addr()?.port());
        let listener = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                let _ = caller.set_nodelay(true);
                let connection =
                    http1::Builder::new().serve_connection(TokioIo::new(caller), service_fn(answer.clone()));
                connections.spawn(connection.with_upgrades());
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, _listener: AbortOnDropHandle::new(listener) })
    }
}
