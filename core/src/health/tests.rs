use serde_json::json;

use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_600_000_000 + second).unwrap()
}

fn pod(status: Value) -> Value {
    let ready = if status["ready"] == true { "True" } else { "False" };
    json!({
        "metadata": {"name": "p", "uid": "1"},
        "spec": {"restartPolicy": "Always", "containers": [{"name": "c"}]},
        "status": {"conditions": [{"type": "Ready", "status": ready}], "containerStatuses": [status]},
    })
}

fn probed(mut pod: Value) -> Value {
    pod["spec"]["containers"][0]["readinessProbe"] = json!({});
    pod
}

fn running(run: &str, ready: bool) -> Value {
    pod(
        json!({"name": "c", "containerID": run, "ready": ready, "state": {"running": {"startedAt": at(0).to_string()}}}),
    )
}

fn ending(run: &str, code: i64, length: i64) -> Value {
    let (started, finished) = (at(0).to_string(), at(length).to_string());
    json!({"terminated": {"containerID": run, "exitCode": code, "reason": "Error", "startedAt": started, "finishedAt": finished}})
}

fn ended(run: &str, code: i64, length: i64) -> Value {
    pod(json!({"name": "c", "containerID": run, "ready": false, "state": ending(run, code, length)}))
}

fn restarted(length: i64) -> Value {
    let mut pod = running("b", true);
    pod["status"]["containerStatuses"][0]["lastState"] = ending("a", 1, length);
    pod
}

/// Whether the container was up, for each crash in a series of states.
fn crashes(states: &[Value]) -> Vec<bool> {
    let mut runs = Runs::default();
    states.iter().flat_map(|state| runs.see(state, at(0))).map(|crash| crash.was_up).collect()
}

#[test]
fn a_crash_is_told_once_in_whatever_order_its_states_come() {
    let mut runs = Runs::default();
    assert!(runs.see(&running("a", true), at(0)).is_empty());
    let told = runs.see(&restarted(12), at(13));
    assert_eq!(told[0].to_string(), "the container c of Pod/p exited with code 1 (Error)");
    assert!(runs.see(&ended("a", 1, 12), at(14)).is_empty() && runs.see(&restarted(12), at(15)).is_empty());
}

#[test]
fn a_container_was_up_if_its_probe_said_so_or_it_lasted() {
    assert_eq!(crashes(&[running("a", true), ended("a", 1, 12)]), [true]);
    assert_eq!(crashes(&[running("a", true), ended("a", 1, 3)]), [false]);
    assert_eq!(crashes(&[running("a", true), ended("a", 1, 1)].map(probed)), [true]);
    assert_eq!(crashes(&[running("a", false), ended("a", 1, 60)].map(probed)), [false]);

    // A wait has seen it last, unless the kubelet was late to tell of its end.
    for (length, was_up) in [(3, true), (1, false)] {
        let mut runs = Runs::default();
        runs.see(&running("a", true), at(0));
        runs.mark_awaited(&running("a", true));
        assert_eq!(runs.see(&ended("a", 1, length), at(4))[0].was_up, was_up);
    }
}

#[test]
fn only_a_container_that_is_meant_to_last_crashes_with_success() {
    assert_eq!(crashes(&[ended("a", 0, 9)]).len(), 1);
    for (code, count) in [(0, 0), (1, 1)] {
        let mut once = ended("a", code, 9);
        once["spec"]["restartPolicy"] = "Never".into();
        assert_eq!(crashes(&[once]).len(), count);
        let mut init = ended("a", code, 9);
        init["status"] = json!({"initContainerStatuses": init["status"]["containerStatuses"]});
        assert_eq!(crashes(&[init]).len(), count);
    }
}

#[test]
fn what_is_deleted_or_crashed_before_the_watch_is_no_crash() {
    let mut deleted = ended("a", 137, 60);
    deleted["metadata"]["deletionTimestamp"] = at(59).to_string().into();
    assert!(crashes(&[running("a", true), deleted]).is_empty());

    let mut runs = Runs::default();
    runs.see_as_old(&restarted(2), at(100));
    assert!(runs.see(&restarted(2), at(100)).is_empty());
    assert_eq!(runs.unsettled(&restarted(2), at(100)), None);
}

#[test]
fn without_a_probe_a_container_is_believed_after_three_seconds() {
    let mut runs = Runs::default();
    let pods = [running("a", true)];
    runs.see(&pods[0], at(50));
    assert_eq!(runs.doubt(&pods, at(52)).unwrap(), "the container c of Pod/p has only just started");
    assert_eq!(runs.doubt(&pods, at(53)), None);
    assert_eq!(runs.doubt(&pods.map(probed), at(50)), None);
    assert_eq!(runs.doubt(&[ended("a", 1, 2)], at(60)).unwrap(), "the container c of Pod/p does not keep running");
}

#[test]
fn a_restarted_container_is_watched_until_it_outlives_a_short_run() {
    for (length, settled_at) in [(0, 5), (12, 15), (600, 5)] {
        let mut runs = Runs::default();
        runs.see(&restarted(length), at(0));
        assert_eq!(runs.unsettled(&restarted(length), at(settled_at - 1)), Some(Unsettled::Young));
        assert_eq!(runs.unsettled(&restarted(length), at(settled_at)), None);
    }
    assert_eq!(Runs::default().unsettled(&ended("a", 1, 2), at(99)), Some(Unsettled::Down("c".into())));
}

