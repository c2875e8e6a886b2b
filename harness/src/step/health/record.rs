//! What has been found ready, and what has crashed or failed.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use kubematrix_core::health::{Crash, Runs};
use kubematrix_core::object::{self, text};
use kubematrix_core::query::Query;
use serde_json::Value;
use tokio::time::timeout;

use super::all_of;
use super::owners::{Lineage, Owners};
use crate::api::{Api, ApiError, segment, with_query};
use crate::step::pods;

const LINES: &str = "10";
/// A node that has gone down since answers no request for a log.
const LOG_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Record {
    pub runs: Runs,
    pub owners: Owners,
    /// In the order in which they were seen.
    pub incidents: Vec<Incident>,
    pub found: Vec<Found>,
    failed_jobs: HashSet<String>,
    /// The uids of the Jobs that a failure has told of, with the crashes of their Pods.
    pub told_jobs: HashSet<String>,
    /// The last step has ended.
    pub is_closed: bool,
}

/// A workload that a step has found ready.
#[derive(Clone)]
pub struct Found {
    pub uid: String,
    pub title: String,
    /// Where its Pods are.
    pub namespace: String,
    pub step: String,
    /// What it was found by.
    pub query: Query,
    /// How many incidents there had been by then.
    pub after: usize,
}

pub struct Incident {
    pub lineage: Lineage,
    pub namespace: String,
    pub event: Event,
    /// Whether a failure or a finding has told of it.
    pub is_told: bool,
}

pub enum Event {
    Crash(Crash),
    /// With the condition that says so.
    JobFailed(String),
}

impl Record {
    /// For a Pod or a Job that was there before the watch began.
    pub fn see_as_old(&mut self, object: &Value) {
        self.runs.see_as_old(object, Timestamp::now());
        self.job_failure(object);
    }

    /// Takes note of a Pod's or a Job's state. Logs and owners are read at once, since they may be gone later.
    pub async fn see(&mut self, api: &Api, object: &Value) {
        let mut events = Vec::from_iter(self.job_failure(object));
        for mut crash in self.runs.see(object, Timestamp::now()) {
            let _ = timeout(LOG_LIMIT, add_evidence(api, object, &mut crash)).await;
            events.push(Event::Crash(crash));
        }
        for event in events {
            let lineage = self.owners.lineage(api, object).await;
            let namespace = object::namespace(object).into();
            self.incidents.push(Incident { lineage, namespace, event, is_told: false });
        }
    }

    fn job_failure(&mut self, object: &Value) -> Option<Event> {
        let is_failed = object::kind(object) == "Job" && object::has_condition(object, "Failed", "True");
        if !is_failed || !self.failed_jobs.insert(object::uid(object).into()) {
            return None;
        }
        object::condition(object, "Failed").map(object::describe_condition).map(Event::JobFailed)
    }

    /// The Pods of a namespace as they are now, less those that are being deleted.
    pub async fn pods(&mut self, api: &Api, namespace: &str) -> Result<Vec<(Value, Lineage)>, ApiError> {
        let mut pods = Vec::new();
        for pod in api.select(&all_of("v1", "Pod", namespace)).await?.1 {
            if !object::is_being_deleted(&pod) {
                self.see(api, &pod).await;
                let lineage = self.owners.lineage(api, &pod).await;
                pods.push((pod, lineage));
            }
        }
        Ok(pods)
    }

    /// Those that belong to one of `owners`, or are among them.
    pub async fn pods_of(&mut self, api: &Api, namespace: &str, owners: &[Value]) -> Result<Vec<Value>, ApiError> {
        let mut own = Vec::new();
        for (pod, lineage) in self.pods(api, namespace).await? {
            if owners.iter().any(|owner| lineage.has(object::uid(owner))) {
                own.push(pod);
            }
        }
        Ok(own)
    }

    /// The crashes of an object's Pods, the latest first.
    pub fn crashes_below<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a Crash> {
        self.incidents.iter().rev().filter_map(move |incident| match &incident.event {
            Event::Crash(crash) if incident.lineage.has(uid) => Some(crash),
            _ => None,
        })
    }
}

/// Adds the last lines of the run that crashed, and the probe that killed it, if one did.
async fn add_evidence(api: &Api, pod: &Value, crash: &mut Crash) -> Result<(), ApiError> {
    let root = format!("/api/v1/namespaces/{}", segment(&crash.namespace));
    let path = format!("{root}/pods/{}", segment(&crash.pod));
    // The container may have been started again since the state that told of its crash.
    let current = api.get(&path).await?;
    let is_replaced = pods::containers(&current).all(|status| status["containerID"] != *crash.run);
    // The kubelet may have started it again even before the server knows, so an empty log may be the next run's.
    let runs: &[&str] = if is_replaced { &["true"] } else { &["", "true"] };
    for previous in runs {
        let options = [("container", &*crash.container), ("tailLines", LINES), ("previous", previous)];
        let log = api.get_text(&with_query(&format!("{path}/log"), &options)).await.unwrap_or_default();
        // Once it has removed the container, the kubelet answers 200 with a complaint in place of the log.
        if !log.is_empty() && !log.starts_with("unable to retrieve container logs") {
            crash.log = log;
            break;
        }
    }
    let about = format!("involvedObject.uid={},reason=Killing", object::uid(pod));
    let its_own = format!("spec.containers{{{}}}", crash.container);
    for event in api.list(&with_query(&format!("{root}/events"), &[("fieldSelector", &about)])).await? {
        if event["involvedObject"]["fieldPath"] == *its_own && text(&event["message"]).contains("probe") {
            crash.reason = text(&event["message"]).into();
        }
    }
    Ok(())
}
