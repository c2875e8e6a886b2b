//! The backend `hybrid`, with real nodes.

use std::fs;
use std::path::Path;

use kubematrix_core::backend::Backend;
use nix::sys::signal::Signal;

use super::{SHIPPED, assert_the_node_is_real, containers, docker, end, matrix, matrix_in, start};
use crate::conformance::conforms;
use crate::support::{Project, eventually};

const HYBRID: &str = "harness/tests/data/containers/hybrid.toml";
/// What a kubelet, kube-proxy or systemd would set for the whole host.
const HOST_SETTINGS: [&str; 9] = [
    "/proc/sys/vm/overcommit_memory",
    "/proc/sys/vm/panic_on_oom",
    "/proc/sys/kernel/panic",
    "/proc/sys/kernel/panic_on_oops",
    "/proc/sys/kernel/core_pattern",
    "/proc/sys/kernel/keys/root_maxkeys",
    "/proc/sys/kernel/keys/root_maxbytes",
    "/proc/sys/net/netfilter/nf_conntrack_max",
    "/sys/module/nf_conntrack/parameters/hashsize",
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an engine and a node image: ci/test-containers"]
async fn conforms_too() {
    conforms(Backend::Hybrid, None).await;
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn its_node_is_real() {
    let project = Project::new("1.21", "");
    let ran = matrix_in(&project, HYBRID, &["--jobs", "12"]);
    assert_the_node_is_real(&ran);
    ran.has("missing-image", "failed", "localhost/absent:1").has(
        "missing-secret",
        "failed",
        r#"secret "absent" not found"#,
    );
    let http = ran.has("http", "passed", "").cell("http");
    assert!(http["backend"] == "hybrid" && http["node"] == "real" && http["kubelet"].is_null(), "{http:#}");
    assert!(!ran.stderr.contains("could not be reset"), "{}", ran.stderr);

    let log =
        |name: &str| fs::read_to_string(project.path("reports/artifacts/crash-loop/1.21/cluster").join(name)).unwrap();
    assert!(log("control-plane/kubelet.log").contains("CrashLoopBackOff"));
    assert!(log("control-plane/containerd.log").contains("doomed"));
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn an_old_control_plane_has_workers_under_a_newer_kubelet() {
    let ran = matrix(HYBRID, &["--k8s", "1.16", "workers"]);
    let cell = ran.exits(0).has("workers", "passed", "").cell("workers");
    assert_eq!([&cell["version"], &cell["kubelet"]], ["1.16.4", "1.20.3"]);
    assert!(ran.stdout.contains("kubelet 1.20.3"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn by_default_it_takes_the_cells_that_process_would_skip() {
    // kind has no image of 1.20 there.
    let ran = matrix(SHIPPED, &["--k8s", "1.20", "install", "skew/control-plane-first"]);
    assert_eq!(ran.exits(0).has("install", "passed", "").cell("install")["backend"], "process");
    let skew = ran.has("skew/control-plane-first", "passed", "").cell("skew/control-plane-first");
    assert_eq!(skew["backend"], "hybrid");
    assert!(skew["steps"].to_string().contains("the kubelet → 1.21.2"), "{skew:#}");
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn after_sigkill_nothing_is_left_and_the_host_is_as_it_was() {
    let settings = || HOST_SETTINGS.map(|path| (path, fs::read_to_string(path).ok()));
    let state = || (containers(), docker(&["volume", "ls"]), docker(&["network", "ls"]));
    let (settings_before, before) = (settings(), state());
    let project = Project::new("1.21", "");
    project.scenario("stays", "steps: [{run: 'touch \"$ROOT_DIR/up\"; sleep 600', timeout: 10m}]");
    let run = start(&project, "hybrid", "killed");
    eventually("the cluster is up", || project.path("up").exists());

    let node = containers().into_iter().find(|name| !before.0.contains(name)).unwrap();
    let listed = docker(&["top", &node, "-o", "pid,comm"]);
    assert!(listed.contains("kubelet") && listed.contains("containerd-shim"), "{listed}");
    let processes = listed.lines().skip(1).map(|line| Path::new("/proc").join(line.split_whitespace().next().unwrap()));
    let processes: Vec<_> = processes.collect();
    // The node's kubelet has what it wants, so it would have set that if it had been the host's.
    assert_eq!(docker(&["exec", &node, "cat", "/proc/sys/kernel/panic"]), "10\n");

    assert_eq!(end(run, Signal::SIGKILL), None);
    eventually("the node is removed", || state() == before);
    assert!(processes.iter().all(|process| !process.exists()), "{listed}");
    project.assert_nothing_is_left();
    assert_eq!(settings(), settings_before);
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn check_judges_what_really_runs() {
    let project = Project::new("1.21", "");
    let releases = crate::support::repository().join("harness/tests/data/life/real");
    let flags = ["--backend=hybrid", "--jobs=1", "--format=json"];
    let ran = project.ran(project.command(&["check", "--each"]).arg(releases).args(flags).output().unwrap());
    let report: serde_json::Value = serde_json::from_str(&ran.exits(1).stdout).unwrap();
    let expected = [
        ("fails", "fatal"),
        ("fails", "migration 42 failed"),
        ("unknown", "localhost/nosuch:1"),
        ("works", ""),
        ("degraded", "keeps asking for apps/v1beta1 deployments"),
        ("works", ""),
    ];
    for (at, (verdict, words)) in expected.into_iter().enumerate() {
        let entry = &report["versions"][at];
        assert!(entry["verdict"] == verdict && entry["findings"].to_string().contains(words), "{entry:#}");
    }
}
