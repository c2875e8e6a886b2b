//! The real Helm 4 on PATH.

use super::*;
use crate::support::{Ran, repository};

fn run(project: &Project, args: &[&str]) -> Ran {
    let folder = dirs::cache_dir().unwrap().join("kubematrix-test-helm-4/bin");
    let version = Command::new(folder.join("helm")).args(["version", "--short"]).output();
    assert!(version.expect("ci/test installs Helm 4").stdout.starts_with(b"v4."));
    project.ran(with_first_on_path(&mut project.command(args), &folder).output().unwrap())
}

/// Checks the upgrade of one of the releases in `data/installs`.
fn check_upgrade(name: &str, more: &[&str]) -> Ran {
    let release = |age: &str| format!("{}/harness/tests/data/installs/{age}/{name}", repository().display());
    let (old, new) = (release("old"), release("new"));
    run(&Project::new("1.22", ""), &[&["check", &new, "--from", &old], more].concat())
}

#[test]
fn a_chart_installs_and_upgrades_on_a_server_that_cannot_apply() {
    let project = Project::new("1.15", "");
    project.file("scenarios/a/chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let workload = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: app}}
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: app, image: app}]}}
";
    let scenario = "
steps:
  - {helm: chart, set: {replicas: 1}, wait: true}
  - {helm: chart, set: {replicas: 2}, wait: true}
  - assert: {apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, status: {readyReplicas: 2}}
  - {helm: chart, set: {replicas: 3}, args: [--server-side=true], expect: {error: server-side apply}}
";
    project.file("scenarios/a/chart/templates/app.yaml", workload).scenario("a", scenario);
    run(&project, &["matrix"]).exits(0).has("a", "passed", "");
}

#[test]
fn a_charts_crds_are_checked_too() {
    let ran = check_upgrade("crd-stale", &[]);
    assert!(ran.exits(1).stdout.contains("crds/basket.yaml:1"), "{}", ran.stdout);
}

#[test]
fn lookup_finds_nothing_when_a_chart_is_only_rendered() {
    // With a live `lookup` it would miss an entry in the old Secret.
    check_upgrade("upgrade-lookup", &["--mode", "client", "--phases", "install"]).exits(0);
}
