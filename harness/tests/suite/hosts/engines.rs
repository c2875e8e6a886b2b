//! Engines of other kinds, with scripts in place of `docker` and `kind`.

use serde_json::json;

use super::*;
use crate::backends::daemon_answers;
use crate::support::Ran;

const PLAIN: &str = r#"info*) echo '{"CgroupVersion": "1", "Architecture": "x86_64"}' ;;"#;
const HAS_IMAGES: &str = "'image inspect'*|run*) ;;";

/// A project on a host whose `docker` answers as these `case` branches do, and whose kind fails to boot anything.
fn host(versions: &str, kind: &str, answers: &[&str]) -> Project {
    let project = Project::new(versions, "");
    let answers = answers.join("\n");
    let docker = format!("echo \"$*\" >>calls\ncase $* in\n{answers}\n'image ls'*|ps*|volume*) ;;\n*) exit 1 ;;\nesac");
    stand_in(&project, "docker", &docker);
    let create = r#"for file; do :; done; cp "$file" kind.yaml; env >kind.env; echo kind >>calls; exit 1"#;
    stand_in(&project, "kind", &format!("case $1 in version) echo kind {kind} ;; create) {create} ;; esac"));
    project
}

fn command(project: &Project, args: &[&str]) -> Command {
    let mut command = project.command(args);
    command.env("KUBEMATRIX_SOURCES", "images").env("KUBEMATRIX_CACHE", project.path("cache"));
    with_first_on_path(&mut command, &project.path("bin")).env_remove("DOCKER_HOST");
    command
}

fn run(project: &Project, args: &[&str]) -> Ran {
    project.ran(command(project, args).output().unwrap())
}

fn calls(project: &Project, starts: &[&str]) -> Vec<String> {
    let calls = std::fs::read_to_string(project.path("calls")).unwrap();
    calls.lines().filter(|call| starts.iter().any(|start| call.starts_with(start))).map(String::from).collect()
}

#[test]
fn a_rootless_engine_is_offered_only_what_kind_boots_there() {
    let diagnosis = |driver: &str| {
        let info = json!({
            "CgroupVersion": "2", "SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"],
            "CgroupDriver": driver, "MemoryLimit": true, "PidsLimit": true, "CPUShares": true,
        });
        let project = host("1.21..1.22", "v0.20.0", &[&format!("info*) echo '{info}' ;;"), HAS_IMAGES]);
        run(&project, &["doctor", "--backend", "kind"]).exits(3).stdout.clone()
    };
    let said = diagnosis("systemd");
    assert!(said.contains("1.21         cannot be used: on a rootless engine kind boots only 1.22.."), "{said}");
    assert!(said.ends_with("1.22         kind\n"), "{said}");
    assert!(diagnosis("none").contains("1.22         cannot be used: a rootless engine needs cgroup v2 and"));
}

#[test]
fn an_engine_that_cannot_see_the_runs_folder_is_left_out_before_any_boot() {
    let blind = "create*) echo 'invalid mount config: bind source path does not exist: /tmp/x' >&2; exit 1 ;;";
    let project = host("1.21", "v0.20.0", &[PLAIN, HAS_IMAGES, blind]);
    for backend in ["kind", "testcontainers"] {
        let ran = run(project.scenario("a", ONE_STEP), &["matrix", "--backend", backend]);
        let remedy = format!("cannot see the folder {}; set TMPDIR", project.path("tmp").display());
        assert_eq!(ran.exits(3).has("a", "unavailable", &remedy).boots(), 0);
    }
}

