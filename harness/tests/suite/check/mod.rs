//! `check`, `scan` and `init`, through the command line and on real API servers.

mod crds;
mod evidence;
mod init;
mod installs;
mod life;
mod published;
mod rows;
mod scan;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Project, Ran};

const HARMLESS: &str = include_str!("../../data/check/harmless.yaml");
const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

/// A folder with these files and no matrix.toml.
fn folder(files: &[(&str, &str)]) -> Project {
    let project = Project::new("1.22", "");
    fs::remove_file(project.path("matrix.toml")).unwrap();
    for (name, content) in files {
        project.file(name, content);
    }
    project
}

/// Makes the project a git repository with all of its files in one commit.
fn commit(project: &Project) {
    for line in ["init", "add --all", "-c user.name=test -c user.email=test@example.com commit --message=old"] {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(project.path(""));
        finish(project, git.args(line.split(' ')), 0);
    }
}

/// Copies some of the releases in `data/SET/old` or `new` into the project's `releases`.
fn copy(project: &Project, set: &str, age: &str, names: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(set).join(age);
    for entry in names.iter().flat_map(|name| WalkDir::new(root.join(name))).flatten() {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
            project.file(&format!("releases/{name}"), fs::read(entry.path()).unwrap());
        }
    }
}

/// A repository that has the old releases committed and the new ones in their place.
fn repository(set: &str, names: &[&str]) -> Project {
    let project = folder(&[("README", "")]);
    copy(&project, set, "old", names);
    commit(&project);
    let _ = fs::remove_dir_all(project.path("releases"));
    copy(&project, set, "new", names);
    project
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

/// Runs a command line that has to end with `code`.
#[track_caller]
fn run(project: &Project, line: &str, code: i32) -> Ran {
    finish(project, project.command(&[]).args(shlex::split(line).unwrap()), code)
}

#[track_caller]
fn finish(project: &Project, command: &mut Command, code: i32) -> Ran {
    let ran = project.ran(command.output().unwrap());
    ran.exits(code);
    ran
}

fn json(ran: Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap()
}

/// A version's findings, each as `type object file:line field`.
fn findings(version: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let [kind, object, file, field] =
            ["type", "object", "file", "field"].map(|key| finding[key].as_str().unwrap_or("-"));
        format!("{kind} {object} {file}:{} {field}", finding["line"])
    };
    version["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn every_loss_and_refusal_is_found_with_its_line_and_field() {
    let project = folder(&[("a.yaml", include_str!("../../data/check/losses.yaml"))]);
    let report = json(run(&project, "check a.yaml --k8s 1.21,1.34 --format json", 1));
    let [old, new] = [0, 1].map(|at| &report["versions"][at]);
    let rules = "CustomResourceDefinition/urns.demo.example.com a.yaml:26 \
                 spec.versions[0].schema.openAPIV3Schema.properties.spec.x-kubernetes-validations";
    let gated = "StatefulSet/slow a.yaml:36 spec.minReadySeconds";
    let misplaced = "Job/stray a.yaml:54 spec.serviceAccountName";
    let (pruned, zero) = ("Urn/one a.yaml:72 spec.colour", "Pod/zeros a.yaml:79 spec.hostUsers");
    let invalid = ["Service/broken a.yaml:97 spec.sessionAffinity", "Service/broken a.yaml:99 spec.ports[0].port"];
    let of = |kind: &str, places: &[&str]| places.iter().map(|place| format!("{kind} {place}")).collect::<Vec<_>>();

    let lost = [rules, gated, misplaced, pruned, zero];
    let deprecated = of("deprecated", &["Ingress/old a.yaml:85 -"]);
    let expected = [of("rejected", &invalid), of("field-dropped", &lost), of("client-validation", &lost), deprecated];
    assert_eq!(findings(old), expected.concat());

    let (gone, lost) = (of("rejected", &["Ingress/old a.yaml:85 apiVersion"]), [misplaced, pruned]);
    let expected = [gone, of("rejected", &invalid), of("field-dropped", &lost), of("client-validation", &lost)];
    assert_eq!(findings(new), expected.concat());
    assert!(new["findings"][0]["message"].as_str().unwrap().ends_with("this server has it in networking.k8s.io/v1"));
    assert_eq!(
        (&old["verdict"], &old["kubernetes"], &old["node"]),
        (&"fails".into(), &"1.21".into(), &"simulated".into())
    );
    assert_eq!(report["summary"], "1.21 rejects Service/broken; 1.34 rejects Ingress/old, Service/broken");
}

#[test]
fn a_file_as_windows_saves_it_gives_the_findings_of_the_clean_one() {
    let clean = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: NAME}\ndata:\n  a: |\n    é\ncolour: red\n";
    let windows = |name: &str| format!("\u{feff}{}", clean.replace("NAME", name).replace('\n', "\r\n"));
    let project = folder(&[("my files/clean.yaml", &clean.replace("NAME", "clean"))]);
    project.file("my files/marked.yml", windows("marked") + "---\r\n# nothing\r\n---\r\n");
    project.file("my files/wide.yml", windows("wide").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let report = json(run(&project, "check 'my files' --k8s 1.22 --format json", 1));
    let files = [("clean", "yaml"), ("marked", "yml"), ("wide", "yml")];
    let of = |kind| files.map(|(name, ending)| format!("{kind} ConfigMap/{name} my files/{name}.{ending}:7 colour"));
    assert_eq!(findings(&report["versions"][0]), ["field-dropped", "client-validation"].map(of).concat());
}

#[test]
fn nothing_harmless_raises_an_alarm_on_install_or_on_upgrade() {
    let project = folder(&[("a.yaml", HARMLESS), ("b.yaml", &HARMLESS.replace("Hunter", "Other"))]);
    for (line, version) in
        [("a.yaml", "1.17"), ("b.yaml --from a.yaml", "1.22"), ("b.yaml --from a.yaml --mode server", "1.34")]
    {
        let ran = run(&project, &format!("check {line} --k8s {version}"), 0);
        // Its two webhooks have no Service, which is said once for both.
        assert_eq!(ran.stdout.matches("Service/hook does not exist").count(), 1, "{}", ran.stdout);
        assert!(ran.stdout.contains("works     10 objects, 2 warnings; phases: install, repeat\n"), "{}", ran.stdout);
        assert!(
            ran.stdout.ends_with(&format!("\nworks on {version}\n")) && !ran.stdout.contains("checked without"),
            "{}",
            ran.stdout
        );
    }
}

#[test]
fn an_upgrade_from_what_did_not_go_in_is_unknown() {
    let map = |name: &str, key: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{{key}: a}}\n")
    };
    let old = [map("kept", "bad key"), map("dropped", "bad key")].join("---\n");
    let project = folder(&[("old.yaml", &old), ("new.yaml", &map("kept", "key"))]);
    let ran = run(&project, "check new.yaml --from old.yaml --k8s 1.21", 3);
    assert!(ran.stdout.ends_with("\n1.21 cannot install the previous ConfigMap/kept\n"), "{}", ran.stdout);
}

