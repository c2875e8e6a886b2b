//! Helping the scheduler over a race that only the simulated node's pace brings about.

use kubematrix_core::object::{self, list, text};
use serde_json::{Value, json};

use super::Kubelet;
use crate::api::{ApiError, tolerating};

const RETRY_MARK: &str = "kubematrix.invalid/schedule-again";

impl Kubelet {
    /// Volumes come so fast here that the scheduler and the controller manager may bind one at the same moment. The
    /// scheduler then leaves the Pod aside for a minute, unless the Pod changes; so it is changed, and changed back.
    pub(super) async fn retry_lost_binding(&self, pod: &Value, path: &str) -> Result<(), ApiError> {
        let mut messages = list(&pod["status"]["conditions"]).iter().map(|condition| text(&condition["message"]));
        let Some(conflict) = messages.find(|message| message.contains("cannot be fulfilled on persistentvolume"))
        else {
            return Ok(());
        };
        let retried = || self.retried.lock();
        let loss = format!("{} {conflict}", object::uid(pod));
        if !retried().contains(&loss) {
            for mark in [Some("now"), None] {
                tolerating(404, self.api.merge(path, &json!({"metadata": {"annotations": {RETRY_MARK: mark}}})).await)?;
            }
            retried().insert(loss);
        }
        Ok(())
    }
}