#[test]
fn a_container_that_is_no_longer_ready_has_lapsed() {
    let mut runs = Runs::default();
    runs.see(&running("a", false), at(0));
    assert_eq!(runs.lapsed(&running("a", false)), None);
    runs.see(&running("a", true), at(1));
    assert_eq!(runs.lapsed(&running("a", false)).unwrap(), "c");
}

#[test]
fn obstacles_are_told_apart() {
    let waiting = |reason: &str| obstacle(&pod(json!({"name": "c", "state": {"waiting": {"reason": reason}}})));
    assert!(matches!(waiting("ImagePullBackOff"), Some(Unready::NoImage(_))));
    assert!(matches!(waiting("CreateContainerConfigError"), Some(Unready::NotReady(_))));
    assert!(waiting("ContainerCreating").is_none());
    let pending = json!({"status": {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}});
    assert!(matches!(obstacle(&pending), Some(Unready::Unschedulable(_))));
}

#[test]
fn lost_readiness_is_noted_once_and_not_for_a_late_state_or_a_deleted_pod() {
    let state = |ready: bool, second: i64| {
        let mut pod = running("a", ready);
        pod["status"]["conditions"][0]["lastTransitionTime"] = at(second).to_string().into();
        pod
    };
    let mut runs = Runs::default();
    runs.see(&state(true, 2), at(2));
    runs.mark_awaited(&state(true, 2));
    let mut deleted = state(false, 5);
    deleted["metadata"]["deletionTimestamp"] = at(5).to_string().into();
    runs.see(&state(false, 0), at(3));
    runs.see(&deleted, at(5));
    assert!(runs.lapses.is_empty());
    runs.see(&state(false, 9), at(9));
    runs.see(&state(false, 9), at(10));
    assert_eq!(runs.lapses.len(), 1);
    assert_eq!(runs.lapses[0].at, at(9));
}

#[test]
fn a_liveness_probe_is_failing_until_a_round_passes_with_no_event() {
    let failing = |reason: &str, message: &str, second: i64, now: i64| {
        let about = json!({"uid": "1", "fieldPath": "spec.containers{c}"});
        let last = at(second).to_string();
        let event = json!({"involvedObject": about, "reason": reason, "message": message, "lastTimestamp": last});
        failing_liveness(&running("a", true), &[event], at(now)).is_some()
    };
    assert!(failing("Unhealthy", "Liveness probe failed: 404", 5, 15));
    assert!(!failing("Unhealthy", "Liveness probe failed: 404", 5, 25));
    assert!(!failing("Unhealthy", "Readiness probe failed: 404", 5, 6));
    assert!(failing("Killing", "Container c failed liveness probe, will be restarted", 5, 40));
    // That was an earlier run.
    assert!(!failing("Killing", "Container c failed liveness probe, will be restarted", 0, 1));
}

#[test]
fn a_workload_that_is_scaled_away_wants_no_pods() {
    assert!(wants_pods(&json!({"kind": "Deployment", "spec": {"replicas": 1}})));
    assert!(!wants_pods(&json!({"kind": "Deployment", "spec": {"replicas": 0}})));
    assert!(wants_pods(&json!({"kind": "DaemonSet", "status": {"desiredNumberScheduled": 2}})));
    assert!(!wants_pods(&json!({"kind": "Job"})));
}

#[test]
fn a_workload_falls_short_until_all_its_pods_are_new_and_ready() {
    let store = |strategy: &str, ready: u32, updated: u32| {
        shortfall(&json!({
            "kind": "StatefulSet", "metadata": {"generation": 2},
            "spec": {"replicas": 2, "updateStrategy": {"type": strategy}},
            "status": {"observedGeneration": 2, "replicas": 2, "readyReplicas": ready, "updatedReplicas": updated},
        }))
    };
    assert_eq!(store("RollingUpdate", 2, 2), None);
    assert_eq!(store("RollingUpdate", 1, 1).unwrap(), "1 of 2 replicas are ready");
    assert_eq!(store("RollingUpdate", 2, 1).unwrap(), "1 of 2 replicas are updated");
    assert_eq!(store("OnDelete", 2, 0), None);
    assert_eq!(store("OnDelete", 0, 0).unwrap(), "0 of 2 replicas are ready");
}

#[test]
fn an_eviction_by_the_kubelet_is_a_crash_though_it_names_no_container() {
    let mut evicted = running("a", true);
    evicted["status"] = json!({"phase": "Failed", "reason": "Evicted", "message": "its cache is too large"});
    assert_eq!(crashes(&[running("a", true), evicted.clone(), evicted.clone()]), [true]);
    let told = Runs::default().see(&evicted, at(0));
    assert_eq!(told[0].to_string(), "the kubelet stopped Pod/p (Evicted: its cache is too large)");
}

#[test]
fn a_partition_holds_an_update_back_only_if_it_covers_every_pod() {
    let holds = |partition: u32, revision: &str| {
        let strategy = json!({"rollingUpdate": {"partition": partition}});
        let status = json!({"currentRevision": "a", "updateRevision": revision});
        let spec = json!({"replicas": 2, "updateStrategy": strategy});
        holds_back_its_update(&json!({"kind": "StatefulSet", "spec": spec, "status": status}))
    };
    assert_eq!([holds(2, "b"), holds(1, "b"), holds(2, "a")], [true, false, false]);
}
