//! A report claims only what ran.

use super::*;

#[test]
fn only_the_whole_matrix_says_what_is_supported() {
    let project = Project::new("1.21", "");
    project.scenario("a", "tags: [t]\naxes: {n: [1, 2]}\nsteps: [{run: 'true'}]").scenario("b", PASSES);
    for (flags, is_whole) in
        [(&[][..], true), (&["a", "b"], true), (&["a"], false), (&["--tag", "t"], false), (&["--var", "n=1"], false)]
    {
        assert_eq!(project.matrix(flags).exit, Exit::Fine);
        for report in ["reports/summary.md", "reports/index.html"] {
            assert_eq!(project.read(report).contains("Supported on"), is_whole, "{flags:?}");
        }
    }
}

#[test]
fn the_command_that_reproduces_a_cell_writes_elsewhere() {
    let project = Project::new("1.21", "");
    assert!(project.scenario("a", FAILS).matrix(&[]).cell("a").repro.ends_with("/reports/repro"));
}

#[test]
fn shards_of_scenarios_that_differ_do_not_merge() {
    let project = Project::new("1.21..1.22", "");
    project.scenario("a", "steps: [{include: part.yaml}]").file("scenarios/a/part.yaml", "- run: 'true'");
    let shard = |name: &str| (project.path(name), project.try_matrix("reports", &["--shard", name]).unwrap().results);
    let first = shard("1/2");
    project.file("scenarios/a/part.yaml", "- run: ':'");
    let second = shard("2/2");
    assert!(report::merge(&[first, second.clone()]).err().unwrap().to_string().contains("whose files differ"));
    assert_eq!(report::merge(&[shard("1/2"), second]).unwrap().results.exit(), Exit::Fine);
}

#[test]
fn only_failed_after_an_edit_runs_what_changed_and_keeps_the_failure_in_view() {
    let project = Project::new("1.21", "");
    project
        .scenario("mended", FAILS)
        .scenario("broken", PASSES)
        .scenario("same", "steps: [{run: echo >>runs}]")
        .matrix(&[]);
    let ran = project.scenario("mended", PASSES).scenario("broken", FAILS).matrix(&["--only-failed"]);
    assert_eq!(ran.grid(), ["broken 1.21 failed", "mended 1.21 passed", "same 1.21 passed"]);
    assert!(ran.cell("mended").earlier_attempts[0].contains("exited with code 1"));
    assert!(project.read("reports/summary.md").contains("mended"));
    assert_eq!((project.read("scenarios/same/runs"), ran.cell("same").stale), ("\n".into(), true));
}

#[test]
fn the_runs_of_two_configurations_do_not_merge() {
    let project = Project::new("1.21", "");
    let usual = project.scenario("a", FAILS).matrix(&[]).results;
    let other = project.file("ha.toml", &project.read("matrix.toml")).path("ha.toml");
    let other = project.try_matrix("ha", &["--config", other.to_str().unwrap()]).unwrap().results;
    let merged = report::merge(&[(project.path("reports"), usual), (project.path("ha"), other)]);
    assert!(merged.err().unwrap().to_string().contains("come from different plans"));
}
