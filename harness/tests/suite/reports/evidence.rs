//! A report shows what the latest run showed, and no more.

use serde_json::json;

use super::*;

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: good}\n";

/// Stores the results of a run with one cell.
fn store(project: &Project, folder: &str, month: u32, shard: Option<&str>, version: &str, status: &str) {
    let cell = json!({"scenario": "install", "kubernetes": version, "status": status, "attempts": 1});
    let results = json!({
        "formatVersion": 1, "planId": "abc", "shard": shard, "strict": false, "complete": true,
        "startedAt": format!("2026-{month:02}-01T02:00:00Z"), "seconds": 1, "cells": [cell],
    });
    project.file(&format!("{folder}/results.json"), results.to_string());
}

#[test]
fn an_old_run_does_not_replace_a_newer_one() {
    let project = project("1.22", "", &[]);
    store(&project, "last-month", 5, None, "1.22", "passed");
    store(&project, "reports", 6, None, "1.22", "failed");
    let before = project.read("reports/results.json");
    assert_has(&project.shell(2, "kubematrix report last-month"), "reports holds newer results");
    project.shell(2, "kubematrix report reports absent.json");
    assert_eq!(project.read("reports/results.json"), before);
    project.shell(0, "kubematrix report last-month --out site");
    project.shell(1, "kubematrix report reports last-month --out site");
}

#[test]
fn a_shard_from_months_ago_is_named() {
    let project = project("1.22", "", &[]);
    store(&project, "shards/1", 6, Some("1/2"), "1.21", "passed");
    store(&project, "shards/2", 3, Some("2/2"), "1.22", "passed");
    assert_has(&project.shell(0, "kubematrix report shards/* --out site"), "note: The shards ran days apart");
    assert_has(&project.read("site/summary.md"), "from 2026-03-01 02:00 UTC to 2026-06-01");
}

#[test]
fn a_command_that_ends_early_supersedes_the_green_report_and_loses_nothing() {
    let project = project("1.22", "", &[("typo", "stpes: []")]);
    project.file("cm.yaml", format!("{CONFIG_MAP}  broken: ["));
    for command in [
        "check cm.yaml --out reports",
        "check cm.yaml --k8s 1.x --out=reports",
        "matrix",
        "matrix --no-such-flag",
        "run typo --k8s 1.22",
        "suite -- no-such-program",
        "report absent",
    ] {
        store(&project, "reports", 6, None, "1.22", "passed");
        project.shell(0, "kubematrix report reports && kubematrix matrix --help && ! kubematrix check cm.yaml");
        assert_has(&project.read("reports/summary.md"), "## Supported");
        project.shell(2, &format!("kubematrix {command}"));
        assert_has(&project.read("reports/summary.md"), "## Support is unknown");
        assert_eq!(project.grid("reports"), ["install 1.22 passed"], "{command}");
        assert_has(&project.shell(3, "kubematrix report reports --out site"), "superseded");
    }
}

#[test]
fn a_result_that_cannot_be_written_is_exit_3_and_a_reader_that_has_gone_is_not() {
    let project = project("1.22", "", &[("a", PASSES)]);
    store(&project, "run", 6, None, "1.22", "passed");
    for command in ["list --format json", "report run"] {
        assert_has(&project.shell(3, &format!("kubematrix {command} >/dev/full")), "cannot write to standard output");
    }
    project.shell(0, "set -o pipefail; kubematrix completions bash | true");
    project.shell(3, "kubematrix report run --out matrix.toml/below");
}

#[test]
fn a_passed_upgrade_check_does_not_hide_a_failed_install_check() {
    let project = project("1.22", "", &[]);
    for chart in ["old", "web"] {
        project.file(&format!("{chart}/Chart.yaml"), "{apiVersion: v2, name: web, version: 0.1.0}");
        project.file(&format!("{chart}/templates/cm.yaml"), CONFIG_MAP);
    }
    let invalid = CONFIG_MAP.replace("good", "Not_Valid");
    project.file("web/templates/first.yaml", format!("{{{{- if .Release.IsInstall }}}}\n{invalid}{{{{- end }}}}"));
    project.shell(1, "kubematrix check web --phases install --out install");
    project.shell(0, "kubematrix check web --phases install --out upgrade --from old");
    project.shell(1, "kubematrix report install --out alone");
    project.shell(0, "kubematrix report upgrade --out alone");
    project.shell(1, "kubematrix report install upgrade --out site");
    let summary = project.read("site/summary.md");
    assert!(summary.contains("(--from=old) | ✓ |") && !summary.contains("Supported on"), "{summary}");
}

#[test]
fn only_failed_runs_a_suite_that_has_run_only_in_part_or_has_been_edited() {
    let project = project("1.22", "", &[]);
    let good = "import os\ndef test_good(): assert os.system('kubectl get namespace default') == 0\n";
    project.file("test_api.py", format!("{good}def test_bad(): assert False\n"));
    project.shell(0, "kubematrix suite --test test_api/test_good -- pytest test_api.py");
    assert_has(&project.read("reports/summary.md"), "## Support is unknown");
    assert_has(&project.results("reports").cells[0].repro, "kubematrix suite --test=test_api/test_good ");
    project.shell(0, "kubematrix report reports --out site");
    project.shell(1, "kubematrix suite --only-failed -- pytest test_api.py");
    assert!(!project.read("reports/results.json").contains("the command line"));
    project.shell(1, "kubematrix report reports --out site");

    project.file("test_api.py", good).shell(0, "kubematrix suite --only-failed -- pytest test_api.py");
    assert!(!project.shell(0, "kubematrix suite --only-failed -- pytest test_api.py").contains("booting"));
    assert_has(&project.read("reports/summary.md"), "## Supported");
    project.file("test_api.py", format!("{good}def test_new(): assert False\n"));
    project.shell(1, "kubematrix suite --only-failed -- pytest test_api.py");
}
