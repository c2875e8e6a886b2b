//! A chart maintainer's options: values files, commits, `kubeVersion`, dependencies and reports.

use super::*;

const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n\
                       spec:\n  sessionAffinity: {{ .Values.affinity | default \"None\" }}\n  ports: [{port: 80}]\n";

fn chart(project: &Project, name: &str, more: &str, template: &str) {
    project.file(&format!("charts/{name}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"));
    project.file(&format!("charts/{name}/templates/a.yaml"), template);
}

#[test]
fn the_changed_charts_get_a_row_for_each_values_file_and_the_reports_of_matrix() {
    let project = folder(&[]);
    chart(&project, "same", "", CONFIG_MAP);
    project.file("charts/same/ci/plain-values.yaml", "");
    chart(&project, "common", "type: library\n", "");
    project.file("charts/common/templates/_name.tpl", "{{ define \"name\" }}before{{ end }}");
    let dependency = "dependencies: [{name: common, version: 1.0.0, repository: 'file://../common'}]\n";
    chart(&project, "user", dependency, &CONFIG_MAP.replace("{name: a}", "\n  name: {{ include \"name\" . }}"));
    commit(&project);
    let line = "check --each charts --changed-since HEAD --from git:HEAD --each-values 'ci/*-values.yaml' --k8s 1.22";
    let ran = run(&project, line, 0);
    assert_eq!((ran.stdout.trim(), ran.boots()), ("there is nothing to check", 0));

    project.file("charts/common/templates/_name.tpl", "{{ define \"name\" }}after{{ end }}");
    chart(&project, "web", "", SERVICE);
    project.file("charts/web/ci/bad-values.yaml", "affinity: Sticky\n").file("charts/web/ci/good-values.yaml", "");
    let ran = run(&project, &format!("{line} --out reports"), 1);
    let expected = "\nworks on 1.22 (charts/user, charts/web[ci/good-values.yaml])\n\
                    1.22 rejects Service/web (charts/web[ci/bad-values.yaml])\n";
    assert!(ran.stdout.ends_with(expected) && ran.stdout.contains("deletes ConfigMap/before"), "{}", ran.stdout);
    assert_eq!((ran.boots(), ran.cells().len()), (1, 3));
    ran.has("charts/user", "passed", "").has("charts/web", "failed", "rejected: Service/web spec.sessionAffinity");
    let repro = "kubematrix check charts/web --values=charts/web/ci/bad-values.yaml --k8s 1.22.4 --backend process \
                 --out reports/repro";
    assert_eq!(ran.cell("charts/web")["repro"], repro);
    assert!(read(&project, "reports/index.html").contains("bad-values.yaml"));
    run(&project, "report reports --out again --history history", 1);
    assert!(project.path("again/badge.svg").exists());
    assert_eq!(fs::read_dir(project.path("history")).unwrap().count(), 1);
}

#[test]
fn the_declared_kube_version_is_held_against_the_real_range() {
    let project = folder(&[]);
    let ingress = "apiVersion: networking.k8s.io/v1beta1\nkind: Ingress\nmetadata: {name: a}\n\
                   spec: {backend: {serviceName: a, servicePort: 80}}\n";
    chart(&project, "web", "kubeVersion: '~1.22.0-0'\n", ingress);
    let report = json(run(&project, "check charts/web --ignore-kube-version --k8s 1.21,1.22 --format json", 1));
    let expected = "works on 1.21; 1.22 rejects Ingress/a; kubeVersion is too wide: it allows 1.22; \
                    kubeVersion is too narrow: it leaves out 1.21";
    assert_eq!(report["summary"], expected);

    chart(&project, "web", "kubeVersion: '>1.20 <=1.21'\n", ingress);
    assert!(run(&project, "check charts/web --k8s declared", 0).stdout.ends_with("\nworks on 1.21\n"));
}

#[test]
fn what_is_wrong_without_a_cluster_exits_2_before_a_boot() {
    let project = folder(&[("a.yaml", CONFIG_MAP)]);
    chart(&project, "web", "", SERVICE);
    commit(&project);
    chart(&project, "orphan", "dependencies: [{name: gone, version: 1.0.0, repository: 'file://../gone'}]\n", "");
    chart(&project, "vague", "kubeVersion: recent\n", CONFIG_MAP);
    project.file("broken/Chart.yaml", "name: [");
    for (line, expected) in [
        ("charts/orphan --k8s 1.22", "cannot build the dependencies of charts/orphan"),
        ("broken --k8s 1.22", "cannot read the chart broken"),
        ("charts/web --k8s declared", "charts/web/Chart.yaml: `kubeVersion` is not set"),
        ("charts/vague --k8s declared", "is not a range of versions: recent"),
        ("charts/web --k8s 1.22 --each-values 'ci/*.yaml'", "no file matches `ci/*.yaml`"),
        ("charts/web --k8s 1.22 --from git:nowhere", "cannot find the commit `nowhere`"),
        ("charts/vague --k8s 1.22 --from git:HEAD", "charts/vague does not exist at git:HEAD"),
        ("charts/web --k8s 1.22 --each --from a.yaml", "write --from git:REF"),
        ("charts/web --k8s 1.22 --changed-since HEAD", "--each"),
        ("a.yaml --k8s 1.22 --mode helm", "the input has none"),
    ] {
        let ran = run(&project, &format!("check {line}"), 2);
        assert!(ran.stderr.contains(expected) && ran.boots() == 0, "{line}: {}", ran.stderr);
    }
}

#[test]
fn a_quota_holds_in_a_row_that_follows_one_with_a_crd() {
    let crd = "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: urns.a.example.com}, \
               spec: {group: a.example.com, scope: Cluster, names: {plural: urns, kind: Urn}, \
               versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";
    let under_quota = |pod: &str| {
        format!(
            "apiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: q}}\nspec: {{hard: {{limits.cpu: 1}}}}\n---\n\
             apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\n\
             spec: {{selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}}}\n"
        )
    };
    let limited = |cpu: &str| format!("containers: [{{name: c, image: x, resources: {{limits: {{cpu: {cpu}}}}}}}]");
    let project = folder(&[("a.yaml", crd), ("c.yaml", crd)]);
    project.file("b.yaml", under_quota("{containers: [{name: c, image: x}]}"));
    project.file("d.yaml", under_quota(&format!("{{{}}}", limited("1500m"))));
    let claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: dtaa}}]";
    project.file("e.yaml", under_quota(&format!("{{{}, {claim}}}", limited("1"))));
    let report = json(run(&project, "check --each a.yaml b.yaml c.yaml d.yaml e.yaml --k8s 1.22 --format json", 1));
    let rows = report["versions"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["verdict"])), ["works", "fails", "works", "fails", "works"]);
    assert!(rows[4]["findings"].to_string().contains("PersistentVolumeClaim/dtaa"), "{report:#}");
}
