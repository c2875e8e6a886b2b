use super::*;
use crate::cli::bisect;

/// The exit code, and the releases that were booted.
fn search(project: &Project, flags: &[&str]) -> (Option<Exit>, Vec<String>) {
    let out = project.path("reports");
    let words = [&["kubematrix", "bisect", "a", "--out", out.to_str().unwrap()], flags].concat();
    let Command::Bisect(args) = Cli::parse_from(words).command else { unreachable!() };
    let config = Config::load(None, project.0.path()).unwrap();
    let empty = Empty::default();
    let run = bisect::run_in(args, config, |config, _| Ok(Session::with_providers(config, empty.as_process())?));
    let exit = tokio::runtime::Runtime::new().unwrap().block_on(run).ok();
    let tally = empty.0.lock();
    assert_eq!(tally.up, 0, "every cluster is taken down");
    (exit, tally.booted.iter().map(|spec| spec.version.to_string()).collect())
}

#[test]
fn a_declared_failure_is_a_failure_and_ends_that_agree_are_no_change() {
    let project = Project::new("1.21", "");
    let known = "knownFailure: {when: 1.22.., step: s, error: gone, reason: r}";
    project
        .scenario("a", &format!("{known}\nsteps: [{{name: s, run: 'test ${{KUBERNETES#1.}} -lt 22 || ! echo gone'}}]"));
    let (exit, booted) = search(&project, &["--k8s", "1.20..1.24"]);
    assert_eq!((exit, booted.join(" ")), (Some(Exit::Fine), "1.20.0 1.24.0 1.22.0 1.21.0 1.21.0 1.22.0".into()));
    assert_eq!(
        search(&project, &["--k8s", "1.22..1.30"]),
        (Some(Exit::Failed), vec!["1.22.0".into(), "1.30.0".into()])
    );
}

#[test]
fn a_cluster_that_does_not_come_up_is_no_result() {
    let project = Project::new("1.21", "");
    project.scenario("a", PASSES);
    assert_eq!(search(&project, &["--k8s", "1.17..1.20"]).0, Some(Exit::Failed));
    assert_eq!(search(&project, &["--k8s", "1.17..1.19"]).0, None);
}

#[test]
fn a_failure_that_does_not_come_again_is_no_change_between_releases() {
    let project = Project::new("1.21", "");
    project.scenario("a", "steps: [{run: 'echo >>runs; test $(wc -l <runs) -ne 2'}]");
    assert_eq!(search(&project, &["--k8s", "1.21,1.22"]).0, None);
    project.file("scenarios/a/runs", "");
    assert_eq!(search(&project, &["--k8s", "1.20..1.24"]).0, Some(Exit::Failed), "the other releases agree");
}
