//! Finding a workload ready, or saying why it is not.

use jiff::Timestamp;
use kubematrix_core::health::{self, Unready};
use kubematrix_core::matcher::condition::Progress;
use kubematrix_core::object;
use kubematrix_core::query::Query;
use serde_json::Value;
use tokio::time::Instant;

use super::record::Found;
use crate::api::ApiError;
use crate::poll::{Poll, millis};
use crate::step::{Call, Cell, Failure, Halt, failure_of, release, wait};

const PAUSE_MILLIS: u64 = 300;

/// Waits as [`wait::until`] does, and on real nodes also until the Pods can be believed. They must then stay ready.
pub async fn until_ready(
    cell: &Cell<'_>,
    call: &Call<'_>,
    query: &Query,
    may_be_absent: bool,
    progress: impl Fn(&Value) -> Progress,
) -> Result<(), Halt> {
    let progress = |awaited: &Value| {
        let state = progress(awaited);
        if matches!(state, Progress::Failed(_)) {
            cell.health.seen_failing.lock().insert(object::uid(awaited).to_owned());
        }
        if awaited["spec"]["replicas"] == 0 && awaited["metadata"]["generation"] == 1 {
            cell.warn(format!("step `{}`: {} was made with no replicas", call.name, object::title(awaited)));
        }
        if matches!(state, Progress::Done) && health::holds_back_its_update(awaited) {
            let title = object::title(awaited);
            cell.warn(format!("step `{}`: the partition of {title} lets none of its Pods be updated", call.name));
        }
        state
    };
    let mut poll = call.poll(millis(PAUSE_MILLIS));
    loop {
        wait::until(cell, call, query, may_be_absent, &progress).await?;
        let failure = match cell.register(call.name, query).await {
            Ok(None) => return Ok(()),
            Ok(Some(doubt)) => Failure::new(doubt),
            Err(error) => failure_of(error),
        };
        if !poll.again().await || Instant::now() >= call.deadline {
            return Err(call.timed_out(failure).into());
        }
    }
}

impl Cell<'_> {
    /// Where the Pods of an object are looked for.
    fn namespace_of_pods<'o>(&'o self, object: &'o Value) -> &'o str {
        match object::namespace(object) {
            "" if self.is_borrowed() => &self.namespace,
            namespace => namespace,
        }
    }

    /// Holds the objects of a query to staying ready from now on. If their Pods cannot be believed yet, says why.
    pub(in crate::step) async fn register(&self, step: &str, query: &Query) -> Result<Option<String>, ApiError> {
        if self.is_simulated() {
            return Ok(None);
        }
        let api = self.api();
        let (_, objects) = api.select(query).await?;
        let Some(first) = objects.first() else { return Ok(None) };
        let namespace = self.namespace_of_pods(first);
        self.health.watch(&api, namespace);
        let mut record = self.health.record.lock().await;
        let pods = match record.pods_of(&api, namespace, &objects).await {
            Err(error) if error.is(403) && self.is_borrowed() => {
                self.caveat(&format!("crashes in the namespace {namespace} cannot be seen: {error}"));
                return Ok(None);
            }
            pods => pods?,
        };
        if let Some(doubt) = record.runs.doubt(&pods, Timestamp::now()) {
            return Ok(Some(doubt));
        }
        for pod in &pods {
            record.runs.mark_awaited(pod);
        }
        let after = record.incidents.len();
        for object in &objects {
            let (uid, title) = (object::uid(object).to_owned(), object::title(object));
            if record.found.iter().all(|known| known.uid != uid) {
                record.found.push(Found {
                    uid,
                    title,
                    namespace: namespace.into(),
                    step: step.into(),
                    query: query.clone(),
                    after,
                });
            }
        }
        Ok(None)
    }

    /// Waits until one workload is ready and registers it, or says why it is not.
    pub(in crate::step) async fn await_ready(
        &self,
        step: &str,
        query: &Query,
        deadline: Instant,
    ) -> Result<Option<Unready>, ApiError> {
        let mut poll = Poll::until(deadline, millis(PAUSE_MILLIS)).slowing_to(millis(1000));
        loop {
            let (_, objects) = self.api().select(query).await?;
            let Some(workload) = objects.first() else {
                // A Job may be deleted as soon as it has ended.
                return Ok(None);
            };
            let (why, is_final) = match release::progress(workload) {
                Progress::Waiting(why) => (why, false),
                Progress::Failed(why) => (why, true),
                Progress::Done => match self.register(step, query).await? {
                    Some(doubt) => (doubt, false),
                    None => return Ok(None),
                },
            };
            let unready = self.why_unready(workload).await?.unwrap_or(Unready::NotReady(why));
            if is_final || matches!(unready, Unready::NoImage(_)) || !poll.again().await {
                return Ok(Some(unready));
            }
        }
    }

    /// What is wrong with the Pods of an object now, if they show it.
    pub(in crate::step) async fn why_unready(&self, object: &Value) -> Result<Option<Unready>, ApiError> {
        let (api, namespace) = (self.api(), self.namespace_of_pods(object));
        let mut record = self.health.record.lock().await;
        let pods = record.pods_of(&api, namespace, std::slice::from_ref(object)).await?;
        for pod in &pods {
            let is_doubtful = record.runs.doubt(std::slice::from_ref(pod), Timestamp::now()).is_some();
            let is_ready = object::has_condition(pod, "Ready", "True") && !is_doubtful;
            if let Some(crash) = record.crashes_below(object::uid(pod)).next().filter(|_| !is_ready) {
                return Ok(Some(Unready::Crashed(Box::new(crash.clone()))));
            }
        }
        // A Job that restarts its containers deletes its Pod when it gives up.
        if let Some(crash) = record.crashes_below(object::uid(object)).next().filter(|_| pods.is_empty()) {
            return Ok(Some(Unready::Crashed(Box::new(crash.clone()))));
        }
        Ok(pods.iter().find_map(health::obstacle))
    }
}
