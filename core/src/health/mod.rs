//! Telling from the states of Pods which containers have crashed, and what keeps others from being ready.

mod runs;
#[cfg(test)]
mod tests;

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

pub use self::runs::{Lapse, Runs, Unsettled, failing_liveness};
use crate::matcher::condition::{self, Progress};
use crate::object::{self, list, text};

const NO_IMAGE: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/// A container that waits for another reason than these is in trouble.
const ON_ITS_WAY: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

/// A container that has ended although it was meant to go on, or to succeed.
#[derive(Clone, Debug, Default)]
pub struct Crash {
    pub namespace: String,
    pub pod: String,
    pub node: String,
    /// Empty if the kubelet has evicted the Pod and no longer tells of its containers.
    pub container: String,
    /// The runtime's name for this run of the container.
    pub run: String,
    pub code: i64,
    /// In the kubelet's words, such as `OOMKilled`.
    pub reason: String,
    /// By the node's clock.
    pub ended: Option<Timestamp>,
    /// False if it ended while it was starting, as a program does that waits for its database.
    pub was_up: bool,
    /// Its last lines.
    pub log: String,
}

impl Crash {
    /// All but its log.
    pub fn headline(&self) -> String {
        let reason = if self.reason.is_empty() { String::new() } else { format!(" ({})", self.reason) };
        if self.container.is_empty() {
            return format!("the kubelet stopped Pod/{}{reason}", self.pod);
        }
        format!("the container {} of Pod/{} exited with code {}{reason}", self.container, self.pod, self.code)
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.log.trim_end() {
            "" => write!(f, "{}", self.headline()),
            log => write!(f, "{}; its last lines:\n{log}", self.headline()),
        }
    }
}

/// Why a workload is not ready.
#[derive(Clone, Debug)]
pub enum Unready {
    Crashed(Box<Crash>),
    NoImage(String),
    Unschedulable(String),
    NotReady(String),
}

impl fmt::Display for Unready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Crashed(crash) => crash.fmt(f),
            Self::NoImage(why) | Self::Unschedulable(why) | Self::NotReady(why) => f.write_str(why),
        }
    }
}

/// What keeps a Pod's containers from being started at all.
pub fn obstacle(pod: &Value) -> Option<Unready> {
    let name = object::name(pod);
    if let Some(scheduled) = object::condition(pod, "PodScheduled").filter(|it| it["reason"] == "Unschedulable") {
        return Some(Unready::Unschedulable(format!("Pod/{name} has no node: {}", text(&scheduled["message"]))));
    }
    for key in ["initContainerStatuses", "containerStatuses"] {
        for status in list(&pod["status"][key]) {
            let waiting = &status["state"]["waiting"];
            let reason = text(&waiting["reason"]);
            if ON_ITS_WAY.contains(&reason) || reason == "CrashLoopBackOff" {
                continue;
            }
            let container = text(&status["name"]);
            let why = format!("the container {container} of Pod/{name} cannot start: {}", words(waiting));
            return Some(if NO_IMAGE.contains(&reason) { Unready::NoImage(why) } else { Unready::NotReady(why) });
        }
    }
    None
}

/// Why a workload lacks some of the Pods that it is meant to have running now, if it does.
pub fn shortfall(workload: &Value) -> Option<String> {
    if !wants_pods(workload) {
        return None;
    }
    let mut judged = workload.clone();
    // These keep their old Pods on purpose, so only the number of ready ones counts.
    if workload["spec"]["paused"] == true || workload["spec"]["updateStrategy"]["type"] == "OnDelete" {
        judged["status"]["updatedReplicas"] = workload["spec"]["replicas"].clone();
        judged["status"]["updatedNumberScheduled"] = workload["status"]["desiredNumberScheduled"].clone();
    }
    match condition::rollout(&judged) {
        Progress::Done => None,
        Progress::Waiting(why) | Progress::Failed(why) => Some(why),
    }
}

/// Whether a StatefulSet has a new revision that its partition keeps from every Pod.
pub fn holds_back_its_update(workload: &Value) -> bool {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64();
    let has_update = status["updateRevision"] != status["currentRevision"];
    has_update && wants_pods(workload) && partition >= spec["replicas"].as_u64()
}

fn wants_pods(workload: &Value) -> bool {
    let wanted = match object::kind(workload) {
        "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => &workload["spec"]["replicas"],
        "DaemonSet" => &workload["status"]["desiredNumberScheduled"],
        _ => return false,
    };
    !object::is_being_deleted(workload) && wanted.as_u64().is_some_and(|count| count > 0)
}

/// The `reason` of a state, and its `message` if it has one.
fn words(state: &Value) -> String {
    match text(&state["message"]).trim() {
        "" => text(&state["reason"]).into(),
        message => format!("{}: {message}", text(&state["reason"])),
    }
}
