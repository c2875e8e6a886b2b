//! No report holds a secret, a part of one or an encoding of one.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use walkdir::WalkDir;

use crate::support::{Project, Ran};

/// All that a run has printed and written.
fn output(project: &Project, ran: Ran) -> String {
    let files = WalkDir::new(project.path("reports")).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.map(|file| fs::read_to_string(file.path()).unwrap()).chain([ran.stdout, ran.stderr]).collect()
}

#[track_caller]
fn assert_lacks(output: &str, secrets: &[&str]) {
    for secret in secrets {
        let before = output.find(secret).map(|at| &output[output.floor_char_boundary(at.saturating_sub(200))..at]);
        assert!(before.is_none(), "{secret}: {before:?}");
    }
}

#[test]
fn secrets_and_tokens_appear_nowhere_in_the_output() {
    let scenario = "
steps:
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: applied}, stringData: {password: correct-horse, pin: 'z9'}}
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: given}, stringData: {password: '${given}'}}
  - run: kubectl create secret generic made --from-literal=key=\"battery-$((40 + 2))\"; echo battery-$((40 + 2))
  - run: kubectl get secrets --output yaml; cat \"$KUBECONFIG\"; cp \"$KUBECONFIG\" ../../kubeconfig
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: applied}, data: {password: staple-not-base64}}
finally:
  - {assert: {apiVersion: v1, kind: Secret, metadata: {name: applied}, data: {pin: eA==}}, timeout: 2s}
";
    let project = Project::new("1.21", "");
    project.scenario("s", &format!("kubernetes: 1.21{scenario}"));
    let ran = project.run(&["run", "s", "--k8s", "1.21,1.22", "--var", "given=trouba'dor"]);
    ran.exits(1).has("s", "failed", "illegal base64");
    assert!(
        ran.cells()[1]["repro"].as_str().unwrap().ends_with("--var given=\"${GIVEN_SECRET:?}\""),
        "{}",
        ran.cells()[1]
    );
    let kubeconfig = fs::read_to_string(project.path("kubeconfig")).unwrap();
    let token = kubeconfig.split("token: ").nth(1).unwrap().lines().next().unwrap().trim_matches('\'');
    let output = output(&project, ran);
    assert!(output.contains("name: applied") && output.contains("[redacted]"));
    assert_lacks(
        &output,
        &["correct-horse", "Y29ycmVjdC1ob3JzZQ", "battery-42", "YmF0dGVyeS00Mg", "staple-not-base64"],
    );
    assert_lacks(&output, &["trouba", "eyJhbGci", "ZXlKaGJHY2", token]);
}

#[test]
fn nor_do_those_that_helm_records_the_server_quotes_or_a_command_has_deleted() {
    let project = Project::new("1.22", "[defaults]\nisolation = \"namespace\"");
    project.file("chart/Chart.yaml", "{apiVersion: v2, name: vault, version: 1.0.0}");
    project.file(
        "chart/templates/a.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: {{ .Values.a }} }}",
    );
    project
        .scenario("record", "steps: [{helm: ../../chart, set: {a: marmot-one}}, {run: kubectl get secrets -o json}]");
    let long = "marmot-two-has-a-value-that-is-far-longer-than-any-excerpt-of-it-marmot-end";
    project.scenario(
        "excerpt",
        &format!("steps: [{{apply: {{apiVersion: v1, kind: Secret, metadata: {{name: a}}, data: {{a: {long}}}}}}}]"),
    );
    // kubectl ends what it reads from a file with a line break, which then stands in the excerpt.
    let mistyped =
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData:\n  a: {long}\n  port: 5432");
    project.scenario("number", "steps: [{apply: s.yaml}]").file("scenarios/number/s.yaml", mistyped);
    let brief = "kubectl create secret generic a --from-literal=a=mar$(echo mot-3) -o yaml; kubectl delete secret a";
    project.scenario("deleted", &format!("steps: [{{run: '{brief}'}}]"));
    let registry = "kubectl create secret docker-registry a --docker-username=me --docker-password=marmot-four";
    project.scenario("registry", &format!("steps: [{{run: 'set -x; {registry}'}}]"));
    let ran = project.run(&["matrix", "--jobs", "2"]);
    ran.has("record", "passed", "").has("excerpt", "failed", "illegal base64");
    ran.has("number", "failed", "cannot be handled as a Secret");
    ran.has("deleted", "passed", "").has("registry", "passed", "");
    // Helm's record is gzip in base64, which the Secret encodes once more.
    let record = BASE64_STANDARD.encode("H4sIAAAAA");
    assert_lacks(
        &output(&project, ran),
        &["marmot", &BASE64_STANDARD.encode("marmot"), "longer-than", "mot-3", &record],
    );
}

