//! The backends that need a Docker engine. `ci/test-containers` gives these tests one, and their images.

mod health;
mod hybrid;
mod nodes;

use std::process::{Child, Command, Stdio};

use kubematrix_core::backend::Backend;
use nix::sys::signal::Signal;

use crate::backends::run_at_home;
use crate::conformance::conforms;
use crate::support::{Project, Ran, eventually, repository, signal};

const REAL_NODES: &str = "harness/tests/data/containers/matrix.toml";
const SHIPPED: &str = "harness/tests/data/containers/shipped.toml";

fn docker(args: &[&str]) -> String {
    let output = Command::new("docker").args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn containers() -> Vec<String> {
    let mut names: Vec<_> = docker(&["ps", "--all", "--format", "{{.Names}}"]).lines().map(String::from).collect();
    names.sort();
    names
}

/// Runs one of the repository's matrices, and checks that nothing of it stays.
fn matrix(config: &str, args: &[&str]) -> Ran {
    matrix_in(&Project::new("1.21", ""), config, args)
}

fn matrix_in(project: &Project, config: &str, args: &[&str]) -> Ran {
    let before = (containers(), docker(&["volume", "ls"]));
    let mut command = project.command(&["matrix", "--out", "reports", "--config"]);
    let ran = run_at_home(project, command.arg(repository().join(config)).args(args));
    assert_eq!((containers(), docker(&["volume", "ls"])), before);
    project.assert_nothing_is_left();
    ran
}

/// What the scenarios of [`REAL_NODES`] have to give.
fn assert_the_node_is_real(ran: &Ran) {
    ran.exits(1).has("failing-job", "failed", "Job").has("crash-loop", "failed", "");
    ran.has("lost-log", "failed", "`lacks` cannot be checked");
    let failure = ran.cell("crash-loop").to_string();
    assert!(failure.contains("CrashLoopBackOff") && failure.contains("gave up at 42"), "{failure}");
    for scenario in ["loaded-image", "settings", "webhooks", "upgrade"] {
        ran.has(scenario, "passed", "");
    }
    let messages = ["can't open '/nowhere'", "not a crash or a missing program", "status 404", "does not have `early`"];
    let verbs: Vec<_> = ran.cells().iter().filter(|cell| cell["scenario"] == "failing-verbs").collect();
    assert_eq!(verbs.len(), messages.len());
    for (cell, message) in verbs.into_iter().zip(messages) {
        assert!(cell["status"] == "failed" && cell["message"].as_str().unwrap().contains(message), "{cell:#}");
    }
}

fn grid(ran: &Ran) -> Vec<String> {
    let cells = ran.cells().iter().filter(|cell| cell["scenario"] != "http");
    cells.map(|cell| format!("{} {} {}", cell["scenario"], cell["axes"], cell["status"])).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an engine and node images: ci/test-containers"]
async fn kind_conforms() {
    conforms(Backend::Kind, None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an engine and a base image: ci/test-containers"]
async fn testcontainers_conforms() {
    conforms(Backend::Testcontainers, None).await;
}

#[test]
#[ignore = "needs an engine and node images: ci/test-containers"]
fn kind_gives_the_grid_of_process_on_one_cluster() {
    let on = |more: &[&str]| matrix(SHIPPED, &[&["--k8s", "1.22", "--tag", "basic,http"], more].concat());
    let (kind, process) = (on(&[]), on(&["--backend", "process"]));
    assert_eq!(grid(kind.exits(0)), grid(process.exits(0)));
    assert_eq!(kind.has("http", "passed", "").has("install", "passed", "").boots(), 1, "{}", kind.stderr);
    assert_eq!([&kind.cell("install")["backend"], &kind.cell("install")["node"]], ["kind", "real"]);
    process.has("http", "skipped", "containers");
}

#[test]
#[ignore = "needs an engine and a base image: ci/test-containers"]
fn testcontainers_runs_the_basic_scenarios_and_upgrades() {
    let ran = matrix(SHIPPED, &["--k8s", "1.21", "--tag", "basic", "--backend", "testcontainers"]);
    assert!(ran.exits(0).cells().iter().all(|cell| cell["status"] == "passed" && cell["backend"] == "testcontainers"));
    ran.has("upgrade-cluster", "passed", "");
}

#[test]
#[ignore = "needs an engine and node images: ci/test-containers"]
fn the_nodes_of_kind_are_real() {
    let ran = matrix(REAL_NODES, &["--backend", "kind"]);
    assert_the_node_is_real(&ran);
    assert_eq!(ran.boots(), 1, "{}", ran.stderr);
    matrix(REAL_NODES, &["--backend", "process", "failing-job"]).has("failing-job", "skipped", "Job");
}

fn start(project: &Project, backend: &str, out: &str) -> Child {
    let mut command = project.command(&["matrix", "--backend", backend, "--out", out]);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn end(mut run: Child, sent: Signal) -> Option<i32> {
    signal(&run, sent);
    run.wait().unwrap().code()
}

#[test]
#[ignore = "needs an engine and node images: ci/test-containers"]
fn only_the_containers_of_runs_that_are_over_are_removed() {
    let project = Project::new("1.21", "");
    project.scenario("stays", "steps: [{run: 'touch \"$ROOT_DIR/up\"; sleep 600', timeout: 10m}]");
    let create = |name: &str| {
        docker(&["create", "--name", name, "--label=io.x-k8s.kind.cluster=mine", "localhost/kubematrix/base", "true"])
    };
    create("kubematrix-control-plane");
    let users = containers();
    let live = start(&project, "testcontainers", "live");
    eventually("the first run is up", || project.path("up").exists());
    let kept = containers();

    for (signal, code) in [(Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)] {
        let booting = start(&project, "kind", "ended");
        let has_node = |name: &String| name.ends_with("-control-plane") && !kept.contains(name);
        eventually("a node is made", || containers().iter().any(has_node));
        assert_eq!(end(booting, signal), code);
        eventually("the node is removed", || containers() == kept);
    }

    // What is left when the watchdog dies with its run.
    let owner = kept.iter().find(|name| !users.contains(name)).unwrap().split('-').nth(1).unwrap();
    let orphan = format!("kubematrix-{owner}-0123456789-0-control-plane");
    create(&orphan);
    assert!(project.run(&["clean"]).exits(0).stdout.contains(&orphan));
    assert_eq!(containers(), kept);

    assert_eq!(end(live, Signal::SIGTERM), Some(143));
    assert_eq!(containers(), users);
    docker(&["rm", "kubematrix-control-plane"]);
}