#[test]
fn an_upgrade_is_refused_where_a_new_install_is_not() {
    let files = [
        ("old.yaml", include_str!("../../data/check/old.yaml")),
        ("new.yaml", include_str!("../../data/check/new.yaml")),
    ];
    let report = json(run(&folder(&files), "check new.yaml --from old.yaml --k8s 1.21,1.22 --format json", 1));
    let selector = "rejected Deployment/new new.yaml:6 spec.selector";
    let sticky = "rejected CustomResourceDefinition/trowels.demo.example.com new.yaml:24 spec.preserveUnknownFields";
    assert_eq!(findings(&report["versions"][0]), [selector, sticky]);
    // 1.22 cannot hold the old CRD.
    let unchecked = "upgrade-unchecked CustomResourceDefinition/trowels.demo.example.com old.yaml:20 apiVersion";
    assert_eq!(findings(&report["versions"][1]), [selector, unchecked]);
    let note = report["versions"][1]["notes"][0].as_str().unwrap();
    assert!(
        note.starts_with("checked without CustomResourceDefinition/trowels.demo.example.com from --from"),
        "{note}"
    );
}

#[test]
fn a_missing_crd_is_not_the_versions_fault_and_the_mode_decides_what_fits() {
    let gear = "apiVersion: demo.example.com/v1\nkind: Gear\nmetadata: {name: a}\n";
    let large = format!("{CONFIG_MAP}data: {{a: '{}'}}\n", "<".repeat(50_000));
    let project = folder(&[("a.yaml", &format!("{gear}---\n{large}")), ("crds/a.yaml", HARMLESS)]);

    let mut from_stdin = project.command(&["check", "-", "--k8s=1.22", "--allow=rejected", "--format=json"]);
    let report = json(finish(&project, from_stdin.stdin(fs::File::open(project.path("a.yaml")).unwrap()), 3));
    let version = &report["versions"][0];
    let expected = ["rejected ConfigMap/a <stdin>:7 metadata.annotations", "missing-crd Gear/a <stdin>:2 kind"];
    assert_eq!((findings(version), &version["verdict"]), (expected.map(String::from).into(), &"unknown".into()));
    assert!(version["findings"][0]["message"].as_str().unwrap().contains("--mode server"));
    assert!(version["findings"][1]["message"].as_str().unwrap().contains("--with PATH"));

    run(&project, "check a.yaml --with crds --mode create --k8s 1.22", 0);
}

