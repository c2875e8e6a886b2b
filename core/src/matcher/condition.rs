//! What `wait` waits for, as pure functions of an object.

use serde_json::Value;

use crate::object::{self, list, text};

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// Not yet, and why.
    Waiting(String),
    /// It never will be.
    Failed(String),
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

/// Whether a status is older than the spec, given the generation that it says it is for.
fn is_stale(object: &Value, observed: &Value) -> bool {
    observed.as_i64().is_some_and(|observed| observed < number(&object["metadata"]["generation"]))
}

pub fn condition(object: &Value, kind: &str, status: &str) -> Progress {
    let found = object::condition(object, kind);
    if let Some(found) = found.filter(|_| object::has_condition(object, kind, status)) {
        return match is_stale(object, &found["observedGeneration"])
            || is_stale(object, &object["status"]["observedGeneration"])
        {
            true => Progress::Waiting(format!("its {kind} condition is from before the last change")),
            false => Progress::Done,
        };
    }
    let job_ended = |end: &&str| object::kind(object) == "Job" && object::has_condition(object, end, "True");
    let is_an_end = ["Failed", "Complete"].iter().any(|end| end.eq_ignore_ascii_case(kind));
    match ["Failed", "Complete"].into_iter().find(job_ended).and_then(|end| object::condition(object, end)) {
        Some(end) if is_an_end => Progress::Failed(format!("the Job has ended: {}", object::describe_condition(end))),
        _ => Progress::Waiting(found.map_or_else(|| format!("it has no {kind} condition"), object::describe_condition)),
    }
}

/// A rollout that somebody asks for by name. A DaemonSet that no node wants has none, though Helm lets it be.
pub fn awaited_rollout(object: &Value) -> Progress {
    let has_no_node = object::kind(object) == "DaemonSet" && number(&object["status"]["desiredNumberScheduled"]) == 0;
    match rollout(object) {
        Progress::Done if has_no_node => Progress::Waiting("it has no Pod, since no node suits it".into()),
        progress => progress,
    }
}

pub fn rollout(object: &Value) -> Progress {
    let (spec, status) = (&object["spec"], &object["status"]);
    let wanted = number(&spec["replicas"]);
    let rolling = &spec["updateStrategy"]["rollingUpdate"];
    // Each is what is counted, how many there are, and how many there must be.
    let counts = match object::kind(object) {
        "Deployment" => vec![
            ("updated", number(&status["updatedReplicas"]), wanted),
            ("present", number(&status["replicas"]), wanted),
            ("available", number(&status["availableReplicas"]), wanted),
        ],
        "StatefulSet" => {
            let (updated, due) = (number(&status["updatedReplicas"]), (wanted - number(&rolling["partition"])).max(0));
            vec![
                ("present", number(&status["replicas"]), wanted),
                ("ready", number(&status["readyReplicas"]), wanted),
                ("updated", updated.min(due), due),
            ]
        }
        "ReplicaSet" | "ReplicationController" => {
            vec![
                ("present", number(&status["replicas"]), wanted),
                ("available", number(&status["availableReplicas"]), wanted),
            ]
        }
        "DaemonSet" => {
            let wanted = number(&status["desiredNumberScheduled"]);
            vec![
                ("updated", number(&status["updatedNumberScheduled"]), wanted),
                ("available", number(&status["numberAvailable"]), wanted),
            ]
        }
        "Job" => return condition(object, "Complete", "True"),
        "Pod" => return condition(object, "Ready", "True"),
        "CustomResourceDefinition" => return condition(object, "Established", "True"),
        kind => return Progress::Failed(format!("a {kind} has no rollout; use `for: condition=NAME` or `assert`")),
    };
    if status["observedGeneration"].is_null() || is_stale(object, &status["observedGeneration"]) {
        return Progress::Waiting("its controller has not seen the last change".into());
    }
    let Some((what, count, due)) = counts.into_iter().find(|(_, count, due)| count != due) else {
        return Progress::Done;
    };
    let reason = format!("{count} of {due} replicas are {what}");
    let trouble =
        |condition: &&Value| condition["type"] == "ReplicaFailure" || condition["reason"] == "ProgressDeadlineExceeded";
    match list(&status["conditions"]).iter().find(trouble) {
        Some(found) if text(&found["type"]) == "Progressing" => {
            Progress::Failed(format!("{reason}; {}", object::describe_condition(found)))
        }
        Some(found) => Progress::Waiting(format!("{reason}; {}", object::describe_condition(found))),
        None => Progress::Waiting(reason),
    }
}
