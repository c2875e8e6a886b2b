//! Releases that install, and go wrong later in their life. Each has a twin, `NAME-fixed`, that does not.

use super::*;

/// Checks the releases and their twins, and returns the entries by the release's name and the version.
fn check(names: &[&str], flags: &str) -> impl Fn(&str, &str) -> Value + use<> {
    let twin = |name: &str| name.strip_suffix(".yaml").map_or(format!("{name}-fixed"), |it| format!("{it}-fixed.yaml"));
    let all: Vec<String> = names.iter().flat_map(|name| [name.to_string(), twin(name)]).collect();
    let project = repository("life", &all.iter().map(String::as_str).collect::<Vec<_>>());
    let paths: Vec<String> = all.iter().map(|name| format!("releases/{name}")).collect();
    let ran = run(&project, &format!("check --each {} --jobs 1 --format json {flags}", paths.join(" ")), 1);
    assert!(!ran.stderr.contains("Namespace/default changed"), "{}", ran.stderr);
    let report = json(ran);
    let entries = report["versions"].as_array().unwrap().clone();
    for twin in entries.iter().filter(|entry| entry["release"].as_str().unwrap().contains("-fixed")) {
        // Helm replaces that twin's hook at the next install, and leaves it until then.
        let mut found = by_phase(twin);
        found.retain(|finding| finding != "uninstall: warning Chart/reinstall-leftover-fixed");
        assert!(twin["verdict"] == "works" && found.is_empty(), "{twin:#}");
    }
    move |name, version| {
        let is_it = |entry: &&Value| entry["release"] == format!("releases/{name}") && entry["kubernetes"] == version;
        entries.iter().find(is_it).unwrap().clone()
    }
}

/// Each finding but the server's own warnings, as `phase: type object`.
fn by_phase(entry: &Value) -> Vec<String> {
    let is_the_servers = |finding: &Value| {
        let is_of_a_pod = finding["field"].as_str().is_some_and(|field| field.starts_with("spec.template"));
        finding["type"] == "deprecated" || (finding["type"] == "warning" && is_of_a_pod)
    };
    let findings = entry["findings"].as_array().unwrap().iter().filter(|finding| !is_the_servers(finding));
    let words = |finding: &Value| ["phase", "type", "object"].map(|key| finding[key].as_str().unwrap().to_owned());
    findings.map(words).map(|[phase, kind, object]| format!("{phase}: {kind} {object}")).collect()
}

#[test]
fn what_goes_wrong_after_the_install_is_found_in_its_phase() {
    let cases: [(&str, &str, &[&str]); 14] = [
        ("apiservice-port.yaml", "degraded", &["install: dangling APIService/v1.gauges.example.com"]),
        ("hpa-target-name.yaml", "degraded", &["install: dangling HorizontalPodAutoscaler/bellows"]),
        ("master-selector.yaml", "degraded", &["install: unschedulable Deployment/steward"]),
        ("service-selector.yaml", "works", &["install: warning Service/orchard"]),
        ("rbac-old-group.yaml", "works", &["install: warning Role/warden"]),
        ("reuse-values-nil", "works", &["install: warning Chart/reuse-values-nil"]),
        ("random-on-upgrade", "degraded", &["repeat: regenerated Secret/locker"]),
        ("bump-label-in-claim", "degraded", &["repeat: stuck Chart/bump-label-in-claim"]),
        ("app-version-in-claim", "degraded", &["repeat: stuck Chart/app-version-in-claim"]),
        ("rollback-claim", "degraded", &["rollback: stuck Chart/rollback-claim"]),
        ("pdb-blocks-drain.yaml", "degraded", &["drain: blocks-drain PodDisruptionBudget/anchor"]),
        (
            "reinstall-leftover",
            "degraded",
            &["uninstall: stuck Chart/reinstall-leftover", "uninstall: warning Chart/reinstall-leftover"],
        ),
        (
            "uninstall-leaves-webhook",
            "fails",
            &[
                "uninstall: breaks-cluster ValidatingWebhookConfiguration/turnstile",
                "uninstall: warning Chart/uninstall-leaves-webhook",
            ],
        ),
        ("ssa-conflict", "degraded", &["uninstall: helm-4 Chart/ssa-conflict"]),
    ];
    let entry = check(&cases.map(|(name, ..)| name), "--from git:HEAD --k8s 1.34");
    let mut wrong = Vec::new();
    for (name, verdict, expected) in cases {
        let entry = entry(name, "1.34");
        if by_phase(&entry) != expected || entry["verdict"] != verdict {
            wrong.push(format!("{entry:#}"));
        }
    }
    assert!(
        wrong.is_empty(),
        "{}",
        wrong.join(
            "
"
        )
    );
    let phases = |name: &str| -> Vec<Value> {
        entry(name, "1.34")["phases"].as_array().unwrap().iter().map(|result| result["phase"].clone()).collect()
    };
    assert_eq!(phases("rollback-claim"), ["install", "repeat", "rollback", "uninstall"]);
    assert_eq!(phases("pdb-blocks-drain.yaml"), ["install", "repeat", "drain"]);
}

#[test]
fn a_record_that_the_next_minor_cannot_read_counts_against_the_older_one() {
    let entry = check(&["stored-release-ingress"], "--k8s 1.21,1.22 --phases cluster-upgrade");
    let stuck = "cluster-upgrade: stuck Chart/stored-release-ingress";
    assert_eq!(by_phase(&entry("stored-release-ingress", "1.21")), [stuck]);
    assert_eq!(entry("stored-release-ingress", "1.22")["verdict"], "works");
}

#[test]
fn the_verb_upgrades_the_cluster_too_and_its_repro_line_does_the_same() {
    let project = repository("life", &["stored-release-ingress"]);
    project.file("matrix.toml", "kubernetes = ['1.21', '1.22']\nbackends = ['process']");
    project.scenario("a", "steps: [{check: ../../releases/stored-release-ingress, phases: [cluster-upgrade]}]");
    run(&project, "run a --k8s 1.21", 1).has("a", "failed", "once the cluster has been upgraded to 1.22");
}

#[test]
fn a_crd_that_spoils_the_published_schemas_breaks_the_cluster() {
    let entry = check(&["crd-breaks-openapi.yaml"], "--k8s 1.18 --phases install");
    let broken = "install: breaks-cluster CustomResourceDefinition/kilns.pottery.example.com";
    assert_eq!(by_phase(&entry("crd-breaks-openapi.yaml", "1.18")), [broken, broken]);
}

#[test]
fn a_phase_that_had_nothing_to_try_is_not_shown_as_working() {
    let budget = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: a}\n\
                  spec: {minAvailable: 1, selector: {matchLabels: {made-by: an-operator}}}\n";
    let project = folder(&[("budget.yaml", budget), ("refused.yaml", &CONFIG_MAP.replace("name: a", "name: A"))]);
    let report = json(run(&project, "check --each budget.yaml refused.yaml --k8s 1.22 --jobs 1 --format json", 1));
    let [budget, refused] = [0, 1].map(|at| &report["versions"][at]);
    let phases = |entry: &Value| -> Vec<Value> {
        entry["phases"].as_array().unwrap().iter().map(|result| result["phase"].clone()).collect()
    };
    assert_eq!(phases(budget), ["install", "repeat"]);
    assert_eq!(budget["notes"][0], "PodDisruptionBudget/a was not tried, since it selects no replicated Pod");
    assert_eq!(phases(refused), ["install"]);
}
