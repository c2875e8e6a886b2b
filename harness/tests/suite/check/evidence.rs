//! What `check` may leave out, and what it must not take for a pass.

use nix::sys::signal::Signal;

use super::*;
use crate::support::{eventually, signal};

const NAMED: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.name | default .Chart.Name }}\n";

fn chart(project: &Project, folder: &str, more: &str) {
    let name = folder.rsplit('/').next().unwrap();
    project.file(&format!("{folder}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"));
    project.file(&format!("{folder}/templates/a.yaml"), NAMED);
}

/// The releases that a check would run. No source has the version, so nothing boots.
fn chosen(project: &Project, flags: &str) -> Vec<String> {
    let line = format!("check --each charts --changed-since HEAD --k8s 1.13 --format json {flags}");
    let ran = project.ran(project.command(&[]).args(shlex::split(&line).unwrap()).output().unwrap());
    let entries = json(ran)["versions"].as_array().unwrap().clone();
    entries.iter().map(|entry| entry["release"].as_str().unwrap().into()).collect()
}

#[test]
fn a_release_is_left_out_only_if_nothing_that_its_check_reads_has_changed() {
    let project = folder(&[("prod.yaml", "a: b"), ("crds.yaml", CONFIG_MAP), ("shared/b.yaml", CONFIG_MAP)]);
    chart(&project, "charts/plain", "");
    chart(&project, "charts/linked", "");
    std::os::unix::fs::symlink("../../../shared/b.yaml", project.path("charts/linked/templates/b.yaml")).unwrap();
    commit(&project);
    let all = ["charts/linked", "charts/plain"];
    assert!(chosen(&project, "--values prod.yaml --with crds.yaml").is_empty());
    project.file("prod.yaml", "a: c").file("crds.yaml", format!("{CONFIG_MAP}data: {{}}"));
    assert_eq!(chosen(&project, "--values prod.yaml"), all);
    assert_eq!(chosen(&project, "--with crds.yaml"), all);
    project.file("shared/b.yaml", "");
    assert_eq!(chosen(&project, ""), ["charts/linked"]);

    let ran = run(&project, "check --each charts --changed-since HEAD --each-values 'ci/*.yml' --k8s 1.13", 2);
    assert!(ran.stderr.contains("no file matches `ci/*.yml`"), "{}", ran.stderr);
}

#[test]
fn what_only_looks_sound_is_found_or_named() {
    let project = folder(&[("apps/plain/a.yaml", CONFIG_MAP), ("apps/overlay/kustomization.yaml", "resources: []")]);
    chart(&project, "lib/common", "");
    chart(
        &project,
        "apps/stale",
        "dependencies: [{name: common, version: 1.0.0, repository: 'file://../../lib/common'}]",
    );
    fs::create_dir(project.path("apps/stale/charts")).unwrap();
    let mut tar = Command::new("tar");
    tar.current_dir(project.path("")).args(["-C", "lib", "-czf", "apps/stale/charts/common-1.0.0.tgz", "common"]);
    finish(&project, &mut tar, 0);
    project.file("lib/common/values.yaml", "name: Not_Valid");
    chart(&project, "apps/hooked", "");
    let hook = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  annotations:\n    helm.sh/hook: pre-instal\n";
    project.file("apps/hooked/templates/hook.yaml", hook);
    project.file("flow.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n");
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers: [{name: a, image: 'app:'}]\n";
    project.file("image.yaml", pod);

    let ran = run(&project, "check --each apps flow.yaml image.yaml --k8s 1.22 --phases install --format json", 1);
    assert!(
        ran.stderr.contains("apps/plain/a.yaml is not") && ran.stderr.contains("apps/overlay is not"),
        "{}",
        ran.stderr
    );
    let found: Vec<String> = json(ran)["versions"].as_array().unwrap().iter().flat_map(findings).collect();
    let expected = [
        "warning Chart/hooked apps/hooked/templates/hook.yaml:6 -",
        "rejected ConfigMap/Not_Valid apps/stale/charts/common/templates/a.yaml:1 metadata.name",
        "client-validation File/flow.yaml flow.yaml:1 -",
        "warning Pod/a image.yaml:5 spec.containers[0].image",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_dependency_that_does_not_go_in_leaves_the_verdict_unknown_and_report_exits_alike() {
    let project = Project::new("1.22", "");
    project.file("a.yaml", CONFIG_MAP).file("with.yaml", CONFIG_MAP.replace("name: a", "name: Not_Valid"));
    let ran = run(&project, "check a.yaml --with with.yaml --out reports", 3);
    assert!(ran.stdout.ends_with("1.22 cannot install the dependency ConfigMap/Not_Valid\n"), "{}", ran.stdout);
    run(&project, "report reports --out site", 3);
}

#[test]
fn a_killed_check_keeps_its_finished_rows_and_goes_on_from_there() {
    let project = folder(&[]);
    let names = ["a", "b", "c", "d"].map(|name| format!("{name}.yaml"));
    for name in &names {
        project.file(name, CONFIG_MAP);
    }
    let line = format!("check --each {} --k8s 1.22 --jobs 1 --out reports", names.join(" "));
    let mut command = project.command(&line.split(' ').collect::<Vec<_>>());
    let mut check = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    let saved = || fs::read_to_string(project.path("reports/results.json")).unwrap_or_default();
    eventually("a row is saved", || saved().contains("\"status\": \"passed\""));
    signal(&check, Signal::SIGKILL);
    check.wait().unwrap();

    let ran = run(&project, &format!("{line} --only-failed"), 0);
    assert!(ran.cells().len() == 4 && !ran.stderr.contains("works 1.22 a.yaml"), "{}", ran.stderr);
}

#[test]
fn two_inputs_from_a_pipe_are_two_questions() {
    let project = folder(&[("a.yaml", CONFIG_MAP), ("b.yaml", &CONFIG_MAP.replace("name: a", "name: b"))]);
    // No source has the version, so nothing boots.
    for (out, input) in [("a", "- <a.yaml"), ("b", "- <b.yaml"), ("c", "<(cat a.yaml)"), ("d", "<(cat b.yaml)")] {
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("\"$0\" check --k8s=1.13 --out {out} {input}"), env!("CARGO_BIN_EXE_kubematrix")]);
        finish(&project, shell.current_dir(project.path("")).env("KUBEMATRIX_SOURCES", "conda-forge"), 3);
    }
    assert_eq!(run(&project, "report a b c d --out reports", 3).cells().len(), 4);
    assert!(run(&project, "check - --only-failed --out a", 2).stderr.contains("a pipe"));
    assert!(run(&project, "check a.yaml --values /dev/stdin --k8s=1.13", 2).stderr.contains("is a pipe"));
}