/// Steps by which a secret comes in. `@` is the secret, and `%` the name of a variable that `--var` sets to it.
const WAYS_IN: [&str; 12] = [
    "{apply: {apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {p: '${%}'}}}",
    "{apply: {apiVersion: v1, kind: Secret, metadata: {name: NAME}, data: {p: '@-is-long-and-is-not-base64-and-ends-in-@'}}}",
    "{apply: {apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {p: '0123456789-@', port: 5432}}}",
    "{apply: {apiVersion: v1, kind: Pod, metadata: {name: NAME}, spec: {containers: [{name: c, image: i, env: [{name: DB_PASSWORD, value: '@'}]}]}}}",
    "{apply: secret.yaml, template: true}",
    "{run: 'set -x; kubectl create secret generic NAME --from-literal=p=@'}",
    "{run: 'set -x; kubectl create secret generic NAME --from-literal=p=$VAR_%'}",
    "{run: 'set -x; kubectl create configmap NAME --from-literal=a=$API_TOKEN', env: {API_TOKEN: '@'}}",
    "{run: [sh, -c, 'echo $0 $1; kubectl create configmap NAME', --password, '@']}",
    "{run: 'printf %s%s%s mar mot-cap tured; kubectl create configmap NAME >&2', capture: token}",
    "{include: make-secret.yaml, vars: {content: '${%}'}}",
    "{helm: ../../chart, set: {content: '${%}', name: NAME}}",
];

#[test]
fn a_secret_by_any_way_in_survives_no_fault_at_any_stage() {
    let mut random = fastrand::Rng::with_seed(21);
    let project = Project::new("1.22", "prepare = ['echo $HOST_TOKEN']\n[defaults]\nisolation = 'namespace'");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {p: 'VALUE'}}";
    project.file("chart/Chart.yaml", "{apiVersion: v2, name: vault, version: 1.0.0}");
    let template =
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ .Values.name }}\nstringData:\n  p: {{ .Values.content }}";
    project.file("chart/templates/a.yaml", template);
    let fault = "{run: 'env | grep -e ^VAR_ -e _TOKEN; kubectl get secrets,pods,configmaps -o yaml; exit 1'}";
    let mut words = vec!["matrix".to_owned(), "--jobs=2".into()];
    let mut planted = vec!["marmot-captured".to_owned(), "marmot-of-the-host".into()];
    for (way, step) in WAYS_IN.iter().enumerate() {
        for stage in ["before", "in", "after"] {
            let value =
                format!("marmot{}", std::iter::repeat_with(|| random.alphanumeric()).take(9).collect::<String>());
            let (scenario, variable) = (format!("{stage}-{way}"), format!("{}{way}", stage.to_uppercase()));
            let fill = |text: &str| {
                let text =
                    text.replace("${%}", &format!("${{{variable}}}")).replace("VAR_%", &format!("VAR_{variable}"));
                // The server refuses the first name.
                text.replace("NAME", if stage == "in" { "Not_Valid" } else { "valid" }).replace('@', &value)
            };
            let steps = if stage == "before" { [fault.into(), fill(step)] } else { [fill(step), fault.into()] };
            project.scenario(&scenario, &format!("steps: [{}]", steps.join(", ")));
            project.file(&format!("scenarios/{scenario}/secret.yaml"), fill(&secret.replace("VALUE", "${%}")));
            let included = format!("- apply: {}", secret.replace("VALUE", "${content}"));
            project.file(&format!("scenarios/{scenario}/make-secret.yaml"), fill(&included));
            if steps.concat().contains(&format!("{{{variable}}}")) || [4, 6].contains(&way) {
                words.push(format!("--var={variable}={value}"));
            }
            planted.push(value);
        }
    }
    let mut command = project.command(&words.iter().map(String::as_str).collect::<Vec<_>>());
    let ran = project.ran(command.env("HOST_TOKEN", "marmot-of-the-host").output().unwrap());
    assert!(ran.exits(1).cells().iter().all(|cell| cell["status"] == "failed"), "{}", ran.stdout);
    let output = output(&project, ran);
    assert!(output.contains("VAR_BEFORE0=[redacted]") && output.contains("BEFORE0=\"${BEFORE_SECRET:?}\""), "{output}");
    assert!(!output.contains("kubematrix-run-"), "no report holds a temporary path");
    for value in &planted {
        assert_lacks(&output, &["marmot", &value[6..], &BASE64_STANDARD.encode(&value[..12])]);
    }
}

