//! Bad input ends with exit code 2, a place and advice, before any cluster starts.

use crate::support::Project;

#[track_caller]
fn refused(project: &Project, args: &[&str], parts: &[&str]) {
    let ran = project.run(args);
    ran.exits(2);
    assert!(parts.iter().all(|part| ran.stderr.contains(part)), "expected {parts:?} in\n{}", ran.stderr);
    assert_eq!((ran.boots(), project.temporary_files()), (0, 0));
}

#[test]
fn a_mistake_in_a_scenario_is_named_with_its_line() {
    let pod = "{apiVersion: v1, kind: Pod}";
    for (yaml, line, advice) in [
        ("descripton: x\nsteps: [{run: 'true'}]", 1, "did you mean `description`?"),
        ("steps:\n- aply: app.yaml", 2, "did you mean `apply`?"),
        ("steps:\n- apply: app.yaml\n  timout: 3s", 3, "did you mean `timeout`?"),
        ("steps:\n- apply: ap.yaml", 2, "did you mean `app.yaml`?"),
        ("steps:\n- apply: app.yaml\n  mode: sever", 3, "did you mean `server`?"),
        ("steps:\n- apply: app.yaml\n  wait: pod/a", 3, "two verbs"),
        ("steps:\n- run: a\n  run: b", 3, "two verbs"),
        ("steps: [{run: a}]\nsteps: [{run: b}]", 2, "given twice"),
        ("vars: {image: a}\nsteps:\n- run: [echo, '${imgae}']", 3, "did you mean `image`?"),
        ("steps:\n- run: [echo, '${later}']\n- run: date\n  capture: later", 2, "unknown variable `later`"),
        ("steps:\n- run: [echo, ${namespace}]", 2, "put quotes around"),
        ("kubernetes: 1.16-1.21\nsteps: [{run: a}]", 1, "did you mean `1.16..1.21`?"),
        ("steps:\n- run: a\n  when: 1.21..1.16", 3, "did you mean `1.16..1.21`?"),
        ("steps:\n- run: a\n  when: {backend: knd}", 3, "did you mean `kind`?"),
        ("axes: {app: [7.0.0]}\nsteps:\n- run: a\n  when: {app: 7.0.1}", 4, "has no value `7.0.1`"),
        ("steps:\n- run: a\n  timeout: 30", 3, "did you mean `30s`?"),
        ("steps:\n- run: a\n  expect: {error: ''}", 3, "would match anything"),
        ("steps:\n- run: a\n  expect:\n    error:", 4, "found nothing"),
        ("steps:\n- run: a\n  expect: {stdout: {matches: '('}}", 3, "unclosed group"),
        ("steps:\n- run: a\n  expect: {status: 200}", 3, "`run` has no `status`"),
        ("steps:\n- run: a\n  expect:\n  - stdout: a\n  - stdout: b", 5, "can never apply"),
        ("steps:\n- delete: pods", 2, "names no object"),
        ("steps:\n- assert: {kind: Pod}", 2, "no `apiVersion`"),
        ("steps:\n- assert: empty.yaml", 2, "holds no object"),
        (&format!("steps:\n- assert: {pod}\n  cel: 'self.a =='"), 3, "not valid CEL"),
        ("steps:\n- include: scenario.yaml", 2, "includes itself"),
        ("steps:\n- stop: nobody", 2, "no `start` step"),
        ("steps:\n- upgradeCluster: 1.20", 2, "on 1.21 this would be a downgrade"),
        (
            "knownFailure:\n  step: instal\n  error: e\n  reason: r\nsteps: [{name: install, run: a}]",
            2,
            "did you mean `install`?",
        ),
        ("vars: {image: 'app:${tga}'}\nsteps: [{run: a}]", 1, "unknown variable `tga`"),
        ("steps:\n- {checkApis: next, retry: true}", 2, "takes no `retry`"),
        ("steps:\n- run: ! kubectl get pods", 2, "put quotes around"),
        ("steps:\n- assert:\n    apiVersion: v1\n    kind: Pod\n    kind: Node", 5, "is a `---` missing?"),
        ("steps:\n- {name: p, start: a}\n- {logs: p, since: q, contains: a}", 3, "`q`"),
        ("steps:\n- {start: a, forbidden: fail}", 2, "needs `serviceAccount`"),
        ("steps: []", 1, "has no steps"),
        ("steps: [{run: a}]\n---\nsteps: [{run: b}]", 3, "second document"),
    ] {
        let project = Project::new("1.21", "");
        project.scenario("s", yaml).file("scenarios/s/app.yaml", pod).file("scenarios/s/empty.yaml", "# nothing\n");
        refused(&project, &["matrix"], &[&format!("scenarios/s/scenario.yaml:{line}:"), advice]);
    }
}

