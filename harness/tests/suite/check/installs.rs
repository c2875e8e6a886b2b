//! Releases that a server stores, or that render, and that still do not install, upgrade or get their Pods.

use super::*;

/// Each release with its verdict, and its findings without their fields.
const EXPECTED: [(&str, &str, &[&str]); 28] = [
    ("account-elsewhere.yaml", "unknown", &["missing-dependency DaemonSet/agent :9", "warning DaemonSet/agent :14"]),
    ("chart-namespace", "fails", &["rejected ConfigMap/a /templates/a.yaml:1"]),
    ("claim-dropped", "degraded", &["deleted PersistentVolumeClaim/data HEAD:/templates/all.yaml:1"]),
    ("cluster-ip-changed.yaml", "fails", &["rejected Service/a :4"]),
    ("conversion", "works", &["warning CustomResourceDefinition/tills.shop.example.com /crds/till.yaml:1"]),
    (
        "crd-added",
        "fails",
        &[
            "rejected Coupon/first /templates/coupon.yaml:1",
            "warning CustomResourceDefinition/coupons.shop.example.com /crds/coupon.yaml:1",
        ],
    ),
    (
        "crd-moved",
        "degraded",
        &[
            "deleted CustomResourceDefinition/baskets.shop.example.com HEAD:/templates/crd.yaml:1",
            "warning CustomResourceDefinition/baskets.shop.example.com /crds/crd.yaml:1",
        ],
    ),
    (
        "crd-stale",
        "degraded",
        &[
            "field-dropped Basket/first /templates/basket.yaml:7",
            "warning CustomResourceDefinition/baskets.shop.example.com /crds/basket.yaml:1",
        ],
    ),
    ("critical-priority.yaml", "works", &[]),
    ("duplicate-keys.yaml", "works", &["warning ConfigMap/shop :8"]),
    (
        "hook-claim",
        "fails",
        &["rejected Chart/hook-claim /Chart.yaml:1", "deleted PersistentVolumeClaim/data HEAD:/templates/all.yaml:1"],
    ),
    (
        "hook-key-missing",
        "fails",
        &["rejected Chart/hook-key-missing /Chart.yaml:1", "missing-key Job/migrate /templates/all.yaml:21"],
    ),
    (
        "hook-service-account",
        "fails",
        &[
            "rejected Chart/hook-service-account /Chart.yaml:1",
            "pod-refused Job/shop-migrate /templates/migrate.yaml:11",
        ],
    ),
    ("hook-too-early", "fails", &["rejected Job/migrate /templates/all.yaml:19"]),
    ("hooks-and-webhooks", "works", &[]),
    ("load-balancer", "works", &[]),
    ("local-dependency", "works", &["warning Chart/local-dependency /Chart.yaml:1"]),
    (
        "pods.yaml",
        "fails",
        &[
            "pod-refused CronJob/yearly :12",
            "pod-refused StatefulSet/a-name-so-long-that-the-label-of-its-revision-is-too-long :23",
            "pod-refused StatefulSet/sizeless :59",
            "missing-dependency StatefulSet/a-name-so-long-that-the-label-of-its-revision-is-too-long :24",
        ],
    ),
    ("needed-map-dropped", "degraded", &["deleted Deployment/web /templates/all.yaml:13"]),
    ("provider-suffix", "works", &["warning PodDisruptionBudget/shop /templates/budget.yaml:1"]),
    ("same-port-udp", "degraded", &["field-dropped Service/edge /templates/service.yaml:7"]),
    ("secret-key-missing.yaml", "fails", &["missing-key Deployment/web :24"]),
    ("selector-changed", "fails", &["rejected Deployment/web /templates/all.yaml:5"]),
    (
        "several-faults",
        "fails",
        &[
            "rejected ConfigMap/leaky /templates/all.yaml:10",
            "rejected Service/web /templates/all.yaml:16",
            "rejected Ingress/web /templates/all.yaml:19",
        ],
    ),
    ("statefulset-mount.yaml", "fails", &["pod-refused StatefulSet/ledger :17"]),
    ("sub", "works", &["warning Chart/sub /Chart.yaml:1"]),
    ("upgrade-lookup", "fails", &["rejected Chart/upgrade-lookup /templates/secret.yaml:9"]),
    ("upgrade-reuse", "works", &[]),
];

