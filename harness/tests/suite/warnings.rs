//! What is legal but probably not meant gets a warning, and what editors leave behind changes nothing.

use std::os::unix::fs::symlink;

use crate::support::Project;

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

#[track_caller]
fn warned(project: &Project, place: &str, warning: &str) {
    let ran = project.run(&["lint"]);
    assert!(ran.exits(0).stderr.contains(place) && ran.stderr.contains(warning), "{warning}:\n{}", ran.stderr);
    assert!(ran.stdout.contains("but 1 warning"), "{}", ran.stderr);
    project.run(&["lint", "--strict"]).exits(2);
}

#[test]
fn a_slip_in_a_scenario_is_named_with_its_line() {
    for (yaml, line, warning) in [
        ("steps:\n- run: a\n  expect:\n  - when: 1.20..\n  - stdout: b", 4, "this entry checks nothing"),
        ("steps:\n- run: a\n  expect: []", 3, "is an empty list"),
        ("vars: {size: big}\nsteps:\n- run: [a, '${size}']\n- {run: a, when: {size: Big}}", 4, "can never hold"),
        ("vars:\n  unused: a\nsteps: [{run: a}]", 2, "nothing uses the variable `unused`"),
        ("vars: {word: a}\nsteps:\n- {include: part.yaml, vars: {wrod: b}}", 3, "nothing uses the variable `wrod`"),
        ("steps:\n- run: a & b & wait", 2, "even if a background job has failed"),
        ("steps:\n- {name: p, start: a}\n- logs: p", 3, "checks nothing in the log"),
    ] {
        let project = Project::new("1.21", "");
        project.scenario("s", yaml).file("scenarios/s/part.yaml", "- run: [echo, '${word}']");
        warned(&project, &format!("scenarios/s/scenario.yaml:{line}:"), warning);
    }
}

#[test]
fn so_is_a_setting_under_vars_and_a_file_that_is_nearly_a_scenario() {
    let project = Project::new("1.21", "[vars]\nsetup = \"setup.yaml\"");
    warned(project.scenario("s", "steps: [{run: a}]"), "matrix.toml:4:", "is a variable and not the setting");
    let project = Project::new("1.21", "");
    project.scenario("s", "steps: [{run: a}]").file("scenarios/t/senario.yaml", "steps: [{run: a}]");
    warned(&project, "scenarios/t/senario.yaml", "scenario.yaml");
}

#[test]
fn litter_and_letter_case_change_nothing() {
    let project = Project::new("1.21", "");
    project
        .file("scenarios/s/Scenario.YML", "steps: [{apply: app}, {assert: app}]")
        .file("scenarios/s/app/a.yaml", MAP);
    project
        .file("scenarios/s/app/._a.yaml", b"\x00\x05\x16\x07\xff")
        .file("scenarios/s/app/later.yaml", "# Not yet.\n");
    for link in ["scenarios/s/app/.#a.yaml", "scenarios/s/.#Scenario.YML", "scenarios/gone"] {
        symlink("someone@host.1234", project.path(link)).unwrap();
    }
    assert_eq!(project.run(&["lint", "--strict"]).exits(0).stdout, "no mistakes found in 1 scenario\n");
}

#[test]
fn the_shipped_scenarios_have_no_warning() {
    let config = crate::support::repository().join("matrix.toml");
    Project::new("1.21", "").run(&["lint", "--strict", "--config", config.to_str().unwrap()]).exits(0);
}