#[test]
fn a_mistake_in_matrix_toml_is_named_with_its_line() {
    for (toml, line, advice) in [
        ("optinal = []", 3, "did you mean `optional`?"),
        ("optional = [\"1.12-1.14\"]", 3, "did you mean `1.12..1.14`?"),
        ("setup = \"nowhere.yaml\"", 3, "does not exist"),
        ("scenarios = [\"tests/**\"]", 3, "no folder that matches"),
        ("[versions.\"1.21\"]\nbin_dir = \"nowhere\"", 4, "does not exist"),
        ("[versions.1.21]\nbin_dir = \"a\"", 3, "with quotes"),
        ("[defaults]\nstepTimout = \"3m\"", 4, "did you mean `stepTimeout`?"),
        ("[vars]\nnamespace = \"a\"", 4, "is built in"),
        ("images = [", 3, "not valid TOML"),
    ] {
        let project = Project::new("1.21", toml);
        refused(project.scenario("s", "steps: [{run: a}]"), &["matrix"], &[&format!("matrix.toml:{line}:"), advice]);
    }
}

#[test]
fn a_mistake_on_the_command_line_gets_a_suggestion() {
    let project = Project::new("1.21", "");
    project.scenario("install", "tags: [basic]\nsteps: [{run: a}]");
    refused(&project, &["matrix", "instal"], &["did you mean `install`?"]);
    refused(&project, &["run", "instal", "--k8s", "1.21"], &["did you mean `install`?"]);
    refused(&project, &["matrix", "--tag", "basci"], &["did you mean `basic`?"]);
    refused(&project, &["matrix", "--k8s", "1.2"], &["older than 1.12"]);
    refused(&project, &["matrix", "--backend", "existing"], &["needs --kubeconfig"]);
}

