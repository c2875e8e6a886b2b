//! Spares an old kubelet five seconds of every start.
//!
//! Whatever its runtime, it asks Docker where that keeps its files, once a second, and then assumes the usual folder.
//! This names that folder at once. The answer has no version, so the kubelet takes no further interest.

use anyhow::Result;
use bytes::Bytes;
use http::Response;
use http_body_util::Full;

use crate::cluster::engine::HostAddress;
use crate::cluster::server::Server;

pub async fn start(host: HostAddress) -> Result<Server> {
    let answer = Bytes::from_static(br#"{"DockerRootDir": "/var/lib/docker"}"#);
    Server::start(host, move |_| std::future::ready(Ok(Response::new(Full::new(answer.clone()))))).await
}
