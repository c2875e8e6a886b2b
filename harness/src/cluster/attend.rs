//! Doing a controller's work: acting on every object of a kind, now and whenever it changes.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kubematrix_core::query::{Query, Subject};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Api, Seen};

const RETRY: Duration = Duration::from_millis(300);
const RESYNC: Duration = Duration::from_secs(3600);

pub enum Change {
    Present(Value),
    Gone(Value),
}

/// It goes on until it is dropped.
pub type Attendant = AbortOnDropHandle<()>;

/// `kind` is one of the core group. When `act` fails, it is soon given every object again.
pub fn attend<F>(api: Api, kind: &str, act: impl Fn(Change) -> F + Send + 'static) -> Attendant
where
    F: Future<Output = Result<()>> + Send,
{
    let subject = Subject::Kind { api_version: "v1".into(), kind: kind.into() };
    let query = Query { subject, namespace: String::new(), name: String::new(), selector: String::new() };
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let mut news = api.observe(query.clone());
            let mut restart = Instant::now() + RESYNC;
            while let Ok(Some(seen)) = timeout_at(restart, news.next()).await {
                let changes = match seen {
                    Ok(Seen::All(objects)) => objects.into_iter().map(Change::Present).collect(),
                    Ok(Seen::Changed(object)) => vec![Change::Present(object)],
                    Ok(Seen::Gone(object)) => vec![Change::Gone(object)],
                    // The observer starts again by itself.
                    Err(_) => continue,
                };
                for change in changes {
                    let acting = act(change);
                    if acting.await.is_err() {
                        restart = restart.min(Instant::now() + RETRY);
                    }
                }
            }
        }
    }))
}
