//! Crashes and outages on a real node.

use std::fs;

use super::matrix;
use crate::support::repository;

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn crashes_and_outages_fail_a_cell_and_sound_changes_do_not() {
    let ran = matrix("harness/tests/data/containers/health.toml", &["--jobs", "12"]);
    ran.exits(1);
    ran.has("late-crash", "failed", "Deployment/app was found ready, but then the container main");
    ran.has("late-crash", "failed", "exited with code 3 (Error); its last lines:\nlost my database");
    ran.has("killed-by-probe", "failed", "failed liveness probe");
    ran.has("short-lived", "failed", "bad config");
    ran.has("failed-job", "failed", "CronJob/backup was found ready, but then Job/backup-now failed");
    ran.has("failed-job", "failed", "no such bucket");
    for sound in ["allowed-crash", "replaced"] {
        let cell = ran.has(sound, "passed", "").cell(sound);
        assert!(cell["warnings"].as_array().is_none_or(Vec::is_empty), "{cell:#}");
    }
    let patient = ran.has("waits-for-database", "passed", "").cell("waits-for-database");
    assert!(patient["warnings"][0].as_str().unwrap().ends_with("while it was starting: no database"), "{patient:#}");
    let short = ran.has("never-scaled", "passed", "").cell("never-scaled");
    assert!(short["warnings"][0].as_str().unwrap().contains("exceeded quota"), "{short:#}");

    let guided = |ready: &str| ran.cells().iter().find(|cell| cell["axes"]["ready"] == ready).unwrap();
    let (sound, unprobed) = (guided("true"), guided("false"));
    assert!(sound["status"] == "passed" && sound["probes"][0]["requests"].as_u64() > Some(5), "{sound:#}");
    let message = unprobed["message"].as_str().unwrap();
    assert!(unprobed["status"] == "failed" && message.contains("`upgrade`: connection refused"), "{unprobed:#}");
    assert_eq!(unprobed["probes"][0]["outages"][0]["step"], 2);
}

#[test]
fn the_guide_shows_the_scenario_that_is_run() {
    let read = |name: &str| fs::read_to_string(repository().join("docs/guides").join(name)).unwrap();
    assert!(read("upgrade-under-load.md").contains(&read("upgrade-under-load/scenario.yaml")));
}
