use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use quorum_operator::{controller::Operator, http, preflight, service::Compare, voting::Exclude, webhook::Webhooks};
use tokio::net::TcpListener;

/// Runs a StatefulSet of quorum-member, and its Service, for each Store.
#[derive(Parser)]
struct Args {
    /// The folder with tls.crt and tls.key. Without it no webhook is served
    #[arg(long, env = "CERT_DIR")]
    cert_dir: Option<PathBuf>,
    /// The address of the webhooks
    #[arg(long, env = "SERVE_ADDR", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,
    /// Call the store here, not at its first member's Pod: for an operator outside the cluster
    #[arg(long)]
    store_address: Option<SocketAddr>,
    /// How to exclude several members from voting
    #[arg(long, default_value = "together")]
    exclude: Exclude,
    /// How to tell whether a store's Service has to be written
    #[arg(long, default_value = "own-fields")]
    compare: Compare,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    #[expect(deprecated, reason = "ring lacks post-quantum algorithms, but it is what kube is built with")]
    let provider = rustls::crypto::ring::default_provider();
    provider.clone().install_default().expect("nothing has installed a provider yet");
    let client = kube::Client::try_default().await?;
    preflight::require_stores(&client).await?;

    // Listing Stores may already need the conversion webhook, so it listens first.
    let webhooks = match &args.cert_dir {
        Some(dir) => {
            let listener = TcpListener::bind(args.listen).await.with_context(|| format!("binding {}", args.listen))?;
            Some(http::serve(listener, Some(http::tls(dir, provider)?), Webhooks))
        }
        None => None,
    };
    let operator = Operator { client, exclude: args.exclude, compare: args.compare, store_address: args.store_address };
    eprintln!("watching stores");
    tokio::select! {
        () = operator.run() => Ok(()),
        Some(ended) = futures::future::OptionFuture::from(webhooks) => ended,
    }
}
