//! Waiting for claims to be in use. Only then does a claim have the `volumeName` that later writes may trip over, and a
//! Pod on a node that keeps it from being deleted.

use std::time::Duration;

use anyhow::Result;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::pod::mounts;
use kubematrix_core::release::{Manifest, workload};
use serde_json::Value;

use crate::api::segment;
use crate::poll::{Poll, millis};
use crate::step::check::trial::Trial;

const LIMIT: Duration = Duration::from_secs(30);

/// Whether the scheduler has turned a Pod down for another reason than a claim that is being bound.
fn is_turned_down(pod: &Value) -> bool {
    let Some(scheduled) = object::condition(pod, "PodScheduled") else { return false };
    let message = text(&scheduled["message"]).to_lowercase();
    let awaits_a_claim = message.contains("persistentvolume") && !message.contains("not found");
    scheduled["reason"] == "Unschedulable" && !awaits_a_claim
}

fn is_being_scheduled(pod: &Value) -> bool {
    let is_the_schedulers = pod["spec"]["schedulerName"] == "default-scheduler";
    is_the_schedulers && pod["spec"]["nodeName"].is_null() && list(&pod["spec"]["schedulingGates"]).is_empty()
}

impl Trial<'_> {
    /// Waits for those of the claims among the manifests that a Pod is about to use.
    pub(super) async fn await_claims(&mut self, manifests: &[Manifest]) -> Result<()> {
        let mut poll = Poll::within(LIMIT, millis(100));
        for claim in manifests.iter().filter(|manifest| object::kind(&manifest.body) == "PersistentVolumeClaim") {
            let uses_it = |Manifest { body, .. }: &Manifest| {
                let makes_pods = object::kind(body) != "CronJob" && body["spec"]["replicas"] != 0;
                makes_pods && workload::template_of(body).is_some_and(|pod| mounts(pod, object::name(&claim.body)))
            };
            if manifests.iter().filter(|manifest| !manifest.is_hook()).any(uses_it) {
                while self.will_be_used(claim).await? && poll.again().await {}
            }
        }
        Ok(())
    }

    async fn will_be_used(&mut self, claim: &Manifest) -> Result<bool> {
        let Some((_, stored)) = self.installer.find(claim).await? else { return Ok(false) };
        let class = text(&stored["spec"]["storageClassName"]);
        let writer = &self.installer.writer;
        let mut pods =
            writer.api.list(&format!("/api/v1/namespaces/{}/pods", segment(object::namespace(&stored)))).await?;
        pods.retain(|pod| mounts(pod, object::name(&stored)));
        if pods.iter().any(is_turned_down) {
            return Ok(false);
        }
        if stored["status"]["phase"] == "Bound" && !object::is_being_deleted(&stored) {
            return Ok(!pods.is_empty() && pods.iter().all(is_being_scheduled));
        }
        if stored["status"]["phase"] != "Pending" || class.is_empty() {
            return Ok(false);
        }
        let class = writer.read(&format!("/apis/storage.k8s.io/v1/storageclasses/{}", segment(class))).await?;
        // Only the cluster's own class has a provisioner that runs.
        let is_default =
            |class: &Value| class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true";
        Ok(class.as_ref().is_some_and(is_default))
    }
}
