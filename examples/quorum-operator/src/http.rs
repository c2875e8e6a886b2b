//! The HTTP server that the webhooks and the member program share.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

/// Answers requests with a status and a JSON body.
pub trait Handler: Send + Sync + 'static {
    fn handle(&self, method: &Method, path: &str, body: &[u8]) -> (StatusCode, Value);
}

/// Loads `tls.crt` and `tls.key` from a folder.
pub fn tls(dir: &Path, provider: CryptoProvider) -> Result<TlsAcceptor> {
    let (certificate, key) = (dir.join("tls.crt"), dir.join("tls.key"));
    let chain = CertificateDer::pem_file_iter(&certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("reading {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(&key).with_context(|| format!("reading {}", key.display()))?;
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(Arc::new(config).into())
}

/// Serves until the listener fails. A connection that fails is only logged.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, handler: impl Handler) -> Result<()> {
    let handler = Arc::new(handler);
    loop {
        let (stream, peer) = listener.accept().await?;
        let (tls, handler) = (tls.clone(), handler.clone());
        tokio::spawn(async move {
            let connection = async {
                match tls {
                    Some(tls) => answer(tls.accept(stream).await.context("TLS handshake")?, &*handler).await,
                    None => answer(stream, &*handler).await,
                }
            };
            if let Err(error) = connection.await {
                eprintln!("connection from {peer}: {error:#}");
            }
        });
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, handler: &impl Handler) -> Result<()> {
    let service = service_fn(|request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let (status, reply) = handler.handle(&head.method, head.uri.path(), &body.collect().await?.to_bytes());
        let response = Response::builder().status(status).header("content-type", "application/json");
        anyhow::Ok(response.body(Full::new(Bytes::from(reply.to_string())))?)
    });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}
