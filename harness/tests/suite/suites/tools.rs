use std::fs;

use super::tests;
use crate::support::Project;

const PYTEST: &str = r#"
import os, subprocess
import pytest

def served(path):
    with open("../runs", "a") as runs:
        print(os.environ["KUBERNETES"], path, file=runs)
    return subprocess.run(["kubectl", "get", "--raw", path]).returncode == 0

def test_core():
    assert served("/api/v1/pods")

def test_ingress():
    assert served("/apis/networking.k8s.io/v1/ingresses"), "<b>no v1 Ingress</b>"

def test_old_ingress():
    if not served("/apis/extensions/v1beta1/ingresses"):
        pytest.skip("gone")
"#;

/// It reads no variable and no file, so Go would gladly take its result from the cache.
const GO: &str = r#"
package e2e

import (
	"os/exec"
	"testing"
)

func get(t *testing.T, path string) {
	if out, err := exec.Command("/bin/sh", "-c", "echo >>../runs; kubectl get --raw "+path).CombinedOutput(); err != nil {
		t.Fatalf("%s", out)
	}
}

func TestCore(t *testing.T) { get(t, "/api/v1/pods") }

func TestIngress(t *testing.T) {
	t.Run("version 1", func(t *testing.T) { get(t, "/apis/networking.k8s.io/v1/ingresses") })
}
"#;

#[test]
fn a_pytest_suite_gives_a_row_for_each_test_with_no_file_of_ours() {
    let project = Project::new("1.22", "");
    fs::remove_file(project.path("matrix.toml")).unwrap();
    project.file("e2e/test_api.py", PYTEST);
    let suite = |flags: &[&str]| {
        let words = ["suite", "--k8s", "1.18,1.22", "--backend", "process", "--out", "../reports"];
        let mut command = project.command(&[&words, flags, &["--", "pytest"]].concat());
        project.ran(command.current_dir(project.path("e2e")).output().unwrap())
    };
    let ran = suite(&[]);
    let old = ["test_api/test_core passed", "test_api/test_ingress failed", "test_api/test_old_ingress passed"];
    let new = ["test_api/test_core passed", "test_api/test_ingress passed", "test_api/test_old_ingress skipped"];
    assert_eq!(ran.exits(1).cells().iter().map(tests).collect::<Vec<_>>(), [old, new]);
    assert!(
        ran.stdout.contains("reproduce: kubematrix suite --test=test_api/test_ingress --k8s 1.18."),
        "{}",
        ran.stdout
    );
    let summary = fs::read_to_string(project.path("reports/summary.md")).unwrap();
    for part in
        ["failed on 1.18; passed on 1.22", "&lt;b&gt;no v1", "extensions/v1beta1 ingresses was called by kubectl"]
    {
        assert!(summary.contains(part), "no {part} in {summary}");
    }
    assert_eq!(fs::read_dir(project.path("e2e")).unwrap().count(), 1);

    fs::remove_file(project.path("runs")).unwrap();
    assert_eq!(suite(&["--only-failed"]).exits(1).cells().iter().map(tests).collect::<Vec<_>>(), [old, new]);
    let runs = || fs::read_to_string(project.path("runs")).unwrap();
    assert_eq!((runs().matches("1.18 ").count(), runs().matches("1.22 ").count()), (3, 0));
    project.assert_nothing_is_left();
}

#[test]
fn a_go_suite_is_never_served_from_the_cache_and_may_have_a_known_failure() {
    let project = Project::new("1.22", "");
    project.file("e2e/go.mod", "module example.com/e2e\n\ngo 1.20\n").file("e2e/api_test.go", GO);
    let step = "- {suite: [go, test, ./...], dir: '${rootDir}/e2e', timeout: 10m}";
    let known = "knownFailure: [{when: ..1.18, test: 'TestIngress/*', error: NotFound, reason: needs v1}]";
    project.scenario("go", &format!("{known}\ntimeout: 20m\nsteps:\n{step}\n{step}"));
    let ran = project.run(&["matrix", "--k8s", "1.18,1.22"]);
    ran.exits(0).has("go", "known-failure", "TestIngress");
    for (cell, ingress) in ran.cells().iter().zip(["known-failure", "passed"]) {
        let expected = [("TestCore", "passed"), ("TestIngress/version_1", ingress), ("TestIngress", ingress)];
        let of_step = |mark: &str| expected.map(|(name, status)| format!("example.com/e2e/{name}{mark} {status}"));
        assert_eq!(tests(cell), [of_step(""), of_step(" (suite 2)")].concat());
    }
    assert_eq!(fs::read_to_string(project.path("runs")).unwrap().len(), 8);
}

/// Under `--envtest` nothing boots, and these tests need only know the version.
#[test]
fn bisect_runs_only_the_test_that_it_follows_and_says_so_in_each_repro_line() {
    let project = Project::new("1.22", "");
    let ingress = "def test_ingress(): assert os.environ['KUBERNETES'] != '1.18'";
    project.file("test_api.py", format!("import os\n{ingress}\ndef test_ingress_class(): open('ran', 'w')\n"));
    project.file("Makefile", "e2e:\n\tpytest\n");
    let ran = project.run(&["bisect", "--k8s", "1.18,1.20", "--envtest", "--test", "test_ingress", "--", "make"]);
    assert!(ran.exits(0).stdout.contains("It fails on 1.18.8, and passes on 1.20."), "{}", ran.stdout);
    assert!(ran.stdout.contains("reproduce: kubematrix suite --test=test_ingress "), "{}", ran.stdout);
    let stored = fs::read_to_string(project.path("reports/bisect/1.18.8/results.json")).unwrap();
    assert!(stored.contains("kubematrix suite --test=test_ingress ") && !project.path("ran").exists());
}
