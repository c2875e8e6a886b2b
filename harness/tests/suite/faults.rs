//! Interrupts, dying components, unruly steps and other users.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Project, eventually, signal};

const NOBODY: u32 = 65534;
const HANGS: &str = "
steps:
  - run: setsid sleep 600 & touch ../../started; sleep 600
    timeout: 10m
finally:
  - run: touch ../../finally-ran
";

fn start(project: &Project, args: &[&str]) -> Child {
    project.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn an_interrupt_in_a_step_writes_whole_reports_and_leaves_nothing() {
    let project = Project::new("1.21", "");
    let child = start(project.scenario("a", HANGS).scenario("b", HANGS), &["matrix", "--jobs", "1"]);
    eventually("the step starts", || project.path("started").exists());
    signal(&child, Signal::SIGINT);
    let ran = project.ran(child.wait_with_output().unwrap());
    ran.exits(130).has("a", "error", "interrupted").has("b", "error", "stopped before this cell");
    assert_eq!(ran.results["complete"], false);
    assert_eq!(fs::read_to_string(project.path("reports/junit.xml")).unwrap().matches("<error ").count(), 2);
    assert!(project.path("finally-ran").exists());
    project.assert_nothing_is_left();
}

#[test]
fn sigterm_and_sigkill_during_a_boot_leave_nothing() {
    for (sent, code) in [(Signal::SIGTERM, 143), (Signal::SIGKILL, -1)] {
        let project = Project::new("1.21", "");
        let child = start(project.scenario("a", HANGS), &["matrix"]);
        let is_server =
            |pid: &String| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"kube-apiserver\n");
        eventually("the API server starts", || project.processes().iter().any(is_server));
        signal(&child, sent);
        project.ran(child.wait_with_output().unwrap()).exits(code).has("a", "error", "stopped before this cell");
        project.assert_nothing_is_left();
    }
}

#[test]
fn clean_removes_what_a_run_left_whose_watchdog_was_killed_too() {
    let project = Project::new("1.21", "");
    let mut child = start(project.scenario("a", HANGS), &["matrix"]);
    eventually("the step starts", || project.path("started").exists());
    assert!(project.run(&["clean"]).exits(0).stdout.contains("nothing"), "a live run is left alone");
    let is_watchdog = |pid: &String| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("\0watchdog\0"))
    };
    let watchdog = project.processes().into_iter().find(is_watchdog).unwrap();
    kill(Pid::from_raw(watchdog.parse().unwrap()), Signal::SIGKILL).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(project.temporary_files(), 1);
    assert!(project.run(&["clean"]).exits(0).stdout.contains("removed"));
    project.assert_nothing_is_left();
}

/// A command that finds a component by its working directory, which is in this run's own folder.
fn signalling(component: &str, signal: &str) -> String {
    let is_it = format!("$process/cwd -ef $(echo \"$TMPDIR\"/*/plane-*) && $(<$process/comm) = {component}");
    format!("for process in /proc/[0-9]*; do if [[ {is_it} ]]; then kill -{signal} ${{process#/proc/}}; fi; done")
}

#[test]
fn nothing_holds_on_a_server_that_has_stopped_answering() {
    let scenario = format!(
        "
steps:
  - start: |
      echo up
      until grep -q 'serviceaccounts?fieldSelector' \"$TMPDIR\"/*/plane-*/audit.log; do sleep 0.1; done
      sleep 2
      {}
      sleep 600
    ready: up
  - {{assert: {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: default}}}}, holds: 10s}}
",
        signalling("kube-apiserver", "STOP")
    );
    let project = Project::new("1.21", "");
    project.scenario("s", &scenario).run(&["matrix"]).exits(3).has(
        "s",
        "error",
        "did not answer at the end of `holds`",
    );
    project.assert_nothing_is_left();
}

