//! Following each run of each container through the states that its Pod reports.
//!
//! A kubelet reports late, and its clock is not ours. So the age of a run counts from when it was first seen, and only
//! its length is taken from the node.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde_json::Value;

use super::{Crash, words};
use crate::object::{self, list, text};

/// With no probe a container counts as ready from its start. It has to last this many seconds to be believed.
const PROOF: i64 = 3;
/// For this many seconds a container is young.
const YOUTH: i64 = 5;
/// A container that has crashed before is watched until it outlives that run, if that takes no more seconds than this.
const LONGEST_WATCH: i64 = 30;
/// An event may take this many seconds to reach the server.
const EVENT_LAG: i64 = 3;

#[derive(Default)]
pub struct Runs {
    /// By the runtime's name for the run.
    running: HashMap<String, Run>,
    ended: HashSet<String>,
    /// The first of each run, in the order in which they were seen.
    pub lapses: Vec<Lapse>,
}

struct Run {
    first_seen: Timestamp,
    was_ready: bool,
    /// A step has ended because it was ready.
    was_awaited: bool,
    /// When its Pod last became ready, by the node's clock.
    ready_since: Option<Timestamp>,
    has_lapsed: bool,
}

/// A container that a step had found ready has failed its readiness probe, and kept running.
#[derive(Clone, Debug)]
pub struct Lapse {
    pub pod_uid: String,
    pub pod: String,
    pub container: String,
    /// By the node's clock.
    pub at: Timestamp,
}

/// Why it is too early to say that a Pod stays ready.
#[derive(Debug, PartialEq, Eq)]
pub enum Unsettled {
    Young,
    /// The container of this name has crashed, and is not ready again.
    Down(String),
}

/// One container of one Pod.
struct Container<'a> {
    pod: &'a Value,
    spec: &'a Value,
    status: &'a Value,
    is_init: bool,
}

fn containers(pod: &Value) -> Vec<Container<'_>> {
    let mut found = Vec::new();
    for (specs, statuses, is_init) in
        [("initContainers", "initContainerStatuses", true), ("containers", "containerStatuses", false)]
    {
        for status in list(&pod["status"][statuses]) {
            let spec = list(&pod["spec"][specs]).iter().find(|spec| spec["name"] == status["name"]);
            found.push(Container { pod, spec: spec.unwrap_or(&Value::Null), status, is_init });
        }
    }
    found
}

impl Container<'_> {
    fn name(&self) -> &str {
        text(&self.status["name"])
    }

    fn is_sidecar(&self) -> bool {
        self.is_init && self.spec["restartPolicy"] == "Always"
    }

    fn is_restarted_always(&self) -> bool {
        self.pod["spec"]["restartPolicy"] == "Always"
    }

    /// Whether it is meant to keep running.
    fn is_lasting(&self) -> bool {
        self.is_restarted_always() && (!self.is_init || self.is_sidecar())
    }

    fn has_probe(&self) -> bool {
        self.spec["readinessProbe"].is_object() || self.spec["startupProbe"].is_object()
    }

    fn is_running(&self) -> bool {
        self.status["state"]["running"].is_object()
    }

    fn is_ready(&self) -> bool {
        self.status["ready"] == true
    }

    /// The endings that the status still tells of, the earlier first.
    fn endings(&self) -> impl Iterator<Item = &Value> {
        [&self.status["lastState"]["terminated"], &self.status["state"]["terminated"]]
            .into_iter()
            .filter(|ending| ending.is_object())
    }

    fn is_a_crash(&self, ending: &Value) -> bool {
        // The kubelet itself stops a sidecar once the others have finished.
        self.is_lasting() || (ending["exitCode"] != 0 && !self.is_sidecar())
    }
}

fn crash_in(pod: &Value) -> Crash {
    Crash {
        namespace: object::namespace(pod).into(),
        pod: object::name(pod).into(),
        node: text(&pod["spec"]["nodeName"]).into(),
        ..Crash::default()
    }
}