#[test]
fn trouble_with_one_image_is_not_held_against_the_next() {
    let refused = daemon_answers("500 Internal Server Error", r#"{"message": "unsupported manifest format"}"#);
    let found = daemon_answers("200 OK", r#"{"Platforms": [{"architecture": "amd64"}]}"#);
    let by_turns = format!(
        "system*) if [ -e asked ]; then case $* in {found} esac; else >asked; case $* in {refused} esac; fi ;;"
    );
    let project = host("1.12..1.13", "v0.8.1", &[PLAIN, &by_turns]);
    let said = run(&project, &["doctor", "--backend", "kind"]).stdout;
    assert!(said.contains("unsupported manifest") && said.ends_with("1.13         kind\n"), "{said}");
}

#[test]
fn a_registry_that_refuses_the_daemon_is_asked_with_the_users_credentials() {
    let refused = daemon_answers("401 Unauthorized", r#"{"message": "authentication required"}"#);
    let doctor =
        |client: &str| run(&host("1.21", "v0.20.0", &[PLAIN, &refused, client]), &["doctor", "--backend", "kind"]);
    doctor("manifest*) ;;").exits(0);
    assert!(doctor("manifest*) exit 1 ;;").exits(3).stdout.contains("authentication required"));
}

#[test]
fn doctor_tells_what_a_run_downloads_and_a_run_that_cannot_fit_pulls_nothing() {
    let found = daemon_answers("200 OK", r#"{"Platforms": [{"architecture": "amd64"}]}"#);
    let said = run(&host("1.21..1.22", "v0.20.0", &[PLAIN, &found]), &["doctor", "--backend", "kind"]).stdout;
    assert!(said.contains("a run would download about 0.8 GB and store about 2.0 GB"), "{said}");

    // That file system has no free block.
    let full = r#"info*) echo '{"CgroupVersion": "1", "Architecture": "x86_64", "DockerRootDir": "/proc"}' ;;"#;
    let project = host("1.21", "v0.20.0", &[full, &found]);
    assert!(run(&project, &["doctor", "--backend", "kind"]).exits(3).stdout.contains("it does not fit"));
    let ran = run(project.scenario("a", ONE_STEP), &["matrix", "--backend", "kind"]);
    assert_eq!(ran.exits(3).has("a", "error", "need about 1.00 GB in /proc").boots(), 0);
    assert!(calls(&project, &["pull"]).is_empty());
}

#[test]
fn clusters_that_need_one_image_at_once_pull_it_once() {
    let found = daemon_answers("200 OK", "{}");
    let project = host("1.21", "v0.20.0", &[PLAIN, &found, "pull*) sleep 1 ;;"]);
    for workers in 0..3 {
        project.scenario(&format!("with-{workers}"), &format!("cluster: {{workers: {workers}}}\n{ONE_STEP}"));
    }
    assert_eq!(run(&project, &["matrix", "--backend", "kind", "--jobs", "3"]).exits(3).boots(), 3);
    assert_eq!(calls(&project, &["pull"]).len(), 1);
}

#[test]
fn a_setting_makes_the_choices_of_a_host_with_cgroup_v2() {
    let project = host("1.18", "v0.11.1", &[PLAIN, HAS_IMAGES]);
    let doctor = |value: &str| {
        let mut doctor = command(&project, &["doctor", "--backend", "kind"]);
        project.ran(doctor.env("KUBEMATRIX_CGROUPS", value).output().unwrap())
    };
    doctor("").exits(0);
    assert!(doctor("2").exits(3).stdout.contains("the engine uses cgroup v2"));
    assert!(doctor("v2").exits(2).stderr.contains("KUBEMATRIX_CGROUPS is `v2`"));
}

#[test]
fn an_old_kind_finds_its_network_made_and_gets_no_gate_of_its_own() {
    let no_ip6tables = "network*--ipv6*) echo 'Failed to Setup IP tables: (iptables failed: ip6tables' >&2; exit 1 ;;";
    let networks = "'network inspect bridge'*) echo 1400 ;;\n'network create'*) ;;";
    let project = host("1.12..1.13", "v0.8.1", &[PLAIN, HAS_IMAGES, no_ip6tables, networks]);
    project.scenario("a", &format!("cluster: {{featureGates: {{DryRun: true}}}}\n{ONE_STEP}"));
    let mut matrix = command(&project, &["matrix", "--backend", "kind", "--jobs", "1"]);
    project.ran(matrix.env("HTTPS_PROXY", "http://127.0.0.1:9").output().unwrap()).exits(3);

    let calls = calls(&project, &["network create", "kind"]);
    let [with_ipv6, without, first, second] = &calls[..] else { panic!("{calls:#?}") };
    assert!(with_ipv6.contains("--ipv6") && without.ends_with(".mtu=1400") && first == "kind" && second == "kind");
    let given = |name: &str| std::fs::read_to_string(project.path(name)).unwrap();
    let config = given("kind.yaml");
    for part in ["\nfeatureGates: {}\n", "feature-gates: DryRun=true", "maxPerCore: 0"] {
        assert!(config.contains(part), "no {part} in {config}");
    }
    // kind hands it to the nodes, which pull images through it.
    assert!(given("kind.env").contains("HTTPS_PROXY=http://127.0.0.1:9\n"));
}

#[test]
fn a_network_that_exists_is_left_as_it_is() {
    let project = host("1.21", "v0.20.0", &[PLAIN, HAS_IMAGES, "network*) ;;"]);
    run(project.scenario("a", ONE_STEP), &["matrix", "--backend", "kind"]).exits(3);
    assert_eq!(calls(&project, &["network create", "kind"]), ["kind"]);
}