#[test]
fn each_release_gets_the_answer_of_plain_helm_and_kubectl_on_one_cluster() {
    let names = EXPECTED.map(|(name, ..)| name);
    let project = repository("installs", &names);
    let paths = names.map(|name| format!("releases/{name}")).join(" ");
    let ran = run(
        &project,
        &format!(
            "check --each {paths} --from git:HEAD --k8s 1.25 --phases install --jobs 1 --format json --out reports"
        ),
        1,
    );
    assert_eq!(ran.boots(), 1);
    for output in [&ran.stdout, &ran.stderr, &read(&project, "reports/results.json")] {
        assert!(!output.contains("CANARY"), "{output}");
    }
    let report = json(ran);
    let rows = report["versions"].as_array().unwrap();
    assert_eq!(rows.len(), EXPECTED.len());
    let mut wrong = Vec::new();
    for (row, (name, verdict, expected)) in rows.iter().zip(EXPECTED) {
        let short = |line: &String| line.rsplit_once(' ').unwrap().0.replace(&format!("releases/{name}"), "");
        if findings(row).iter().map(short).collect::<Vec<_>>() != expected || row["verdict"] != verdict {
            wrong.push(format!("{row:#}"));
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
    let row = |name: &str| &rows[names.iter().position(|known| *known == name).unwrap()];
    assert_eq!(row("claim-dropped")["notes"][0], "the upgrade deletes ConfigMap/before, PersistentVolumeClaim/data");
    let caveats = row("hooks-and-webhooks")["caveats"].to_string();
    assert!(caveats.contains("hooks were simulated") && caveats.contains("webhooks were switched off"), "{caveats}");
    assert!(!project.path("releases/local-dependency/charts").exists());
    project.assert_nothing_is_left();
}

#[test]
fn a_pod_that_one_version_refuses_and_the_next_admits_is_found_with_the_servers_reason() {
    let project = repository("installs", &["critical-priority.yaml"]);
    let report = json(run(&project, "check releases --k8s 1.16,1.17 --format json", 1));
    assert_eq!(report["summary"], "works on 1.17; 1.16 refuses the Pods of Deployment/guard");
    let old = &report["versions"][0];
    assert_eq!(findings(old), ["pod-refused Deployment/guard releases/critical-priority.yaml:14 spec.template"]);
    assert!(old["findings"][0]["message"].as_str().unwrap().contains("system-cluster-critical"), "{old:#}");
}

#[test]
fn with_a_mode_a_chart_is_rendered_and_its_objects_are_applied() {
    let project = repository("installs", &["chart-namespace", "crd-added", "crd-moved", "hook-service-account"]);
    let ran = run(&project, "check --each releases --from git:HEAD --mode client --k8s 1.25", 0);
    assert!(
        ran.stdout.ends_with(
            "\nworks on 1.25 (releases/chart-namespace, releases/crd-added, releases/crd-moved and 1 more)\n"
        ),
        "{}",
        ran.stdout
    );
}

#[test]
fn what_a_pod_lacks_can_be_given_with_another_chart() {
    let project = repository("installs", &["account-elsewhere.yaml"]);
    project.file(CHART[0].0, CHART[0].1);
    project.file("chart/templates/a.yaml", "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: agent}\n");
    project.file("other/Chart.yaml", CHART[0].1).file("other/templates/a.yaml", CONFIG_MAP);
    let report = json(run(&project, "check releases other --with chart --k8s 1.22 --format json", 0));
    assert_eq!(report["versions"][0]["objects"], 2);
}

#[test]
fn a_dry_run_that_is_refused_for_another_reason_gives_no_verdict() {
    let policy = include_str!("../../data/check/no-dry-runs.yaml");
    let pod = "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: a}\n\
               template: {spec: {hostNetwork: false, containers: [{name: a, image: a}]}}\n";
    let project = folder(&[("policy.yaml", policy), ("a.yaml", pod)]);
    let ran = run(&project, "check a.yaml --with policy.yaml --k8s 1.34", 3);
    assert!(ran.stdout.contains("cannot tell whether PodTemplate/a keeps template.spec.hostNetwork"), "{}", ran.stdout);
}