#[test]
fn an_endless_expression_stalls_no_other_cell_and_ends_on_sigterm() {
    let endless =
        (0..12).fold("true".to_owned(), |inner, at| format!("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(x{at}, {inner})"));
    let project = Project::new("1.21", "[defaults]\nisolation = \"namespace\"\nstepTimeout = \"1h\"");
    project.scenario(
        "a",
        &format!(
            "steps: [{{run: touch begun}}, {{assert: {{apiVersion: v1, kind: ServiceAccount}}, cel: '{endless}'}}]"
        ),
    );
    project.scenario("b", "steps: [{run: test -e ../a/begun, retry: true}, {run: sleep 2}]");
    let child = start(&project, &["matrix", "--jobs", "2"]);
    eventually("the other cell is saved", || has_a_pass(&project));
    signal(&child, Signal::SIGTERM);
    project.ran(child.wait_with_output().unwrap()).exits(143).has("a", "error", "interrupted").has("b", "passed", "");
}

fn has_a_pass(project: &Project) -> bool {
    fs::read_to_string(project.path("reports/results.json")).is_ok_and(|results| results.contains("\"passed\""))
}

#[test]
fn sigkill_loses_no_finished_cell_and_only_failed_goes_on_from_there() {
    let project = Project::new("1.21", "");
    project
        .scenario("a", "steps: [{run: echo >>runs}]")
        .scenario("b", "steps: [{run: test -e go, retry: true, timeout: 10m}]");
    let mut child = start(&project, &["matrix", "--jobs", "1"]);
    eventually("the first cell is saved", || has_a_pass(&project));
    child.kill().unwrap();
    child.wait().unwrap();
    project.run(&["report", "reports", "--out", "rendered"]).exits(3);
    project
        .file("scenarios/b/go", "")
        .run(&["matrix", "--only-failed"])
        .exits(0)
        .has("a", "passed", "")
        .has("b", "passed", "");
    assert_eq!(fs::read_to_string(project.path("scenarios/a/runs")).unwrap(), "\n");
}

#[test]
fn a_component_that_dies_is_an_error_and_the_rest_run_on_a_new_cluster() {
    let killing = |name: &str, then: &str| {
        format!("steps:\n- run: |\n    {}\n    {then}\n  expect: {{error: refused}}", signalling(name, "KILL"))
    };
    let project = Project::new("1.21", "");
    project
        .scenario("1-etcd", &killing("etcd", "sleep 600"))
        .scenario("2-server", &killing("kube-apiserver", "echo refused; false"));
    let ran = project.scenario("3-fine", "steps: [{run: 'true'}]").run(&["matrix", "--jobs", "1"]);
    ran.exits(3).has("1-etcd", "error", "etcd was killed by SIGKILL; its last lines:");
    ran.has("2-server", "error", "kube-apiserver was killed by SIGKILL").has("3-fine", "passed", "");
}

#[test]
fn unruly_steps_end_with_their_children_in_bounded_memory() {
    let project = Project::new("1.21", "");
    project.scenario("1-daemon", "steps: [{run: 'setsid -f sleep 600; (sleep 600 &)'}]");
    project.scenario("2-deaf", "steps: [{run: \"trap '' TERM; setsid sleep 600 & sleep 600\", timeout: 1s}]");
    project.scenario(
        "3-loud",
        "steps: [{run: 'head -c 1G /dev/zero; echo the end', timeout: 5m, expect: {stdout: the end}}]",
    );
    let after = "
steps:
  - run: |
      for process in /proc/[0-9]*; do [[ ! $process/cwd -ef ../1-daemon && ! $process/cwd -ef ../2-deaf ]] || exit 1; done
      test $(awk '/VmHWM/ {print $2}' /proc/$PPID/status) -lt 200000
";
    let ran = project.scenario("4-after", after).run(&["matrix", "--jobs", "1"]);
    ran.exits(1).has("1-daemon", "passed", "").has("2-deaf", "failed", "timed out after 1s");
    ran.has("3-loud", "passed", "").has("4-after", "passed", "");
    assert!(fs::metadata(project.path("reports/results.json")).unwrap().len() < 100_000);
}

