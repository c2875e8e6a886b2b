use super::*;

#[test]
fn retries_make_a_cell_flaky_and_only_failed_runs_the_rest_again() {
    let every_other_time = "steps: [{run: 'echo >>tries; (( $(wc -l <tries) % 2 == 0 ))'}]";
    let counts = "steps: [{run: 'echo >>tries'}]";
    let project = project("1.22", "", &[("broken", FAILS), ("good", counts), ("shaky", every_other_time)]);
    project.shell(1, "kubematrix matrix --retries 2");
    assert_eq!(project.grid("reports"), ["broken 1.22 failed", "good 1.22 passed", "shaky 1.22 flaky"]);
    assert_eq!(project.results("reports").cells.iter().map(|cell| cell.attempts).collect::<Vec<_>>(), [3, 1, 2]);
    assert_has(&project.read("reports/junit.xml"), "attempt 2: step");

    project.file("scenarios/broken/scenario.yaml", PASSES);
    project.shell(0, "kubematrix matrix --only-failed");
    let mended = ["broken 1.22 passed", "good 1.22 passed", "shaky 1.22 flaky"];
    assert_eq!(project.grid("reports"), mended);
    assert_eq!(project.read("scenarios/shaky/tries"), "\n\n");

    assert_has(&project.shell(1, "kubematrix matrix --only-failed --strict --retries 1"), "fails under --strict");
    assert_eq!(project.grid("reports"), mended);
    assert_eq!(project.read("scenarios/good/tries"), "\n");
    assert!(project.results("reports").cells[1].stale);
    assert_has(
        &project.shell(2, "kubematrix matrix --only-failed --out elsewhere"),
        "needs the results of an earlier run",
    );
}

#[test]
fn only_failed_keeps_a_failure_that_it_could_not_try_again() {
    let more = "prepare = ['test ! -e refuse']";
    let other = "vars: {app: 2}\nsteps: [{run: 'true'}]";
    let project = project("1.22", more, &[("a", &format!("axes: {{app: [1, 2]}}\n{FAILS}")), ("b", other)]);
    project.shell(1, "kubematrix matrix --var app=1");
    assert_has(&project.shell(2, "kubematrix matrix --only-failed"), "the same --var");
    project.shell(1, "touch refuse; kubematrix matrix --var app=1 --only-failed");
    project.scenario("a", &format!("axes: {{app: [1, 2]}}\nrequires: [containers]\n{FAILS}"));
    project.shell(1, "rm refuse; kubematrix matrix --var app=1 --only-failed");
    assert_eq!(project.grid("reports"), ["a[app=1] 1.22 failed", "b 1.22 passed"]);
    let artifacts = project.results("reports").cells[0].artifacts.clone().unwrap();
    assert!(project.path("reports").join(artifacts).join("objects.yaml").exists());
}

#[test]
fn fail_fast_shows_what_did_not_run() {
    let project = project("1.22", "", &[("a", FAILS), ("b", FAILS), ("c", FAILS)]);
    assert_has(&project.shell(1, "kubematrix matrix --fail-fast --jobs 1"), "1 failed, 2 error");
    assert!(!project.results("reports").complete);
    assert_eq!(project.read("reports/junit.xml").matches("<error ").count(), 2);
}

#[test]
fn strict_allows_no_unavailable_version() {
    let project = project("1.19, 1.22", "optional = ['1.19']", &[("a", PASSES)]);
    let line = "KUBEMATRIX_CACHE=$PWD/empty KUBEMATRIX_SOURCES=none kubematrix matrix --backend process --shard 1/2";
    assert_has(&project.shell(0, line), "1.19: unavailable (optional)");
    assert_has(&project.shell(3, &format!("{line} --strict")), "1.19: unavailable (required)");
    assert_has(&project.read("reports/junit.xml"), "<error type=\"unavailable\"");
}

#[test]
fn backend_for_refuses_what_it_cannot_mean() {
    let project = project("1.22", "", &[("a", PASSES)]);
    for (value, cause) in [
        ("process", "write RANGE=BACKEND"),
        ("1.22=docker", "docker"),
        ("1.22..1.20=kind", "runs backwards"),
        ("1.22=existing", "--kubeconfig"),
        ("1.22=kind --backend process", "cannot be used with"),
    ] {
        assert_has(&project.shell(2, &format!("kubematrix matrix --backend-for {value}")), cause);
    }
}
