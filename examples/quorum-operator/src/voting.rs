//! The operator's client for the store: who may vote.

use std::{net::SocketAddr, ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::ValueEnum;
use http_body_util::{BodyExt, Empty};
use hyper::{Method, Request};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

use crate::member::EXCLUSIONS;

const TIMEOUT: Duration = Duration::from_secs(10);

/// How to exclude several members.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Exclude {
    /// One request with a comma-separated list
    Together,
    /// A request for each member, which every release of the store understands
    OneAtATime,
}

impl Exclude {
    fn lists(self, store: &str, ordinals: Range<i32>) -> Vec<String> {
        let names: Vec<_> = ordinals.rev().map(|ordinal| format!("{store}-{ordinal}")).collect();
        match self {
            Self::Together => vec![names.join(",")],
            Self::OneAtATime => names,
        }
    }
}

/// Takes the vote from members that are about to go, so that the others keep their quorum.
pub(crate) async fn exclude(address: SocketAddr, store: &str, ordinals: Range<i32>, how: Exclude) -> Result<()> {
    for list in how.lists(store, ordinals) {
        call(address, Method::POST, &format!("{EXCLUSIONS}/{list}")).await?;
    }
    Ok(())
}

/// Lets members vote again, before their names are reused.
pub(crate) async fn readmit(address: SocketAddr) -> Result<()> {
    call(address, Method::DELETE, EXCLUSIONS).await
}

async fn call(address: SocketAddr, method: Method, path: &str) -> Result<()> {
    let request = Request::builder().method(&method).uri(format!("http://{address}{path}"));
    let exchange = async {
        let client = Client::builder(TokioExecutor::new()).build_http();
        let (head, body) = client.request(request.body(Empty::<Bytes>::new())?).await?.into_parts();
        eprintln!("{method} {path}: the store answered {}", head.status);
        let body = body.collect().await?.to_bytes();
        ensure!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
        Ok(())
    };
    let outcome = tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
    outcome.with_context(|| format!("{method} {path}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        http,
        member::{Member, Release},
    };

    async fn shrink(release: Release, members: i32, how: Exclude) -> Result<()> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(http::serve(listener, None, Member::new("demo".into(), release)));
        exclude(address, "demo", members..3, how).await
    }

    #[test]
    fn the_highest_ordinals_go_first() {
        assert_eq!(Exclude::Together.lists("demo", 1..3), ["demo-2,demo-1"]);
        assert_eq!(Exclude::OneAtATime.lists("demo", 1..3), ["demo-2", "demo-1"]);
    }

    #[tokio::test]
    async fn only_a_list_sent_to_the_faulty_release_fails() {
        shrink(Release::Faulty, 2, Exclude::Together).await.unwrap();
        shrink(Release::Faulty, 1, Exclude::OneAtATime).await.unwrap();
        shrink(Release::Fixed, 1, Exclude::Together).await.unwrap();
        let error = shrink(Release::Faulty, 1, Exclude::Together).await.unwrap_err();
        assert!(format!("{error:#}").contains("400 Bad Request"), "{error:#}");
    }
}
