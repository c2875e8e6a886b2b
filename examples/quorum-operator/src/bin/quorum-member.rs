use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use clap::Parser;
use quorum_operator::{
    http,
    member::{Member, PORT, Release},
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

/// A member of a replicated store that only keeps track of who may vote.
#[derive(Parser)]
struct Args {
    /// The store's name. Its members are NAME-0, NAME-1 and so on
    #[arg(long, value_name = "NAME")]
    store: String,
    /// The release of the store to behave like
    #[arg(long, default_value = "7.0.1")]
    release: Release,
    /// The address to serve on
    #[arg(long, default_value_t = (Ipv4Addr::UNSPECIFIED, PORT).into())]
    listen: SocketAddr,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    // A container's first process ignores SIGTERM unless it asks for it.
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("binding {}", args.listen))?;
    eprintln!("listening on {}", args.listen);
    tokio::select! {
        ended = http::serve(listener, None, Member::new(args.store, args.release)) => ended,
        _ = terminate.recv() => Ok(()),
    }
}
