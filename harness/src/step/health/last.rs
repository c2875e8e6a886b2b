//! The last look at what was found ready, for trouble that is not yet a crash.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kubematrix_core::health::{self, Unsettled};
use kubematrix_core::object;
use kubematrix_core::scenario::AllowRestarts;
use tokio::time::{Instant, sleep};

use super::record::Found;
use super::{Broken, all_of};
use crate::api::{ApiError, segment};
use crate::poll::millis;
use crate::step::Cell;

/// How long a workload that lacks Pods gets to have them all.
const ROLLOUT_LIMIT: Duration = Duration::from_secs(30);
/// By default a liveness probe takes half a minute to give up, and the container gets as long to stop.
const LIVENESS_LIMIT: Duration = Duration::from_secs(60);
/// Readiness lost this near to a step's downtime is put down to that.
const AROUND_DOWNTIME: SignedDuration = SignedDuration::from_secs(30);

impl Cell<'_> {
    /// Does what [`Self::watch_young`] does, and looks for missing Pods, failing probes and lost readiness too.
    pub(in crate::step) async fn watch_to_the_end(&self) -> Result<Vec<Broken>, ApiError> {
        let shortfalls = self.await_rollouts().await?;
        let mut broken = self.watch_young(Instant::now() + self.step_timeout()).await?;
        if broken.is_empty() && self.await_liveness().await? {
            broken = self.watch_young(Instant::now() + self.step_timeout()).await?;
        }
        if broken.is_empty() {
            for warning in shortfalls {
                self.warn(warning);
            }
            self.warn_of_lapses().await?;
        }
        Ok(broken)
    }

    /// Waits a while for the workloads that lack Pods, and returns a warning for each that still does.
    async fn await_rollouts(&self) -> Result<Vec<String>, ApiError> {
        let deadline = Instant::now() + ROLLOUT_LIMIT.min(self.step_timeout());
        let mut suspects = self.health.record.lock().await.found.clone();
        loop {
            let (mut lacking, mut warnings) = (Vec::new(), Vec::new());
            for found in suspects {
                if let Some(why) = self.shortfall(&found).await? {
                    warnings.push(format!("{} was found ready, but in the end {why}", found.title));
                    lacking.push(found);
                }
            }
            if lacking.is_empty() || self.has_a_node_out().await {
                return Ok(Vec::new());
            }
            if Instant::now() >= deadline {
                return Ok(warnings);
            }
            suspects = lacking;
            sleep(millis(500)).await;
        }
    }

    /// Why a workload lacks Pods, unless it has one whose trouble [`Self::watch_young`] tells of.
    async fn shortfall(&self, found: &Found) -> Result<Option<String>, ApiError> {
        let api = self.api();
        // Its kind may have gone with a CRD or an upgrade.
        let Ok((_, objects)) = api.select(&found.query).await else { return Ok(None) };
        let Some(workload) = objects.iter().find(|it| object::uid(it) == found.uid) else { return Ok(None) };
        let Some(why) = health::shortfall(workload) else { return Ok(None) };
        let mut record = self.health.record.lock().await;
        let lineage = record.owners.lineage(&api, workload).await;
        if self.may_restart(&lineage).await {
            return Ok(None);
        }
        let pods = record.pods_of(&api, &found.namespace, std::slice::from_ref(workload)).await?;
        for pod in &pods {
            let is_down = matches!(record.runs.unsettled(pod, Timestamp::now()), Some(Unsettled::Down(_)));
            if is_down || health::obstacle(pod).is_some() || record.runs.lapsed(pod).is_some() {
                return Ok(None);
            }
        }
        Ok(Some(why))
    }

    /// Whether a step has left a node stopped or drained.
    async fn has_a_node_out(&self) -> bool {
        if self.lease.downtime.periods().iter().any(|period| period.until.is_none()) {
            return true;
        }
        let Ok((_, nodes)) = self.api().select(&all_of("v1", "Node", "")).await else { return false };
        !self.is_borrowed() && nodes.iter().any(|node| node["spec"]["unschedulable"] == true)
    }

    /// Waits until no liveness probe is failing, or else warns. Returns whether one was.
    async fn await_liveness(&self) -> Result<bool, ApiError> {
        let deadline = Instant::now() + LIVENESS_LIMIT.min(self.step_timeout());
        let mut failing = self.failing_liveness().await?;
        let was_failing = !failing.is_empty();
        while !failing.is_empty() && Instant::now() < deadline {
            sleep(millis(1000)).await;
            let still = self.failing_liveness().await?;
            failing.retain(|warning| still.contains(warning));
        }
        for warning in failing {
            self.warn(warning);
        }
        Ok(was_failing)
    }

    /// A warning for each Pod with a container whose liveness probe is failing now.
    async fn failing_liveness(&self) -> Result<Vec<String>, ApiError> {
        let mut record = self.health.record.lock().await;
        let pods = self.registered_pods(&mut record).await?;
        drop(record);
        let mut namespaces = BTreeSet::new();
        for (_, pod) in &pods {
            namespaces.insert(object::namespace(pod).to_owned());
        }
        let mut events = Vec::new();
        for namespace in namespaces {
            let path = format!("/api/v1/namespaces/{}/events", segment(&namespace));
            match self.api().list(&path).await {
                Err(error) if error.is(403) => {}
                listed => events.extend(listed?),
            }
        }
        let mut failing = Vec::new();
        for (found, pod) in &pods {
            if let Some(name) = health::failing_liveness(pod, &events, Timestamp::now()) {
                let which = format!("the container {name} of {}", object::title(pod));
                failing
                    .push(format!("{} was found ready, but in the end {which} fails its liveness probe", found.title));
            }
        }
        Ok(failing)
    }

    /// Warns of the Pods that lost their readiness while the steps ran.
    async fn warn_of_lapses(&self) -> Result<(), ApiError> {
        let mut record = self.health.record.lock().await;
        if record.runs.lapses.is_empty() {
            return Ok(());
        }
        let pods = self.registered_pods(&mut record).await?;
        let periods = self.lease.downtime.periods();
        for lapse in &record.runs.lapses {
            // A Pod on any node may depend on what was down.
            let is_in_downtime = periods.iter().any(|period| {
                period.since - AROUND_DOWNTIME <= lapse.at
                    && period.until.is_none_or(|until| lapse.at <= until + AROUND_DOWNTIME)
            });
            let is_told_or_allowed = match pods.iter().find(|(_, pod)| object::uid(pod) == lapse.pod_uid) {
                Some((_, pod)) => record.runs.lapsed(pod).is_some(),
                None => !matches!(self.allowed_restarts(), AllowRestarts::Nobody),
            };
            if !is_in_downtime && !is_told_or_allowed {
                let (pod, container) = (&lapse.pod, &lapse.container);
                self.warn(format!("Pod/{pod} was found ready, but then its container {container} lost its readiness"));
            }
        }
        Ok(())
    }
}