/// How many seconds a run lasted.
fn length(ending: &Value) -> i64 {
    match (time(&ending["startedAt"]), time(&ending["finishedAt"])) {
        (Some(started), Some(finished)) => finished.duration_since(started).as_secs(),
        _ => 0,
    }
}

fn time(value: &Value) -> Option<Timestamp> {
    text(value).parse().ok()
}

impl Runs {
    /// Takes note of a Pod's state, and returns the crashes that are new. States may come twice, and out of order.
    pub fn see(&mut self, pod: &Value, now: Timestamp) -> Vec<Crash> {
        let mut crashes = Vec::new();
        if object::is_being_deleted(pod) {
            return crashes;
        }
        let is_bare_eviction = pod["status"]["reason"] == "Evicted" && containers(pod).is_empty();
        if is_bare_eviction && self.ended.insert(object::uid(pod).into()) {
            crashes.push(Crash { reason: words(&pod["status"]), ended: Some(now), was_up: true, ..crash_in(pod) });
        }
        let changed = object::condition(pod, "Ready").and_then(|ready| time(&ready["lastTransitionTime"]));
        for container in containers(pod) {
            if container.is_running() {
                let new =
                    Run { first_seen: now, was_ready: false, was_awaited: false, ready_since: None, has_lapsed: false };
                let run = self.running.entry(text(&container.status["containerID"]).into()).or_insert(new);
                run.was_ready |= container.is_ready();
                if object::has_condition(pod, "Ready", "True") {
                    run.ready_since = run.ready_since.max(changed);
                }
                // A state from before it became ready may come late.
                let is_later = run.ready_since.is_some() && changed > run.ready_since;
                let is_lapse = is_later && run.was_awaited && !run.has_lapsed && !container.is_ready();
                if let Some(at) = changed.filter(|_| is_lapse) {
                    run.has_lapsed = true;
                    self.lapses.push(Lapse {
                        pod_uid: object::uid(pod).into(),
                        pod: object::name(pod).into(),
                        container: container.name().into(),
                        at,
                    });
                }
            }
            for ending in container.endings().filter(|ending| container.is_a_crash(ending)) {
                let key = format!("{}/{}/{}", object::uid(pod), container.name(), text(&ending["containerID"]));
                if self.ended.insert(key) {
                    crashes.push(self.crash(&container, ending));
                }
            }
        }
        crashes
    }

    /// The same for a Pod that was there before the watch began. Its past crashes are not news.
    pub fn see_as_old(&mut self, pod: &Value, now: Timestamp) {
        self.see(pod, now);
        for container in containers(pod) {
            let started = time(&container.status["state"]["running"]["startedAt"]);
            if let (Some(run), Some(started)) = (self.running.get_mut(text(&container.status["containerID"])), started)
            {
                run.first_seen = run.first_seen.min(started);
            }
        }
    }

    fn crash(&self, container: &Container<'_>, ending: &Value) -> Crash {
        let pod = container.pod;
        // A kubelet that evicts a Pod says why on the Pod.
        let is_evicted = pod["status"]["phase"] == "Failed" && pod["status"]["reason"].is_string();
        let was_up = match self.running.get(text(&ending["containerID"])) {
            _ if is_evicted || !container.is_restarted_always() => true,
            Some(run) if run.was_ready && container.has_probe() => true,
            Some(run) if run.was_ready => length(ending) >= if run.was_awaited { PROOF } else { YOUTH },
            _ => false,
        };
        Crash {
            container: container.name().into(),
            run: text(&ending["containerID"]).into(),
            code: ending["exitCode"].as_i64().unwrap_or_default(),
            reason: words(if is_evicted { &pod["status"] } else { ending }),
            ended: time(&ending["finishedAt"]),
            was_up,
            ..crash_in(pod)
        }
    }