#[test]
fn a_chart_that_does_not_render_shows_no_value_that_was_set_for_a_secret() {
    let project = Project::new("1.22", "");
    project.file("web/Chart.yaml", "{apiVersion: v2, name: web, version: 0.1.0}");
    project.file("web/templates/a.yaml", "{{ fail (print .Values.password .Values.db.login) }}");
    project.file("web/templates/b.yaml", "kind: Secret\nstringData:\n  a: {{ .Values.db.login | quote }}");
    let ran = project.run(&["check", "web", "--set", "password=marmot-1", "--set=db.login=marmot-2", "--out=reports"]);
    let repro = ran.exits(1).cells()[0]["repro"].as_str().unwrap().to_owned();
    assert!(repro.contains(r#"password="${PASSWORD:?}""#) && repro.contains("${DB_LOGIN_SECRET:?}"), "{repro}");
    assert_lacks(&output(&project, ran), &["marmot"]);
}

#[test]
fn a_value_that_only_rendering_shows_to_be_secret_is_not_stored() {
    let project = Project::new("1.22", "");
    project.file("web/Chart.yaml", "{apiVersion: v2, name: web, version: 0.1.0}");
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  \
               - {name: a, image: a, env: {{ toJson .Values.extra }} }";
    project.file("web/templates/a.yaml", pod);
    let set = ["--set=extra[0].name=DB_PASSWORD", "--set=extra[0].value=marmot-1"];
    let ran = project.run(&[&["check", "web", "--phases=install", "--out=reports"], &set[..]].concat());
    assert!(ran.exits(0).cells()[0]["subject"].as_str().unwrap().contains("extra[0].value=@"));
    assert_lacks(&output(&project, ran), &["marmot"]);
}

#[test]
fn bad_input_is_refused_without_its_secret() {
    let project = Project::new("1.22", "");
    project.file("secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  p: @marmot-1");
    project.scenario("s", "steps:\n- {run: 'login --token=marmot-2', timeot: 1s}");
    for (words, place) in [
        (&["check", "secret.yaml"][..], "secret.yaml:6"),
        (&["lint"], "scenario.yaml:2"),
        (&["matrix", "--var", "a password=marmot-3"], "not a variable name"),
        (&["matrix", "--shard", "password=marmot-4"], "not a shard"),
    ] {
        let ran = project.run(words);
        assert!(ran.exits(2).stderr.contains(place), "{}", ran.stderr);
        assert_lacks(&ran.stderr, &["marmot"]);
    }
}
