//! What each command prints, and how it exits. `INSTA_UPDATE=always` takes up a change that is meant.

use std::fs::{self, File};

use nix::sys::signal::Signal;
use regex::Regex;

use crate::support::{Project, Ran, eventually, signal};

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

fn project() -> Project {
    let project = Project::new("1.22", "");
    project.file("good.yaml", MAP).file("bad.yaml", MAP.replace("name: a", "name: a, colour: red"));
    project.scenario("stores", "steps:\n  - apply: ../../good.yaml\n");
    let assertion = "{apiVersion: v1, kind: Namespace, metadata: {name: default}, status: {phase: Gone}}";
    project.scenario("differs", &format!("steps:\n  - {{assert: {assertion}, timeout: 1s}}\n"));
    project
}

/// Runs a command line, and compares its exit code and its standard output, less the times, with the snapshot.
#[track_caller]
fn snapshot(project: &Project, name: &str, line: &str) {
    let ran = project.ran(project.command(&[]).args(shlex::split(line).unwrap()).output().unwrap());
    compare(name, line, &ran);
}

#[track_caller]
fn compare(name: &str, line: &str, ran: &Ran) {
    let start = ran.stderr.find("error: ").filter(|_| ran.code > 1);
    let complaint = start.map_or("", |start| &ran.stderr[start..]);
    let printed = format!("$ kubematrix {line}\n{}{complaint}exit code {}\n", ran.stdout, ran.code);
    let printed =
        Regex::new(r"\b(\d+m ?)?\d+(\.\d+)? ?(ms|s|MB|GB)\b|\b\d{3} objects").unwrap().replace_all(&printed, "N");
    let short: Vec<&str> = printed.lines().collect();
    let short = if short.len() > 60 { [&short[..6], &["…"], &short[short.len() - 1..]].concat() } else { short };
    insta::assert_snapshot!(name, short.join("\n"));
}

#[test]
fn commands_that_need_no_cluster() {
    let project = project();
    snapshot(&project, "help", "--help");
    snapshot(&project, "list", "list");
    snapshot(&project, "lint", "lint");
    snapshot(&project, "fetch", "fetch");
    let mut without_engine = project.command(&["doctor"]);
    without_engine.env("DOCKER_HOST", format!("unix://{}", project.path("no-engine").display()));
    let mut doctor = project.ran(without_engine.output().unwrap());
    // Why the other backends cannot be used differs from host to host.
    doctor.stdout = Regex::new("cannot be used: .*").unwrap().replace_all(&doctor.stdout, "cannot be used: …").into();
    compare("doctor", "doctor", &doctor);
    snapshot(&project, "clean", "clean --help");
    snapshot(&project, "schema", "schema matrix");
    snapshot(&project, "completions", "completions zsh");
    snapshot(&project, "init", "init good.yaml --no-check --k8s 1.22");
    project.scenario("misspelt", "steps:\n  - aply: a.yaml\n");
    snapshot(&project, "lint_of_a_slip", "lint");
}

#[test]
fn commands_that_run_scenarios() {
    let project = project();
    snapshot(&project, "matrix", "matrix");
    snapshot(&project, "report", "report reports --out site");
    snapshot(&project, "run", "run stores --k8s 1.22");
    snapshot(&project, "bisect", "bisect stores --k8s 1.22");
}

#[test]
fn commands_that_need_no_scenario() {
    let project = project();
    snapshot(&project, "check", "check bad.yaml");
    snapshot(&project, "suite", "suite -- true");

    let mut up = project.command(&["up", "--k8s", "1.22"]);
    let up = up.stdout(File::create(project.path("exports")).unwrap()).spawn().unwrap();
    let exports = || fs::read_to_string(project.path("exports")).unwrap();
    eventually("it says how to reach the cluster", || exports().contains("PATH"));
    let words = shlex::split(&exports()).unwrap();
    fs::copy(words.iter().find_map(|word| word.strip_prefix("KUBECONFIG=")).unwrap(), project.path("kubeconfig"))
        .unwrap();
    snapshot(&project, "scan", "scan --kubeconfig kubeconfig --target 1.25");
    signal(&up, Signal::SIGTERM);
    let mut ended = project.ran(up.wait_with_output().unwrap());
    ended.stdout = Regex::new("=.*").unwrap().replace_all(&exports(), "=…").into();
    compare("up", "up --k8s 1.22", &ended);
}

#[test]
fn the_verbose_log_names_each_program_and_no_secret() {
    let project = project();
    project.scenario("login", "steps:\n  - run: [\"true\", --password=made-up-4711]\n");
    let ran = project.run(&["run", "login", "--k8s=1.22", "--verbose"]);
    let log = &ran.exits(0).stderr;
    assert!(log.contains("kube-apiserver") && log.contains("--password=[redacted]") && !log.contains("4711"), "{log}");
}