const CHART: [(&str, &str); 3] = [
    ("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"),
    ("chart/values.yaml", "affinity: None\n"),
    (
        "chart/templates/all.yaml",
        "{{- if .Capabilities.APIVersions.Has \"policy/v1\" }}
apiVersion: policy/v1
{{- else }}
apiVersion: policy/v1beta1
{{- end }}
kind: PodDisruptionBudget
metadata: {name: a}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: a}}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}-{{ .Capabilities.KubeVersion.Minor }}}
spec:
  sessionAffinity: {{ .Values.affinity }}
  ports: [{port: 80}]
",
    ),
];

#[test]
fn a_chart_gets_each_servers_capabilities_and_a_kustomization_its_source_lines() {
    let project = folder(&CHART);
    project.file("overlay/kustomization.yaml", "namePrefix: my-\nresources: [../base]\n");
    project.file("base/kustomization.yaml", "resources: [a.yaml]\n");
    project.file("base/a.yaml", format!("{CONFIG_MAP}data:\n  not valid: a\n"));
    let report = json(run(&project, "check chart overlay --set affinity=Sticky --k8s 1.18,1.25 --format json", 1));
    for (at, minor) in [18, 25].into_iter().enumerate() {
        let of_chart = format!("rejected Service/release-{minor} chart/templates/all.yaml:14 spec.sessionAffinity");
        assert_eq!(
            findings(&report["versions"][at]),
            ["rejected ConfigMap/my-a base/a.yaml:5 data.not valid", &of_chart]
        );
    }
}

#[test]
fn bad_input_exits_2_and_an_unavailable_version_is_unknown() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.name }}\n";
    let project = folder(&[("a.yaml", CONFIG_MAP), ("template.yaml", template), ("empty/notes.txt", "")]);
    for (line, expected) in [
        ("template.yaml --k8s 1.22", "has not been rendered"),
        ("absent.yaml --k8s 1.22", "cannot read absent.yaml"),
        ("empty --k8s 1.22", "empty holds no Kubernetes object"),
        ("- --k8s 1.22", "standard input holds no Kubernetes object"),
        ("a.yaml", "pass --k8s"),
        ("a.yaml --k8s 1.22 --set a=b", "the input has none"),
        ("a.yaml --k8s 1.22 --backend existing", "needs clusters of its own"),
    ] {
        let ran = run(&project, &format!("check {line}"), 2);
        assert!(ran.stderr.contains(expected) && !ran.stderr.contains("booting"), "{line}: {}", ran.stderr);
    }
    let mut offline = project.command(&["check", "a.yaml", "--k8s=1.22"]);
    let ran = finish(&project, offline.env("KUBEMATRIX_SOURCES", "none").env("KUBEMATRIX_CACHE", "cache"), 3);
    assert!(
        ran.stdout.starts_with("1.22     unknown") && ran.stdout.ends_with("1.22 is unavailable\n"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_download_goes_through_the_proxy() {
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let project = folder(&[("a.yaml", CONFIG_MAP)]);
    let mut command = project.command(&["check", "a.yaml", "--k8s=1.22"]);
    command.envs([
        ("KUBEMATRIX_SOURCES", "upstream"),
        ("KUBEMATRIX_CACHE", "cache"),
        ("NO_PROXY", ""),
        ("no_proxy", ""),
    ]);
    command.env("KUBEMATRIX_UPSTREAM_URL", format!("{address}/mirror")).env("HTTP_PROXY", &address);
    let (sender, asked) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(BufReader::new(proxy.accept().unwrap().0).lines().next().unwrap().unwrap()));
    finish(&project, &mut command, 3);
    // Only a proxy is sent the whole address.
    let request = asked.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    assert_eq!(request, format!("GET {address}/mirror/stable-1.22.txt HTTP/1.1"));
}
