//! Choosing a backend on hosts that lack something, and running on a cluster that is not ours.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Project, Ran};

const KUBECONFIG: &str = "# Mine.\napiVersion: v1\nkind: Config\ncurrent-context: mine\n";
const ONE_STEP: &str = "steps: [{apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}]";

/// Runs a command as a user who has a kubeconfig, and checks that it stays as it is.
pub fn run_at_home(project: &Project, command: &mut Command) -> Ran {
    project.file("home/.kube/config", KUBECONFIG);
    let cache = std::env::var_os("KUBEMATRIX_CACHE").unwrap_or(dirs::cache_dir().unwrap().join("kubematrix").into());
    command.env("HOME", project.path("home")).env("KUBEMATRIX_CACHE", cache).env_remove("KUBECONFIG");
    let ran = project.ran(command.output().unwrap());
    assert_eq!(std::fs::read_to_string(project.path("home/.kube/config")).unwrap(), KUBECONFIG);
    assert_eq!(std::fs::read_dir(project.path("home/.kube")).unwrap().count(), 1);
    ran
}

#[test]
fn with_no_docker_kind_is_left_out_unless_it_is_asked_for() {
    let project = Project::new("1.21", "");
    project.file("matrix.toml", "kubernetes = [\"1.21\"]").scenario("a", ONE_STEP).scenario("b", ONE_STEP);
    let run = |args: &[&str]| run_at_home(&project, project.command(args).env("PATH", project.path("no-programs")));

    let ran = run(&["matrix"]);
    assert_eq!(ran.exits(0).cell("b")["backend"], "process");
    assert_eq!(ran.stderr.matches("kind could not be used for 1.21: `docker` is not on PATH").count(), 1);

    let ran = run(&["matrix", "--backend", "kind"]);
    ran.exits(3).has("a", "unavailable", "`docker` is not on PATH");
    assert!(ran.stdout.contains("`docker` is not on PATH") && ran.boots() == 0, "{}", ran.stdout);

    let ran = run(&["doctor"]);
    assert!(ran.exits(0).stdout.ends_with("a run would use\n  1.21         process\n"), "{}", ran.stdout);
}

