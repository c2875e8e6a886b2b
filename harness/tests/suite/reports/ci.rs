use serde_yaml::Value;

use super::*;

#[test]
fn the_scripts_that_users_copy_need_no_other_file() {
    let project = project("1.21..1.22", "", &[("a", PASSES)]);
    project.shell(0, "mv ci ours && mkdir ci && cp ours/nightly ours/history ci && rm ours");
    assert_eq!(project.shell(0, "ci/nightly shards"), "[\"1/2\",\"2/2\"]\n");
    project.shell(0, "git init -q && git remote add origin . && ci/history pull history");
}

#[test]
fn a_server_accepts_the_jobs_and_their_commands_cover_the_plan() {
    let accepted = "steps:
  - apply: [claim.yaml, job.yaml, report.yaml]
  - assert: {apiVersion: batch/v1, kind: Job, metadata: {name: kubematrix}, spec: {completionMode: Indexed}}
  - assert: {apiVersion: v1, kind: Pod, metadata: {labels: {job-name: kubematrix}}}
    count: 3
";
    let project = project("1.22", "", &[("accepted", accepted), ("b", FAILS), ("c", PASSES)]);
    project.shell(0, "cp ci/kubernetes/* scenarios/accepted");
    let spec = |name| serde_yaml::from_str::<Value>(&shipped(name)).unwrap()["spec"].clone();
    let command = |spec: &Value| {
        let container = &spec["template"]["spec"]["containers"][0];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let variables = container["env"].as_sequence().unwrap().iter();
        let variables = variables
            .filter(|it| it["name"] != "KUBEMATRIX_CACHE")
            .map(|it| format!("{}={}", text(&it["name"]), text(&it["value"]).replace("/results", "results")));
        let words: Vec<String> =
            variables.chain(container["command"].as_sequence().unwrap().iter().map(text)).collect();
        format!("env {}", shlex::try_join(words.iter().map(String::as_str)).unwrap())
    };

    let (job, report) = (spec("ci/kubernetes/job.yaml"), command(&spec("ci/kubernetes/report.yaml")));
    for index in 0..job["completions"].as_u64().unwrap() {
        project.shell(0, &format!("JOB_COMPLETION_INDEX={index} {}", command(&job)));
    }
    let printed = project.shell(1, &report);
    assert_eq!(project.grid("results/site"), ["accepted 1.22 passed", "b 1.22 failed", "c 1.22 passed"], "{printed}");
    assert!(project.results("results/site").complete);
    assert_has(&project.shell(2, &report), "shards");
}

#[test]
fn a_night_with_no_engine_runs_old_versions_as_processes_and_publishes_logs_only_if_asked() {
    let project = project("1.18", "", &[("a", PASSES), ("b", FAILS)]);
    project.shell(1, "DOCKER_HOST=unix://$PWD/absent.sock ci/nightly");
    assert_eq!(project.grid("reports/nightly/site"), ["a 1.18 passed", "b 1.18 failed"]);
    assert!(project.path("reports/nightly/shards/1/artifacts/b").exists());
    assert!(!project.path("reports/nightly/site/artifacts").exists());
    project.shell(1, "NIGHTLY_ARTIFACTS=true ci/nightly report");
    assert!(project.path("reports/nightly/site/artifacts/b").exists());
}

#[test]
fn a_night_without_results_is_not_green() {
    let project = project("1.22", "", &[("a", "stpes: []")]);
    project.file("reports/nightly/site/index.html", "last night's");
    assert_has(&project.shell(3, "ci/nightly report"), "no shard left its results");
    assert!(!project.path("reports/nightly/site").exists());
    assert_has(&project.shell(2, "ci/nightly"), "stpes");
    assert_has(&project.shell(2, "ci/nightly shard ../1"), "usage");
}

#[test]
fn the_history_branch_gathers_runs_and_leaves_the_checkout_alone() {
    let project = project("1.22", "", &[]);
    project.shell(0, "git init -q --bare origin && for night in 1 2 3; do git clone -q origin $night; done");
    for night in [1, 2] {
        let script = format!(
            "cd {night} && echo reports >.gitignore && ../ci/history pull reports/history && rm -f reports/history/* && \
             echo run >reports/history/{night}.json && ../ci/history push reports/history && git status --short"
        );
        assert_eq!(project.shell(0, &script), "?? .gitignore\n");
    }
    let pulled = project.shell(0, "cd 3 && ../ci/history pull history && ../ci/history push history && ls history");
    assert_eq!(pulled, "1.json\n2.json\n");
    assert_eq!(project.shell(0, "git -C origin rev-list --count kubematrix-history"), "2\n");
    project.shell(128, "rm -r origin && cd 3 && ../ci/history pull history");
}
