//! Test tools behind make. The tests share one run of the operator's Makefile targets, and so one boot of each version.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::LazyLock;

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{operator, tests};
use crate::support::{Ran, repository};

const ON_BOTH: [&str; 5] = ["once", "rows", "cache", "specs", "own-report-flags"];
const ON_1_18: [&str; 19] = [
    "script-after-units",
    "version-manager",
    "go-run",
    "go-with-own-flags",
    "go-by-path",
    "only-compiles",
    "unbuilt",
    "subtests-skipped",
    "specs-skipped",
    "swallowed",
    "several-calls",
    "tests-ask-nothing",
    "kind",
    "two-clusters",
    "turns-away",
    "kubectl-elsewhere",
    "other-server",
    "ginkgo-by-path",
    "kuttl",
];

struct Outcome {
    ran: Ran,
    /// The text of each file in the project after the run.
    files: BTreeMap<String, String>,
}

static OUTCOME: LazyLock<Outcome> = LazyLock::new(|| {
    let project = operator();
    project.file("kubeconfig", "the user's own");
    let env = json!({"RECORDINGS": repository().join("core/tests/data/reports"), "OTHER_SERVER": other_server()});
    let add = |name: &str, versions: &str, mut step: Value| {
        (step["dir"], step["env"]) = ("${rootDir}".into(), env.clone());
        project.scenario(name, &json!({"kubernetes": versions, "steps": [step]}).to_string());
    };
    for target in ON_BOTH {
        add(target, "1.18..", json!({"suite": ["make", target]}));
    }
    for target in ON_1_18 {
        add(target, "1.18", json!({"suite": ["make", target]}));
    }
    let covered = "go test -coverprofile=coverage.out ./covered";
    add("keeps-files", "1.18..", json!({"suite": covered, "collect": "covered/*.dump"}));
    add("ginkgo-as-the-command", "1.18", json!({"suite": "timeout 10m tools/ginkgo"}));
    add("test", "1.22", json!({"suite": "kubectl get namespace default; make test"}));

    let ran = super::run(&project, &["matrix", "--k8s", "1.18,1.22"]);
    project.assert_nothing_is_left();
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(project.path("")).into_iter().flatten() {
        if let Ok(text) = fs::read_to_string(entry.path()) {
            files.insert(entry.path().strip_prefix(project.path("")).unwrap().display().to_string(), text);
        }
    }
    Outcome { ran, files }
});

/// The address of a server that has every API.
fn other_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}");
        }
    });
    url
}

#[track_caller]
fn cell(scenario: &str, version: &str, status: &str) -> &'static Value {
    let is_it = |cell: &&Value| cell["scenario"] == scenario && cell["kubernetes"] == version;
    let cell = OUTCOME.ran.cells().iter().find(is_it).unwrap();
    assert_eq!(cell["status"], status, "{cell:#}");
    cell
}

#[track_caller]
fn assert_fails(scenario: &str, message: &str) {
    let cell = cell(scenario, "1.18", "failed");
    assert!(cell["message"].as_str().unwrap().contains(message), "{cell:#}");
}

#[track_caller]
fn kept(cell: &Value, name: &str) -> &'static str {
    let path = format!("reports/{}/suite/{name}", cell["artifacts"].as_str().unwrap());
    OUTCOME.files.get(&path).unwrap_or_else(|| panic!("no {path} in {:#?}", OUTCOME.files.keys()))
}

fn pytest_rows(ingress: &str) -> [String; 3] {
    ["core passed", &format!("ingress {ingress}"), "offline passed"].map(|row| format!("test_api/test_{row}"))
}

fn spec_rows(suite: &str, ingress: &str) -> [String; 3] {
    let specs = ["core passed", "apps [slow] passed", &format!("ingress {ingress}")];
    specs.map(|spec| format!("{suite}/[It] the cluster serves {spec}"))
}

#[test]
fn pytest_behind_make_gives_a_row_for_each_test_without_colours() {
    assert_eq!(tests(cell("rows", "1.18", "failed")), pytest_rows("failed"));
    assert_eq!(tests(cell("rows", "1.22", "passed")), pytest_rows("passed"));
    assert_eq!(cell("rows", "1.22", "passed")["tests"][0]["output"], "green");
}

#[test]
fn go_behind_make_replays_no_other_versions_result_and_keeps_the_makefiles_flags() {
    assert_eq!(tests(cell("cache", "1.18", "failed")), ["example.com/operator/api/TestIngress failed"]);
    assert_eq!(tests(cell("cache", "1.22", "passed")), ["example.com/operator/api/TestIngress passed"]);
}

#[test]
fn a_failed_test_fails_the_cell_whatever_swallowed_its_status() {
    for scenario in ["go-with-own-flags", "go-by-path"] {
        assert_fails(scenario, "1 of 1 test failed: example.com/operator/api/TestIngress");
    }
    assert_eq!(tests(cell("swallowed", "1.18", "failed")), pytest_rows("failed"));
    assert_fails("unbuilt", "`go test` exited with code 1");
}

#[test]
fn a_command_in_which_no_test_ran_fails() {
    assert_fails("only-compiles", "no test ran");
    assert_fails("subtests-skipped", "no test ran: 3 tests skipped");
    assert_fails("specs-skipped", "no test ran: 3 tests skipped");
}

