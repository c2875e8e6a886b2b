//! Which crashes fail the cell, and which are warnings.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use jiff::Timestamp;
use kubematrix_core::health::{self, Crash, Unsettled};
use kubematrix_core::object::{self, text};
use kubematrix_core::scenario::AllowRestarts;
use kubematrix_core::text::{head_and_tail, last_lines};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::all_of;
use super::owners::Lineage;
use super::record::{Event, Found, Record};
use crate::api::ApiError;
use crate::poll::millis;
use crate::step::{Cell, Failure};

/// What crashes there is the cluster's own, unless a step has waited for it.
const CLUSTER_NAMESPACES: [&str; 2] = ["kube-system", "local-path-storage"];
const WARNINGS_SHOWN: usize = 10;

/// A workload that was found ready and did not stay so.
pub struct Broken {
    /// The step that found it ready.
    pub step: String,
    /// `Kind/name`.
    pub workload: String,
    pub message: String,
    /// The kubelet's and the software's own words.
    pub said: Vec<String>,
}

impl Broken {
    fn new(found: &Found, what: &str, crash: Option<&Crash>) -> Self {
        Self {
            step: found.step.clone(),
            workload: found.title.clone(),
            message: format!("{} was found ready, but {what}", found.title),
            said: crash.map_or(Vec::new(), |crash| vec![crash.headline(), crash.log.clone()]),
        }
    }

    pub fn failure(self) -> Failure {
        Failure { said: self.said, ..Failure::new(self.message) }
    }
}

