//! `wait`: for a rollout, a condition or a deletion.

use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;
use tokio::time::{sleep, timeout_at};

use super::{Call, Cell, Failure, Halt, Outcome, steady};
use crate::api::{Query, object};
use crate::matcher::condition::{self, Progress};
use crate::results::NodeKind;
use crate::scenario::verbs::{Goal, Wait};

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, wait: &Wait) -> Result<Outcome, Halt> {
    wait.wait.check(&wait.selector).map_err(Failure::new)?;
    let query = wait.wait.query(&wait.selector, call.namespace);
    let progress = |object: &Value| match &wait.goal {
        Goal::Rollout => condition::rollout(object),
        Goal::Condition { kind, status } => condition::condition(object, kind, status),
        Goal::Delete => still_there(object),
    };
    let means_running = match &wait.goal {
        Goal::Rollout => true,
        Goal::Condition { kind, status } => {
            ["ready", "available"].contains(&kind.to_lowercase().as_str()) && status.eq_ignore_ascii_case("true")
        }
        Goal::Delete => false,
    };
    loop {
        until(cell, call, &query, wait.goal == Goal::Delete, progress).await?;
        if !means_running || cell.lease.abilities().node == NodeKind::Simulated {
            return Ok(Outcome::default());
        }
        let Some(why) = steady::stumble(&cell.api(), &query, call.deadline).await else {
            return Ok(Outcome::default());
        };
        // The workload's status follows its Pods' with a delay.
        if timeout_at(call.deadline, sleep(Duration::from_millis(500))).await.is_err() {
            return Err(call.timed_out(why).into());
        }
    }
}

pub(super) fn still_there(object: &Value) -> Progress {
    let finalizers: Vec<&str> = object::list(&object["metadata"]["finalizers"]).iter().map(object::text).collect();
    Progress::Waiting(match object::is_being_deleted(object) && !finalizers.is_empty() {
        true => format!("it still exists, held by the finalizers {}", finalizers.join(", ")),
        false => "it still exists".into(),
    })
}

/// Watches until every object that a query selects is done.
pub(super) async fn until(
    cell: &Cell<'_>,
    call: &Call<'_>,
    query: &Query,
    may_be_absent: bool,
    progress: impl Fn(&Value) -> Progress,
) -> Result<(), Halt> {
    let (mut states, mut state) = (cell.api().observe(query.clone()), format!("{query} was not read"));
    while let Ok(Some(seen)) = timeout_at(call.deadline, states.next()).await {
        state = match seen {
            Err(error) => error.to_string(),
            Ok(objects) if objects.is_empty() && !may_be_absent => format!("{query} does not exist"),
            Ok(objects) => {
                let mut waiting = Vec::new();
                for object in &objects {
                    match progress(object) {
                        Progress::Done => {}
                        Progress::Waiting(why) => waiting.push(format!("{}: {why}", object::title(object))),
                        Progress::Failed(why) => {
                            return Err(Failure::new(format!("{}: {why}", object::title(object))).into());
                        }
                    }
                }
                if waiting.is_empty() {
                    return Ok(());
                }
                waiting.join("\n")
            }
        };
    }
    Err(call.timed_out(state).into())
}
