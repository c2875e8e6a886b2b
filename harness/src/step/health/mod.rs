//! What was found ready stays ready.
//!
//! On real nodes a cell's Pods and Jobs are watched from its start. A step that finds a workload ready registers it, and
//! from then on a crash below that workload fails the cell. Every other crash is a warning.

mod last;
mod owners;
mod ready;
mod record;
mod verdict;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use kubematrix_core::query::{Query, Subject};
use tokio_util::task::AbortOnDropHandle;

pub(super) use self::ready::until_ready;
use self::record::Record;
pub use self::verdict::Broken;
use crate::api::{Api, Seen};

#[derive(Default)]
pub struct Health {
    record: Arc<tokio::sync::Mutex<Record>>,
    /// By namespace. The empty one is all.
    watches: parking_lot::Mutex<HashMap<String, AbortOnDropHandle<()>>>,
    /// The uids of what a step has waited for and seen fail.
    seen_failing: parking_lot::Mutex<HashSet<String>>,
}

impl Health {
    /// Watches a namespace from now on, or all of them if it is empty.
    pub(super) fn watch(&self, api: &Api, namespace: &str) {
        let mut watches = self.watches.lock();
        if watches.contains_key("") || watches.contains_key(namespace) {
            return;
        }
        let pods = follow(api.clone(), all_of("v1", "Pod", namespace), self.record.clone());
        let jobs = follow(api.clone(), all_of("batch/v1", "Job", namespace), self.record.clone());
        let both = async {
            tokio::join!(pods, jobs);
        };
        watches.insert(namespace.into(), AbortOnDropHandle::new(tokio::spawn(both)));
    }
}

fn all_of(api_version: &str, kind: &str, namespace: &str) -> Query {
    let subject = Subject::Kind { api_version: api_version.into(), kind: kind.into() };
    Query { subject, namespace: namespace.into(), name: String::new(), selector: String::new() }
}

async fn follow(api: Api, query: Query, record: Arc<tokio::sync::Mutex<Record>>) {
    let mut news = api.observe(query);
    let mut is_first = true;
    while let Some(seen) = news.next().await {
        let objects = match seen {
            Ok(Seen::All(objects)) => objects,
            Ok(Seen::Changed(object)) => vec![object],
            Ok(Seen::Gone(_)) => continue,
            // A server that is starting denies everything for a moment, but a first denial is for good.
            Err(error) if error.is(403) && is_first => return,
            Err(_) => continue,
        };
        let mut record = record.lock().await;
        for object in &objects {
            if is_first {
                record.see_as_old(object);
            } else {
                record.see(&api, object).await;
            }
        }
        is_first = false;
    }
}