impl Cell<'_> {
    pub(super) async fn may_restart(&self, lineage: &Lineage) -> bool {
        let targets = match self.allowed_restarts() {
            AllowRestarts::Nobody => return false,
            AllowRestarts::Everybody => return true,
            AllowRestarts::Of(targets) => targets,
        };
        for owner in &lineage.0 {
            for target in targets.iter().filter(|target| target.name == owner.name) {
                if self.api().resource_named(&target.kind).await.is_ok_and(|resource| resource.kind == owner.kind) {
                    return true;
                }
            }
        }
        false
    }

    fn fell_in_downtime(&self, crash: &Crash) -> bool {
        crash.ended.is_some_and(|ended| self.lease.downtime.covers(&crash.node, ended))
    }

    /// The crashes and failed Jobs of what was found ready. Each is told once, and none after the last step.
    pub async fn take_broken(&self) -> Vec<Broken> {
        let record = &mut *self.health.record.lock().await;
        let mut all = Vec::new();
        for index in 0..record.incidents.len() {
            let incident = &record.incidents[index];
            let found = record.found.iter().find(|found| found.after <= index && incident.lineage.has(&found.uid));
            let Some(found) = found.filter(|_| !incident.is_told && !record.is_closed) else { continue };
            let broken = match &incident.event {
                Event::Crash(crash) if !crash.was_up || self.fell_in_downtime(crash) => continue,
                Event::Crash(_) if incident.lineage.is_below_a_job() => continue,
                Event::Crash(crash) => Broken::new(found, &format!("then {crash}"), Some(crash)),
                Event::JobFailed(why) => {
                    let job = &incident.lineage.0[0];
                    let crash = record.crashes_below(&job.uid).next();
                    let cause = crash.map(|crash| format!("\n{crash}")).unwrap_or_default();
                    let mut broken = Broken::new(found, &format!("then {} failed: {why}{cause}", job.title()), crash);
                    broken.said.push(why.clone());
                    broken
                }
            };
            if !self.may_restart(&incident.lineage).await {
                if matches!(incident.event, Event::JobFailed(_)) {
                    record.told_jobs.insert(incident.lineage.0[0].uid.clone());
                }
                record.incidents[index].is_told = true;
                all.push(broken);
            }
        }
        all
    }

    /// The Pods of what was found ready that are meant to be running now.
    pub(super) async fn registered_pods(&self, record: &mut Record) -> Result<Vec<(Found, Value)>, ApiError> {
        let namespaces: BTreeSet<String> = record.found.iter().map(|found| found.namespace.clone()).collect();
        let mut pods = Vec::new();
        for namespace in namespaces {
            // The watch may be behind.
            if let Ok((_, jobs)) = self.api().select(&all_of("batch/v1", "Job", &namespace)).await {
                for job in &jobs {
                    record.see(&self.api(), job).await;
                }
            }
            for (pod, lineage) in record.pods(&self.api(), &namespace).await? {
                let Some(found) = record.found.iter().find(|found| lineage.has(&found.uid)) else { continue };
                let is_away = self.lease.downtime.is_stopped(text(&pod["spec"]["nodeName"]));
                if !is_away && !lineage.is_below_a_job() && !self.may_restart(&lineage).await {
                    pods.push((found.clone(), pod));
                }
            }
        }
        Ok(pods)
    }

    /// Watches what was found ready until no container of it is young, and those that have exited are ready again.
    /// They get until the deadline for that. Returns what [`Self::take_broken`] does, or those that did not come back.
    pub async fn watch_young(&self, deadline: Instant) -> Result<Vec<Broken>, ApiError> {
        // Pods that come later are left out, or a workload that keeps replacing them would be watched for ever.
        let mut first_pods: Option<HashSet<String>> = None;
        loop {
            let pods = self.registered_pods(&mut *self.health.record.lock().await).await?;
            let mut broken = self.take_broken().await;
            let watched = first_pods.get_or_insert_with(|| pods.iter().map(|(_, it)| object::uid(it).into()).collect());
            let record = self.health.record.lock().await;
            let mut is_settled = true;
            for (found, pod) in pods.iter().filter(|(_, pod)| watched.contains(object::uid(pod))) {
                let Some(unsettled) = record.runs.unsettled(pod, Timestamp::now()) else { continue };
                is_settled = false;
                if let (Unsettled::Down(container), true) = (unsettled, Instant::now() >= deadline) {
                    let crash = record.crashes_below(object::uid(pod)).find(|crash| crash.container == container);
                    let what = match crash {
                        Some(crash) => format!("does not come back: {crash}"),
                        None => format!("the container {container} of {} does not come back", object::title(pod)),
                    };
                    broken.push(Broken::new(found, &what, crash));
                }
            }
            if !broken.is_empty() {
                return Ok(broken);
            }
            if is_settled {
                self.warn_of_unready(&record, &pods);
                return Ok(broken);
            }
            drop(record);
            sleep(millis(400)).await;
        }
    }

    fn warn_of_unready(&self, record: &Record, pods: &[(Found, Value)]) {
        let mut told = HashSet::new();
        for (found, pod) in pods {
            let why = match (record.runs.lapsed(pod), health::obstacle(pod)) {
                (Some(name), _) => format!("the container {name} of {} fails its readiness probe", object::title(pod)),
                (None, Some(obstacle)) => obstacle.to_string(),
                (None, None) => continue,
            };
            if told.insert(&found.uid) {
                self.warn(format!("{} was found ready, but in the end {why}", found.title));
            }
        }
    }

    /// Ends the watch, and warns of the crashes that have not failed the cell.
    pub(in crate::step) async fn close_health(&self) {
        let record = &mut *self.health.record.lock().await;
        record.is_closed = true;
        // By workload, how many there were and the words for the last.
        let mut warnings: IndexMap<String, (usize, String)> = IndexMap::new();
        for incident in record.incidents.iter().filter(|incident| !incident.is_told) {
            let is_job = matches!(incident.event, Event::JobFailed(_));
            let has_failed_a_step = is_job && self.health.seen_failing.lock().contains(&incident.lineage.0[0].uid);
            if has_failed_a_step || record.told_jobs.iter().any(|job| incident.lineage.has(job)) {
                continue;
            }
            let is_found = record.found.iter().any(|found| incident.lineage.has(&found.uid));
            let is_anothers =
                CLUSTER_NAMESPACES.contains(&incident.namespace.as_str()) || self.is_a_neighbours(&incident.namespace);
            if (is_anothers && !is_found) || self.may_restart(&incident.lineage).await {
                continue;
            }
            let (count, words) = warnings.entry(incident.lineage.title()).or_default();
            match &incident.event {
                Event::Crash(crash) => (*count, *words) = (*count + 1, self.warning_of(crash)),
                Event::JobFailed(why) if words.is_empty() => *words = why.clone(),
                Event::JobFailed(_) => {}
            }
        }
        for (workload, (count, words)) in warnings.iter().take(WARNINGS_SHOWN) {
            let how_often = if *count > 1 { format!(" had {count} exits; in the last") } else { ":".into() };
            self.warn(format!("{workload}{how_often} {words}"));
        }
        if warnings.len() > WARNINGS_SHOWN {
            self.warn(format!("containers of {} more workloads exited", warnings.len() - WARNINGS_SHOWN));
        }
    }

    fn warning_of(&self, crash: &Crash) -> String {
        let when = match (self.fell_in_downtime(crash), crash.was_up) {
            (true, _) => " while its node or the cluster was down",
            (false, false) => " while it was starting",
            (false, true) => "",
        };
        // A cut before the redaction could leave half a secret.
        let log = self.secrets.redact(&crash.log);
        match head_and_tail(last_lines(&log, 1), 400) {
            line if line.is_empty() => format!("{}{when}", crash.headline()),
            line => format!("{}{when}: {line}", crash.headline()),
        }
    }
}
