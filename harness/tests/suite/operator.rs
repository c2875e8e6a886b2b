//! The example operator, the incidents and the recorded cases, as they are shipped.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Project, Ran, repository};

/// Runs a command under the repository's own matrix.toml, whose `prepare` builds the operator.
fn shipped(project: &Project, args: &[&str]) -> Ran {
    let config = repository().join("matrix.toml");
    project.run(&[args, &["--config", config.to_str().unwrap(), "--backend", "process", "--out", "reports"]].concat())
}

fn with_status<'a>(ran: &'a Ran, status: &str) -> Vec<&'a Value> {
    ran.cells().iter().filter(|cell| cell["status"] == status).collect()
}

fn scenarios<'a>(cells: &[&'a Value]) -> BTreeSet<&'a str> {
    cells.iter().map(|cell| cell["scenario"].as_str().unwrap()).collect()
}

/// Installs the operator, takes the given steps, and then asks for a Store.
fn create_a_store_after(project: &Project, steps: &str) -> Ran {
    let create = r#"
  - name: create
    apply: {apiVersion: quorum.example.com/v1, kind: Store, metadata: {name: demo}, spec: {image: m}}
    validate: false
  - name: reconcile
    assert: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}}
    timeout: 5s
"#;
    let install = "steps:\n  - include: ${rootDir}/scenarios/operator/steps/install.yaml";
    project.scenario("broken", &[install, steps, create].concat());
    // `prepare` builds the operator only for the shipped scenarios that it names.
    let mut build = std::process::Command::new("cargo");
    build
        .args(["build", "--quiet", "--workspace", "--target-dir", "target", "--bin", "quorum-operator"])
        .current_dir(repository());
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        build.env_remove(name);
    }
    assert!(build.status().unwrap().success());
    shipped(project, &["run", "scenarios/broken/scenario.yaml", "--k8s", "1.22"])
}

#[test]
fn the_incidents_and_the_operator_give_their_grid() {
    let project = Project::new("1.21", "");
    let ran = shipped(&project, &["matrix", "incidents", "operator", "--k8s", "1.15,1.21"]);
    ran.exits(0);
    let passed = [
        "incidents/downscale-quorum",
        "incidents/downscale-quorum-workaround",
        "incidents/last-applied-api",
        "incidents/operator-before-crd",
        "incidents/patch-after-storage-change",
        "incidents/service-default-loop",
        "incidents/structural-schema",
        "operator/lifecycle",
        "operator/survives-upgrade",
    ];
    assert_eq!(scenarios(&with_status(&ran, "passed")), passed.into());
    let known = with_status(&ran, "known-failure");
    assert_eq!(known.len(), 2, "one on each version: {known:#?}");
    for cell in known {
        assert_eq!(cell["axes"], serde_json::json!({"release": "7.0.0", "members": "1"}));
        assert!(cell["steps"].to_string().contains("400 Bad Request"), "{cell:#}");
    }
    ran.assert_no_warning();
}

#[test]
fn the_operator_that_compares_a_whole_spec_loops_on_1_22() {
    let ran = shipped(&Project::new("1.22", ""), &["matrix", "incidents/service-default-loop", "--k8s", "1.22"]);
    let [whole_spec, own_fields] = ran.exits(0).cells() else { panic!("{}", ran.stdout) };
    assert_eq!([&whole_spec["status"], &own_fields["status"]], ["known-failure", "passed"]);
    assert!(whole_spec["steps"].to_string().contains("wrote Service/demo"), "{whole_spec:#}");
    ran.assert_no_warning();
}

#[test]
fn a_verb_taken_from_the_role_is_named() {
    let steps = r#"
  - patch: clusterrole/quorum-operator
    type: json
    with: [{op: test, path: /rules/0/verbs/3, value: create}, {op: remove, path: /rules/0/verbs/3}]
  - include: ${rootDir}/scenarios/operator/steps/start.yaml
  - apply: {apiVersion: quorum.example.com/v1, kind: Store, metadata: {name: demo}, spec: {image: m}}
    validate: false
  - {logs: operator, contains: creating the StatefulSet}"#;
    let ran = create_a_store_after(&Project::new("1.22", ""), steps);
    let message = ran.exits(1).cells()[0]["message"].as_str().unwrap();
    assert!(message.contains("quorum-system/quorum-operator is forbidden to create statefulsets"), "{message}");
}

#[test]
fn a_wrong_webhook_certificate_is_named() {
    let project = Project::new("1.22", "");
    let stranger = rcgen::generate_simple_self_signed(["quorum-webhook.quorum-system.svc".to_owned()]).unwrap();
    project.file("scenarios/broken/tls.crt", stranger.cert.pem());
    project.file("scenarios/broken/tls.key", stranger.signing_key.serialize_pem());
    let steps = r#"
  - start: ["${rootDir}/target/debug/quorum-operator", --cert-dir, .]
    serviceAccount: quorum-system/quorum-operator
    serve: {service: quorum-webhook, namespace: quorum-system}"#;
    let ran = create_a_store_after(&project, steps);
    let message = ran.exits(1).cells()[0]["message"].as_str().unwrap();
    assert!(message.contains("x509: certificate signed by unknown authority"), "{message}");
}

#[test]
fn every_recorded_case_has_its_recorded_outcome() {
    let folders = ["scenarios/quirks/*", "harness/tests/cases/*"].map(|glob| repository().join(glob));
    let project = Project::new("1.16,1.22", &format!("scenarios = {folders:?}\n[vars]\nimage = \"busybox:1.36\""));
    let ran = project.run(&["matrix"]);
    let passed = with_status(ran.exits(0), "passed");
    assert_eq!((scenarios(&passed).len(), passed.len()), (16, 32));
}