/// A `case` branch for a `docker` whose daemon gives one answer to whatever it is asked directly.
pub fn daemon_answers(status: &str, body: &str) -> String {
    let head = format!(r"HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
    format!("system*) read -r request; printf '{head}%s' '{body}'; while read -r rest; do :; done ;;")
}

/// What `doctor` says of kind on a host whose `docker` answers as these `case` branches do.
fn diagnosis(versions: &str, answers: &str) -> String {
    let project = Project::new(versions, "");
    let script = format!(
        "#!/bin/sh\necho \"$*\" >>calls\ncase $* in\n{answers}\n'image ls'*|ps*|volume*) ;;\n*) exit 1 ;;\nesac"
    );
    let docker = project.file("bin/docker", script).path("bin/docker");
    std::fs::set_permissions(docker, PermissionsExt::from_mode(0o755)).unwrap();
    let mut doctor = project.command(&["doctor", "--backend", "kind"]);
    doctor.env("PATH", project.path("bin")).env("KUBEMATRIX_SOURCES", "images").env_remove("DOCKER_HOST");
    let ran = project.ran(doctor.env("KUBEMATRIX_CACHE", project.path("cache")).output().unwrap());
    let calls = std::fs::read_to_string(project.path("calls")).unwrap();
    format!("{}asked the registry {} times", ran.exits(3).stdout, calls.matches("system dial-stdio").count())
}

#[test]
fn doctor_names_what_a_host_lacks_and_the_remedy() {
    let info = r#"info*) echo '{"CgroupVersion": "2", "Architecture": "aarch64"}' ;;"#;
    let amd64_only = daemon_answers("200 OK", r#"{"Platforms": [{"architecture": "amd64"}]}"#);
    let no_network = daemon_answers("500 Internal Server Error", r#"{"message": "dial tcp: i/o timeout"}"#);
    for (versions, answers, expected) in [
        ("1.21", "info*) echo 'permission denied' >&2; exit 1 ;;", "join the group `docker`"),
        (
            "1.21",
            r#"info*) echo '{"ServerErrors": ["Cannot connect"]}' ;;"#,
            "does not answer (Cannot connect); start it",
        ),
        ("1.12..1.18", info, "1.12..1.18   cannot be used: the engine uses cgroup v2"),
        ("1.21", &format!("{info}\n{amd64_only}"), "it is not published for arm64"),
        ("1.20..1.22", &format!("{info}\n{no_network}"), "asked the registry 1 times"),
        ("1.21", &format!("{info}\n'image inspect'*) ;;"), "install kind v0.20.0"),
    ] {
        let said = diagnosis(versions, answers);
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn fetch_gets_the_programs_of_hybrid_before_there_is_an_engine() {
    let project = Project::new("1.21", "");
    project.scenario("a", ONE_STEP);
    let mut fetch = project.command(&["fetch", "--backend", "hybrid"]);
    let ran = project.ran(fetch.env("PATH", project.path("no-programs")).output().unwrap());
    let said = "has its programs, but cannot boot on hybrid yet: `docker` is not on PATH";
    assert!(ran.exits(0).stdout.contains(said), "{}", ran.stdout);
    let mut offline = project.command(&["fetch", "--backend", "hybrid"]);
    offline.env("PATH", project.path("no-programs")).env("KUBEMATRIX_SOURCES", "none");
    project.ran(offline.output().unwrap()).exits(0);
}

#[test]
fn an_existing_cluster_keeps_all_but_what_the_scenario_made() {
    let project = Project::new("1.21", "");
    let role = |name: &str| {
        format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {name}}}}}")
    };
    let prints = "{run: kubectl get secret theirs --output yaml, namespace: default}";
    // Someone else's object takes the name of one that the scenario has made.
    let taken = "{run: kubectl delete clusterrole taken; kubectl create clusterrole taken --verb=get --resource=pods}";
    let applies = ["theirs", "ours", "taken"].map(role).join(", ");
    let inner = format!("steps: [{{apply: [{applies}]}}, {taken}, {prints}]");
    project.file("inner/matrix.toml", "kubernetes = [\"1.21\"]").file("inner/scenarios/makes/scenario.yaml", inner);
    project.file("inner/scenarios/upgrades/scenario.yaml", "steps: [{upgradeCluster: next}]");
    project.file("inner/scenarios/drains/scenario.yaml", "steps: [{drain: simulated}]");
    project.file("inner/scenarios/stops/scenario.yaml", "steps: [{stopNode: simulated}]");
    project.file("inner/scenarios/gated/scenario.yaml", format!("cluster: {{featureGates: {{A: true}}}}\n{ONE_STEP}"));
    project.file("inner/scenarios/plain/scenario.yaml", ONE_STEP);
    let outer = r#"
        steps:
          - run: [kubectl, create, clusterrole, theirs, --verb=get, --resource=pods]
          - {run: kubectl create secret generic theirs --from-literal=key=sesame, namespace: default}
          - run: kubectl get namespaces,clusterroles -o name
            capture: before
          - run: cd "$ROOT_DIR/inner" && "$VAR_KUBEMATRIX" matrix --kubeconfig "$KUBECONFIG"
            timeout: 5m
          - run: kubectl delete clusterrole taken
          - run: cd "$ROOT_DIR/inner" && "$VAR_KUBEMATRIX" run plain --kubeconfig "$KUBECONFIG" --out alone
            timeout: 5m
          - run: test "$(kubectl get namespaces,clusterroles -o name)" = "$VAR_BEFORE"
            retry: true
    "#;
    let program = format!("kubematrix={}", env!("CARGO_BIN_EXE_kubematrix"));
    project.scenario("outer", outer).run(&["matrix", "--var", &program]).exits(0);
    let results = serde_json::from_slice(&std::fs::read(project.path("inner/reports/results.json")).unwrap()).unwrap();
    let inner = Ran { code: 0, stdout: String::new(), stderr: String::new(), results };
    inner.has("makes", "passed", "").has("upgrades", "skipped", "existing cluster").has(
        "gated",
        "skipped",
        "existing cluster",
    );
    inner.has("drains", "skipped", "drains a node").has("stops", "skipped", "stops a node");
    assert_eq!(inner.cell("makes")["backend"], "existing");
    assert!(inner.cell("makes")["steps"][2]["output"].as_str().unwrap().contains("key: [redacted]"));
}
