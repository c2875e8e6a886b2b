//! `wait`: for a rollout, a condition or a deletion.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use kubematrix_core::matcher::condition::{self, Progress};
use kubematrix_core::object;
use kubematrix_core::query::Query;
use kubematrix_core::report::text::some_of;
use kubematrix_core::scenario::verbs::{Goal, Wait};
use serde_json::Value;
use tokio::time::timeout_at;

use super::target::Unread;
use super::{Call, Cell, Failure, Halt, Outcome, health, target};
use crate::api::Seen;

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, wait: &Wait) -> Result<Outcome, Halt> {
    let query = target::query(cell, call, &wait.wait, &wait.selector)?;
    let goal = cell.value(&wait.goal)?;
    let progress = |object: &Value| match &*goal {
        Goal::Rollout => condition::awaited_rollout(object),
        Goal::Condition { kind, status } => condition::condition(object, kind, status),
        Goal::Delete => still_there(object),
    };
    let means_running = match &*goal {
        Goal::Rollout => true,
        Goal::Condition { kind, status } => {
            ["ready", "available"].contains(&kind.to_lowercase().as_str()) && status.eq_ignore_ascii_case("true")
        }
        Goal::Delete => false,
    };
    if means_running {
        health::until_ready(cell, call, &query, false, progress).await?;
        return Ok(Outcome::default());
    }
    let was_seen = until(cell, call, &query, *goal == Goal::Delete, progress).await?;
    if !was_seen && target::has_been_written(cell, &query).await == Some(false) {
        cell.warn(format!("step `{}`: {query} is gone, but it has not been there in this cell either", call.name));
    }
    Ok(Outcome::default())
}

pub(super) fn still_there(object: &Value) -> Progress {
    let finalizers: Vec<&str> = object::list(&object["metadata"]["finalizers"]).iter().map(object::text).collect();
    Progress::Waiting(match object::is_being_deleted(object) && !finalizers.is_empty() {
        true => format!("it still exists, held by the finalizers {}", finalizers.join(", ")),
        false => "it still exists".into(),
    })
}

/// Watches until every object that a query selects is done. Returns whether it has seen one.
pub(super) async fn until(
    cell: &Cell<'_>,
    call: &Call<'_>,
    query: &Query,
    may_be_absent: bool,
    progress: impl Fn(&Value) -> Progress,
) -> Result<bool, Halt> {
    tracing::debug!("waiting for {query}");
    let mut news = cell.api().observe(query.clone());
    let mut unread = Some(Unread::Unanswered);
    let mut standing = Standing::default();
    let mut was_seen = false;
    while let Ok(Some(seen)) = timeout_at(call.deadline, news.next()).await {
        unread = None;
        match seen {
            Err(error) => unread = Some(Unread::Failed(error)),
            Ok(Seen::All(objects)) => {
                standing = Standing::default();
                for object in &objects {
                    standing.update(object, progress(object))?;
                }
            }
            Ok(Seen::Changed(object)) => standing.update(&object, progress(&object))?,
            Ok(Seen::Gone(object)) => standing.remove(&object),
        }
        was_seen |= !standing.waiting.is_empty() || !standing.done.is_empty();
        if unread.is_none() && standing.waiting.is_empty() && (may_be_absent || !standing.done.is_empty()) {
            tracing::debug!("the wait for {query} ended: nothing is left to wait for");
            return Ok(was_seen);
        }
    }
    let failure = match &unread {
        Some(unread) => unread.failure(query),
        None if !standing.waiting.is_empty() => standing.failure(),
        None if was_seen => Failure::new(format!("{query} does not exist")),
        None => target::unless_it_was_there(cell, query, Failure::absent(format!("{query} does not exist"))).await,
    };
    tracing::debug!("the wait for {query} ended at its deadline: {}", failure.message);
    let failure = call.timed_out(failure);
    if unread.is_some_and(|unread| unread.is_our_trouble(call)) {
        return Err(Halt::Broken(failure.message));
    }
    Err(failure.into())
}

/// A namespace and `Kind/name`.
type Key = (String, String);

/// How far each object is.
#[derive(Default)]
struct Standing {
    done: BTreeSet<Key>,
    waiting: BTreeMap<Key, String>,
    /// What those that are waited for say of themselves.
    said: BTreeMap<Key, String>,
}

fn key(object: &Value) -> Key {
    (object::namespace(object).into(), object::title(object))
}

/// An object's conditions and finalizers.
fn own_words(object: &Value) -> String {
    let conditions = object::list(&object["status"]["conditions"]).iter().map(object::describe_condition);
    let finalizers = object::list(&object["metadata"]["finalizers"]).iter().map(|name| object::text(name).into());
    conditions.chain(finalizers).collect::<Vec<String>>().join("\n")
}

impl Standing {
    fn update(&mut self, object: &Value, progress: Progress) -> Result<(), Failure> {
        self.remove(object);
        match progress {
            Progress::Done => drop(self.done.insert(key(object))),
            Progress::Waiting(why) => {
                self.waiting.insert(key(object), why);
                self.said.insert(key(object), own_words(object));
            }
            Progress::Failed(why) => {
                tracing::debug!("the wait for {} ended, since it is in vain: {why}", object::title(object));
                return Err(Failure::new(format!("{}: {why}", object::title(object))).saying(&own_words(object)));
            }
        }
        Ok(())
    }

    fn failure(self) -> Failure {
        let waiting = self.waiting.iter().map(|((_, title), why)| format!("{title}: {why}"));
        Failure { said: self.said.into_values().collect(), ..Failure::new(some_of(waiting, 20, "\n")) }
    }

    fn remove(&mut self, object: &Value) {
        let key = key(object);
        self.done.remove(&key);
        self.waiting.remove(&key);
        self.said.remove(&key);
    }
}