    fn run_of(&self, container: &Container<'_>) -> Option<&Run> {
        self.running.get(text(&container.status["containerID"])).filter(|_| container.is_running())
    }

    fn age(&self, container: &Container<'_>, now: Timestamp) -> Option<i64> {
        Some(now.duration_since(self.run_of(container)?.first_seen).as_secs())
    }

    /// Why the Pods of a workload that calls itself ready cannot be believed yet, if they cannot.
    pub fn doubt(&self, pods: &[Value], now: Timestamp) -> Option<String> {
        let none_is_ready = !pods.iter().any(|pod| object::has_condition(pod, "Ready", "True"));
        for container in pods.iter().flat_map(containers).filter(Container::is_lasting) {
            let which = format!("the container {} of Pod/{}", container.name(), object::name(container.pod));
            let has_ended = container.endings().next().is_some();
            let is_unproven = !container.has_probe() && self.age(&container, now).is_some_and(|age| age < PROOF);
            // A workload's status follows its Pods' with a delay.
            if has_ended && (is_unproven || (none_is_ready && !container.is_running())) {
                return Some(format!("{which} does not keep running"));
            } else if is_unproven {
                return Some(format!("{which} has only just started"));
            }
        }
        None
    }

    /// Notes that a step has ended because this Pod was ready.
    pub fn mark_awaited(&mut self, pod: &Value) {
        for container in containers(pod) {
            if let Some(run) = self.running.get_mut(text(&container.status["containerID"])) {
                run.was_awaited = true;
            }
        }
    }

    pub fn unsettled(&self, pod: &Value, now: Timestamp) -> Option<Unsettled> {
        let mut unsettled = None;
        for container in containers(pod) {
            let last_crash = container.endings().last().filter(|ending| container.is_a_crash(ending));
            let is_coming_back = container.is_restarted_always() && pod["status"]["phase"] != "Failed";
            if last_crash.is_some() && is_coming_back && !container.is_ready() {
                return Some(Unsettled::Down(container.name().into()));
            }
            let to_outlive = last_crash.map(|ending| length(ending) + PROOF).filter(|it| *it <= LONGEST_WATCH);
            if self.age(&container, now).is_some_and(|age| age < YOUTH.max(to_outlive.unwrap_or_default())) {
                unsettled = Some(Unsettled::Young);
            }
        }
        unsettled
    }

    /// A container that still runs, and was ready but is not now.
    pub fn lapsed(&self, pod: &Value) -> Option<String> {
        for container in containers(pod) {
            if !container.is_ready() && self.run_of(&container).is_some_and(|run| run.was_ready) {
                return Some(container.name().into());
            }
        }
        None
    }
}

/// A running container whose liveness probe failed the last time, or that is being killed for it, by the Pod's events.
pub fn failing_liveness(pod: &Value, events: &[Value], now: Timestamp) -> Option<String> {
    for container in containers(pod) {
        let Some(started) = time(&container.status["state"]["running"]["startedAt"]) else { continue };
        let probe = &container.spec["livenessProbe"];
        let round = probe["periodSeconds"].as_i64().unwrap_or(10) + probe["timeoutSeconds"].as_i64().unwrap_or(1);
        let path = format!("spec.containers{{{}}}", container.name());
        for event in events {
            let about = &event["involvedObject"];
            let is_its_own = text(&about["uid"]) == object::uid(pod) && text(&about["fieldPath"]) == path;
            let Some(last) = time(&event["lastTimestamp"]).filter(|last| is_its_own && *last > started) else {
                continue;
            };
            let message = text(&event["message"]);
            let is_recent = now.duration_since(last).as_secs() <= round + EVENT_LAG;
            let is_failing = is_recent && message.starts_with("Liveness probe failed");
            if is_failing || (event["reason"] == "Killing" && message.contains("liveness probe")) {
                return Some(container.name().into());
            }
        }
    }
    None
}