/// As root the run is handed to `nobody`, so that it is an ordinary user's either way.
#[test]
fn it_runs_as_an_ordinary_user_with_no_home_a_dead_proxy_and_no_way_in_for_others() {
    let scenario = "
steps:
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
  - name: the keys and etcd's socket are in a folder that only this user can enter
    run: test \"$(stat -c %a \"${KUBECONFIG%/*/*}\")\" = 700 && test -S \"${KUBECONFIG%/*/*}\"/plane-*/etcd.sock:0
  - name: the API server wants credentials
    run: kubectl --token=wrong get --raw /version
    expect: {error: logged in}
  - name: the one port of the control plane is on loopback
    run: |
      for process in /proc/[0-9]*; do
        [[ $process/cwd -ef $(echo \"${KUBECONFIG%/*/*}\"/plane-*) ]] || continue
        for socket in $(find $process/fd -lname 'socket:*' -printf '%l\\n' 2>/dev/null | tr -dc '0-9\\n'); do
          awk -v inode=$socket '$4 == \"0A\" && $10 == inode {print $2}' /proc/net/tcp*
        done
      done
    expect: {stdout: {matches: '^0100007F:[0-9A-F]{4}$'}}
";
    let project = Project::new("1.21", "[versions.\"1.21\"]\nbin_dir = \"bin\"");
    fs::create_dir(project.path("bin")).unwrap();
    let binaries = crate::support::binaries(21);
    for program in [
        binaries.etcd,
        binaries.apiserver,
        binaries.controller_manager,
        binaries.scheduler,
        binaries.kubectl,
        env!("CARGO_BIN_EXE_kubematrix").into(),
    ] {
        fs::copy(&program, project.path("bin").join(program.file_name().unwrap())).unwrap();
    }
    project.scenario("s", scenario);
    for dir in ["", "tmp"] {
        fs::set_permissions(project.path(dir), fs::Permissions::from_mode(0o777)).unwrap();
    }
    // A port that is ours and refuses every connection.
    let proxy = tokio::net::TcpSocket::new_v4().unwrap();
    proxy.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
    let mut command = Command::new(project.path("bin/kubematrix"));
    command
        .arg("matrix")
        .current_dir(project.path(""))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("TMPDIR", project.path("tmp"));
    command
        .env("HOME", "/nonexistent")
        .env("KUBEMATRIX_SOURCES", "none")
        .env("HTTP_PROXY", &proxy_url)
        .env("HTTPS_PROXY", &proxy_url);
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    project.ran(command.output().unwrap()).exits(0).has("s", "passed", "");
}

#[test]
fn a_second_cluster_that_does_not_come_up_leaves_its_cells_to_the_first() {
    let project = Project::new("1.21", "setup = \"setup.yaml\"");
    project.file("setup.yaml", "steps: [{run: 'mkdir \"$ROOT_DIR/only-once\" || ! touch \"$ROOT_DIR/failed\"'}]");
    project
        .scenario("s", "axes: {n: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}\nsteps: [{run: test -e ../../failed, retry: true}]");
    let ran = project.run(&["matrix", "--jobs", "2"]);
    assert!(ran.exits(0).stderr.contains("going on with one cluster fewer: `setup` failed"), "{}", ran.stderr);
}

#[test]
fn a_port_that_is_taken_before_the_server_binds_it_is_chosen_again() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new("1.21", "[versions.\"1.21\"]\nbin_dir = \"bin\"");
    // The real server, but its first start is sent to the port that this test holds.
    let wrapper = format!(
        "#!/bin/sh\n[ $1 != --version ] && mkdir {:?} && set -- \"$@\" --secure-port={}\nexec {:?} \"$@\"\n",
        project.path("diverted"),
        taken.local_addr().unwrap().port(),
        crate::support::binaries(21).apiserver,
    );
    project.file("bin/kube-apiserver", wrapper).scenario("s", "steps: [{run: kubectl get namespace default}]");
    fs::set_permissions(project.path("bin/kube-apiserver"), fs::Permissions::from_mode(0o755)).unwrap();
    project.run(&["matrix"]).exits(0).has("s", "passed", "");
    assert!(project.path("diverted").exists());
    project.assert_nothing_is_left();
}
