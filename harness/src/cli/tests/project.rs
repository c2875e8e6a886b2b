//! A result knows the state of the project that it is of.

use super::*;

const COUNTS: &str = "steps: [{run: 'echo >>runs'}]";
const NEEDS_A_SOURCE: &str = "steps: [{run: 'test -s $ROOT_DIR/src/fix.go'}]";

fn shell(project: &Project, line: &str) {
    let mut sh = std::process::Command::new("sh");
    assert!(sh.args(["-ec", line]).current_dir(project.path("")).status().unwrap().success());
}

#[test]
fn what_only_failed_keeps_after_an_edit_is_stale_until_it_has_run_again() {
    let project = Project::new("1.21", "");
    project.scenario("good", COUNTS).scenario("bad", NEEDS_A_SOURCE).matrix(&[]);
    let ran = project.file("src/fix.go", "package fix").matrix(&["--only-failed"]);
    assert_eq!((ran.exit, ran.cell("good").stale, ran.cell("bad").stale), (Exit::Fine, true, false));
    assert!(project.read("reports/summary.md").starts_with("## Support is unknown: the project has changed"));
    assert!(project.read("reports/junit.xml").contains("<skipped type=\"stale\""));

    let ran = project.matrix(&["--only-failed"]);
    assert_eq!((ran.cell("good").stale, project.read("scenarios/good/runs")), (false, "\n\n".into()));
    assert!(project.read("reports/summary.md").starts_with("## Supported"));
}

#[test]
fn only_failed_runs_everything_after_an_edit_and_nothing_after_a_build() {
    for is_in_git in [false, true] {
        let project = Project::new("1.21", "");
        project.scenario("a", COUNTS).file("data/answer.txt", "1").file(".gitignore", "/generated");
        if is_in_git {
            shell(&project, "git init -q; git add .");
            project.file("generated/client.go", "package client");
        }
        project.matrix(&[]);
        project.try_matrix("elsewhere", &[]).unwrap();
        project.file("target/debug/app", "built").file("build/app", "built").file("run.log", "printed");
        assert_eq!(project.matrix(&["--only-failed"]).clusters.booted.len(), 0, "in git: {is_in_git}");
        for edited in ["data/answer.txt", "tests/new_test.py"] {
            let ran = project.file(edited, "2").matrix(&["--only-failed"]);
            assert_eq!((ran.clusters.booted.len(), ran.cell("a").stale), (1, false), "{edited}, in git: {is_in_git}");
        }
    }
}

#[test]
fn shards_merge_only_if_they_tested_the_same_sources() {
    let project = Project::new("1.21..1.22", "");
    project.scenario("a", COUNTS).file("src/main.go", "package main");
    shell(&project, "git init -q; git add .");
    let shard = |name: &str| (project.path(name), project.try_matrix("reports", &["--shard", name]).unwrap().results);
    let first = shard("1/2");
    project.file("credentials-of-this-machine.yaml", "a: 1");
    assert_eq!(report::merge(&[first.clone(), shard("2/2")]).unwrap().results.exit(), Exit::Fine);
    project.file("src/main.go", "package edited");
    assert!(report::merge(&[first, shard("2/2")]).err().unwrap().to_string().contains("different states"));
}

#[test]
fn a_run_leaves_no_artifacts_of_the_results_that_it_replaces() {
    let project = Project::new("1.21", "");
    project.scenario("a", FAILS).scenario("b", PASSES).matrix(&[]);
    assert!(project.path("reports/artifacts/a/1.21").exists());
    project.file("reports/artifacts/mine.txt", "kept").matrix(&["b"]);
    assert!(!project.path("reports/artifacts/a").exists());
    assert_eq!(project.read("reports/artifacts/mine.txt"), "kept");
}

#[test]
fn a_mode_and_a_links_target_are_part_of_the_project() {
    let project = Project::new("1.21", "");
    project.scenario("a", PASSES).file("src/op.sh", "true").file("one/a.txt", "1").file("two/a.txt", "2");
    shell(&project, "ln -s one current");
    project.matrix(&[]);
    for (change, boots) in [("true", 0), ("chmod +x src/op.sh", 1), ("ln -sfn two current", 1)] {
        shell(&project, change);
        assert_eq!(project.matrix(&["--only-failed"]).clusters.booted.len(), boots, "{change}");
    }
}