#[test]
fn a_target_that_another_version_has_left_up_to_date_fails() {
    let once = OUTCOME.ran.cells().iter().filter(|cell| cell["scenario"] == "once");
    let failed: Vec<&Value> = once.filter(|cell| cell["status"] != "passed").collect();
    assert!(failed.len() == 1 && failed[0]["message"].to_string().contains("no test ran"), "{failed:#?}");
}

#[test]
fn several_calls_all_count_and_some_may_run_nothing() {
    let rows = ["test_api/test_core passed", "example.com/operator/covered/TestIngress passed"];
    assert_eq!(tests(cell("several-calls", "1.18", "passed")), rows);
}

#[test]
fn a_script_may_be_what_tests_the_cluster_after_the_unit_tests() {
    assert!(cell("script-after-units", "1.18", "passed")["caveats"].to_string().contains("did not use the cluster"));
}

#[test]
fn a_version_manager_that_leads_back_to_us_still_reaches_the_tool() {
    assert_eq!(tests(cell("version-manager", "1.18", "failed")), ["example.com/operator/api/TestIngress failed"]);
}

#[test]
fn go_run_is_left_alone() {
    assert_eq!(tests(cell("go-run", "1.18", "passed")), ["test_api/test_core passed"]);
}

#[test]
fn ginkgo_under_go_test_gets_a_row_for_each_spec() {
    let test = "example.com/operator/specs/TestE2E";
    assert_eq!(tests(cell("specs", "1.18", "failed")), spec_rows(test, "failed"));
    assert_eq!(tests(cell("specs", "1.22", "passed")), spec_rows(test, "passed"));
}

#[test]
fn a_tool_that_is_called_by_its_path_is_judged_on_what_can_be_seen() {
    assert_eq!(tests(cell("ginkgo-as-the-command", "1.18", "failed")), spec_rows("e2e", "failed"));
    let behind_make = cell("ginkgo-by-path", "1.18", "failed");
    assert_eq!(tests(behind_make), ["e2e failed"]);
    assert!(behind_make["caveats"].to_string().contains("read from what it printed"));
}

#[test]
fn a_tools_own_report_is_written_read_and_kept_for_each_version() {
    for (version, status) in [("1.18", "failed"), ("1.22", "passed")] {
        let cell = cell("own-report-flags", version, status);
        assert_eq!(tests(cell), spec_rows("e2e", status));
        assert_eq!(kept(cell, "files/out/r.xml").contains("<failure"), status == "failed");
    }
    assert!(OUTCOME.files.contains_key("out/r.xml"));
    assert!(!OUTCOME.files.keys().any(|name| name.starts_with("kubematrix-") || name.contains("pytest_cache")));
}

#[test]
fn coverage_the_report_folder_and_what_is_collected_are_kept_for_each_version() {
    let [old, new] = ["1.18", "1.22"].map(|version| cell("keeps-files", version, "passed"));
    assert_eq!([old, new].map(|cell| kept(cell, "report-dir/operator.log")), ["v1beta1", "v1"]);
    assert_ne!(kept(old, "files/coverage.out"), kept(new, "files/coverage.out"));
    assert!(kept(old, "files/covered/access.dump").contains("token: [redacted]"));
}

#[test]
fn kind_gives_the_cells_cluster_and_leaves_no_credentials() {
    let cell = cell("kind", "1.18", "failed");
    assert_eq!(tests(cell), pytest_rows("failed"));
    assert!(cell["caveats"].to_string().contains("the node is simulated"), "{cell:#}");
    assert!(!OUTCOME.files.contains_key("e2e.kubeconfig"));
    assert_fails("two-clusters", "two clusters at once");
}

#[test]
fn an_old_kuttl_gets_a_row_for_each_test_and_leaves_the_users_kubeconfig_as_it_was() {
    assert_eq!(tests(cell("kuttl", "1.18", "failed")), ["tests/fails failed", "tests/passes passed"]);
    assert_eq!(OUTCOME.files["kubeconfig"], "the user's own");
}

#[test]
fn a_suite_that_tests_something_else_than_this_cluster_fails() {
    assert_fails("tests-ask-nothing", "the tests never talked to this cluster, though the command around them did");
    assert_fails("turns-away", "the suite aimed pytest at another cluster, http://127.0.0.1:");
    assert_fails("kubectl-elsewhere", "the suite aimed kubectl at another cluster");
    assert_fails("other-server", "the suite started another API server, tools/kube-apiserver");
}

#[test]
fn envtest_gets_this_versions_server_whatever_the_makefile_pins() {
    let cell = cell("test", "1.22", "failed");
    let rows =
        ["TestDeployment passed", "TestIngress failed"].map(|row| format!("example.com/operator/controller/{row}"));
    assert_eq!(tests(cell), rows);
    assert!(cell["caveats"].to_string().contains("its own envtest control plane"));
    assert!(!cell["message"].to_string().contains("another"), "{cell:#}");
}

#[test]
fn a_retry_runs_the_whole_suite_again() {
    let project = operator();
    let env = json!({"RECORDINGS": repository().join("core/tests/data/reports")});
    for (name, command) in [("pytest", "pytest test_ordered.py"), ("ginkgo", "ginkgo")] {
        project.scenario(name, &json!({"steps": [{"suite": command, "dir": "${rootDir}", "env": env}]}).to_string());
    }
    let ran = super::run(&project, &["matrix", "--k8s", "1.18", "--retries", "1"]);
    ran.exits(1).has("pytest", "failed", "1 of 2 tests failed").has("ginkgo", "failed", "1 of 3 tests failed");
    assert!(ran.cells().iter().all(|cell| cell["attempts"] == 2));
}