#[test]
fn every_limit_refuses_within_256_mb() {
    let axes: String = (0..6).map(|axis| format!("  a{axis}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\n")).collect();
    let aliases: String =
        (0..9).map(|n| format!("  a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9))).collect();
    let project = Project::new("1.21", "");
    std::fs::File::create(project.path("huge.yaml")).unwrap().set_len(65 << 20).unwrap();
    for depth in 0..40 {
        project.file(&format!("deep/{depth}.yaml"), format!("- include: {}.yaml", depth + 1));
        project.file(&format!("wide/{depth}.yaml"), format!("- include: {}.yaml\n", depth + 1).repeat(9));
    }
    project.file("wide/8.yaml", "- run: a");
    for (yaml, limit) in [
        (format!("steps: [{{run: a}}]\n#{}", "x".repeat(1 << 20)), "limit of 1 MiB"),
        ("steps: [{apply: ../../huge.yaml}]".into(), "limit of 64 MiB"),
        (format!("steps: {}", "[".repeat(100_000)), "200 levels"),
        (format!("vars:\n  a0: &a0 x\n{aliases}steps: [{{run: a}}]"), "aliases expand"),
        ("steps: [{include: ../../deep/0.yaml}]".into(), "more than 16 deep"),
        ("steps: [{include: ../../wide/0.yaml}]".into(), "more than 10000 steps"),
        (format!("axes:\n{axes}steps: [{{run: a}}]"), "100000 cells"),
    ] {
        let mut capped = std::process::Command::new("bash");
        capped
            .args(["-c", "ulimit -d 262144; exec \"$0\" lint", env!("CARGO_BIN_EXE_kubematrix")])
            .current_dir(project.path(""));
        let ran = project.scenario("s", &yaml).ran(capped.env("TOKIO_WORKER_THREADS", "2").output().unwrap());
        assert!(ran.exits(2).stderr.contains(limit), "{limit}: {}", &ran.stderr[..ran.stderr.len().min(500)]);
    }
}

#[test]
fn files_as_windows_saves_them_give_the_same_plan() {
    let scenario = "kubernetes: 1.20\naxes: {tag: [1.10, {glob: 'values/*.yml'}]}\nsteps:\n- run: a\n";
    let project = Project::new("1.20..1.21", "");
    project.scenario("s", scenario).file("scenarios/s/values/a b.yml", "");
    let expected = "s[tag=1.10]            1.20\ns[tag=values/a b.yml]  1.20\n4 cells, of which 2 are outside their scenario's range\n";
    assert_eq!(project.run(&["list"]).exits(0).stdout, expected);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.file("matrix.toml", windows("kubernetes = [1.20, 1.21]\n"));
    project.file(
        "scenarios/s/scenario.yaml",
        windows(scenario).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_eq!(project.run(&["list"]).exits(0).stdout, expected);
}

#[test]
fn a_run_in_which_no_cell_ran_is_not_green() {
    let project = Project::new("1.19", "optional = [\"1.19\"]");
    let ran = project.scenario("s", "steps: [{run: 'true'}]").run(&["matrix"]);
    assert!(ran.exits(3).has("s", "unavailable", "conda-forge").stdout.contains("no cell ran"));
    project.scenario("s", "steps: [{run: 'true', when: 1.30..}]").run(&["matrix", "--k8s", "1.21"]).exits(3).has(
        "s",
        "skipped",
        "none of its steps",
    );
}

#[test]
fn a_failed_prepare_stops_the_run_before_any_cluster() {
    let project = Project::new("1.21", "prepare = [\"exit 7\"]");
    let ran = project.scenario("s", "steps: [{run: 'true'}]").run(&["matrix"]);
    assert_eq!(ran.exits(3).has("s", "error", "`exit 7` exited with code 7").boots(), 0);
}

#[test]
fn the_manual_names_every_key_of_the_schemas() {
    fn keys(schema: &serde_json::Value) -> Vec<String> {
        let own = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned());
        let inside =
            schema.as_object().into_iter().flat_map(|map| map.values()).chain(schema.as_array().into_iter().flatten());
        own.chain(inside.flat_map(keys)).collect()
    }
    let read = |page: &str| std::fs::read_to_string(crate::support::repository().join("docs").join(page)).unwrap();
    let manual = ["scenarios.md", "reference/verbs.md", "configuration.md", "suites.md"].map(read).concat();
    for document in ["scenario", "matrix"] {
        let keys =
            keys(&serde_json::from_str(&Project::new("1.21", "").run(&["schema", document]).exits(0).stdout).unwrap());
        assert!(keys.contains(&"stepTimeout".into()));
        let missing: Vec<_> = keys
            .iter()
            .filter(|key| !manual.contains(&format!("`{key}")) && !manual.contains(&format!("{{{key}: ")))
            .collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}

#[test]
fn only_failed_neither_forgets_a_failure_that_it_cannot_rerun_nor_mixes_variables() {
    let project = Project::new("1.21", "");
    project.scenario("s", "requires: containers\nsteps: [{run: 'false'}]");
    let mut results = project.run(&["matrix"]).results;
    (results["cells"][0]["status"], results["cells"][0]["version"]) = ("failed".into(), "1.21.2".into());
    project.file("reports/results.json", results.to_string());
    project.run(&["matrix", "--only-failed"]).exits(1).has("s", "failed", "");
    refused(&project, &["matrix", "--only-failed", "--var", "image=other"], &["the same --var"]);
}
