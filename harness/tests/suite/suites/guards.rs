//! The ways in which a suite could pass without having tested this version.

use serde_json::json;

use super::tests;
use crate::support::Project;

const CLEAN: &str = "<testsuite><testcase name='a'/></testsuite>";
const FAILING: &str = "<testsuite><testcase name='a'><failure/></testcase></testsuite>";
const TALK: &str = "kubectl get --raw /version";
const IN_REPORTS: &str = r#"kubectl get --raw /version; cd "$REPORT_DIR""#;
const REPORT: &str = r#"cp "$ROOT_DIR/clean.xml" "$REPORT_DIR""#;
const OWN_PROXY: &str = r#"kubectl proxy --port=0 >proxy.log &
until grep -q serve proxy.log; do sleep 0.1; done
kubectl --server="http://$(awk '{print $NF}' proxy.log)" get --raw /version"#;
const TURN: &str = "kubectl config set-context --current --cluster=x";
const LATIN_1: &[u8] = b"<?xml version='1.0' encoding='ISO-8859-1'?><testsuite><testcase name='caf\xe9'/></testsuite>";

#[test]
fn a_suite_that_could_not_have_failed_here_fails() {
    let shell = |text: String| json!([{"suite": text}]);
    let bystander = json!({"start": ["python3", "-u", "${rootDir}/manager.py"], "ready": "up"});
    let cases = [
        ("sound", shell(format!("{TALK}; {REPORT}")), "passed", ""),
        ("plain-command", shell(TALK.into()), "passed", ""),
        ("bare-pass", shell(format!("{TALK} >/dev/null; echo PASS")), "passed", ""),
        ("no-module", shell(format!("{TALK}; python3 -I -S -m pytest || true")), "failed", "tool never started"),
        ("does-nothing", json!([{"suite": ["true"]}]), "failed", "never talked to this cluster"),
        ("no-match", json!([{"suite": ["pytest", "-k", "nothing"]}]), "failed", "exited with code 5"),
        ("empty", shell(format!("{IN_REPORTS}; echo '<testsuites/>' >a.xml")), "failed", "no test ran"),
        ("misplaced", shell(format!("{IN_REPORTS}; mkdir py; echo {FAILING:?} >py/a")), "failed", "1 of 1"),
        ("stopped", json!([{"suite": ["pytest", "${rootDir}/stops.py"]}]), "failed", "stopped before its end"),
        ("exit", shell(format!("{TALK}; {REPORT}; exit 1")), "failed", "its report shows no failed test"),
        ("cut", shell(format!("{IN_REPORTS}; echo {CLEAN:?} | head -c 31 >a.xml")), "failed", "cut short"),
        ("huge", shell(format!("{IN_REPORTS}; truncate -s 257M a.xml")), "failed", "limit of 256 MiB"),
        ("stale", json!([{"suite": TALK, "junit": "*.xml", "dir": "${rootDir}"}]), "failed", "from an earlier run"),
        ("silent", shell(REPORT.into()), "failed", "never talked to this cluster"),
        (
            "silent-beside-an-operator",
            json!([bystander, {"suite": format!("sleep 1; {REPORT}")}]),
            "failed",
            "never talked",
        ),
        ("other-envtest", json!([{"suite": format!("{TALK}; {REPORT}"), "envtest": true}]), "failed", "never started"),
        ("latin-1", shell(format!(r#"{TALK}; cp "$ROOT_DIR/latin-1" "$REPORT_DIR/a.xml""#)), "passed", ""),
        (
            "hangs",
            json!([{"suite": format!("{TALK}; {REPORT}; sleep 600"), "timeout": "3s"}]),
            "failed",
            "still running",
        ),
        (
            "logged",
            shell(format!("{TALK}; {REPORT}; echo '--- FAIL: TestB (0.00s)' >e2e.log")),
            "failed",
            "TestB failed",
        ),
        ("own-proxy", shell(OWN_PROXY.into()), "passed", ""),
        (
            "beside-own-proxy",
            shell(format!("{OWN_PROXY}\nkubectl config set-cluster x --server=http://127.0.0.1:0\n{TURN}")),
            "failed",
            "another cluster",
        ),
        ("credentials", shell(format!("{TALK}; cp \"$KUBECONFIG\" kubeconfig")), "passed", ""),
    ];
    let project = Project::new("1.21", "");
    project.file("clean.xml", CLEAN).file("latin-1", LATIN_1).file("manager.py", OPERATOR);
    project
        .file("stops.py", "import pytest\ndef test_a(): pytest.exit('enough', returncode=0)\ndef test_b(): assert 0\n");
    for (name, steps, ..) in &cases {
        project.scenario(name, &json!({"steps": steps}).to_string());
    }
    let probe = "kubectl get --raw /apis/extensions/v1beta1/ingresses";
    let across =
        json!([{"suite": probe, "name": "before"}, {"upgradeCluster": "1.22"}, {"suite": probe, "name": "after"}]);
    project.scenario("upgrade", &json!({"steps": across}).to_string());

    let ran = project.run(&["matrix", "--jobs", "1"]);
    for (name, _, status, message) in &cases {
        ran.exits(1).has(name, status, message);
    }
    assert!(ran.cell("plain-command")["caveats"].to_string().contains("exit status"));
    assert!(ran.cell("bare-pass")["warnings"].to_string().contains("no test was seen"));
    assert!(!ran.cell("does-nothing")["tests"].to_string().contains("passed"));
    assert_eq!(tests(ran.cell("latin-1")), ["café passed"]);
    assert_eq!(tests(ran.cell("upgrade")), ["before passed", "after failed"]);
    assert!(!project.path("scenarios/credentials/kubeconfig").exists());
    project.assert_nothing_is_left();
}

/// It calls the cluster all the time, with the credentials that a suite gets too.
const OPERATOR: &str = r#"
import os, re, ssl, time, urllib.request
config = open(os.environ["KUBECONFIG"]).read()
server, token = (re.search(key + r": '?([^'\s]+)", config)[1] for key in ("server", "token"))
request = urllib.request.Request(server + "/api/v1/pods", headers={"Authorization": "Bearer " + token})
while urllib.request.urlopen(request, context=ssl._create_unverified_context()):
    print("up")
    time.sleep(0.1)
"#;
