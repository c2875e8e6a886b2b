use std::path::Path;

use kubematrix::cluster::audit::Cursor;
use kubematrix_core::backend::Backend;
use serde_json::json;

use super::*;
use crate::conformance::boot;

const SCAN: &str = "scan --kubeconfig kubeconfig --target 1.22";

fn ingress(name: &str, migrated: bool) -> String {
    let (version, spec) = match migrated {
        false => ("v1beta1", "backend: {serviceName: a, servicePort: 80}"),
        true => ("v1", "defaultBackend: {service: {name: a, port: {number: 80}}}"),
    };
    format!("apiVersion: networking.k8s.io/{version}\nkind: Ingress\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

/// Each finding as its object and the types of its evidence.
fn evidence(report: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let types = finding["evidence"].as_array().unwrap().iter().map(|each| each["type"].as_str().unwrap());
        format!("{} {}", finding["object"].as_str().unwrap(), types.collect::<Vec<_>>().join(","))
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn old_writes_are_found_without_a_write_and_not_once_they_are_migrated() {
    let (lease, context) = boot(Backend::Process, None).await;
    let (access, helm) = (lease.access(), kubematrix::tools::helm::program(&context.store).await.unwrap());
    let project = folder(&[("kubeconfig", &access.kubeconfig.to_string()), CHART[0]]);
    let client = |program: &Path, line: &str| {
        let mut command = Command::new(program);
        command.args(line.split(' ')).current_dir(project.path("")).env("HOME", project.path(""));
        finish(&project, command.env("KUBECONFIG", "kubeconfig"), 0);
    };
    let install = |migrated: bool, verb: &str| {
        for (file, name) in
            [("applied.yaml", "applied"), ("created.yaml", "created"), ("chart/templates/a.yaml", "helmed")]
        {
            project.file(file, ingress(name, migrated));
        }
        client(&access.kubectl, "apply -f applied.yaml");
        client(&access.kubectl, &format!("{verb} -f created.yaml"));
        client(&helm, "upgrade --install shop chart");
    };
    install(false, "create");
    client(&access.kubectl, "label ingress --all touched=through-v1");
    // More than one page.
    for number in 0..120 {
        let body = json!({"metadata": {"name": format!("filler-{number}")}});
        access.api.create("/api/v1/namespaces/default/configmaps", &body).await.unwrap();
    }

    let log = lease.cluster.audit_log().unwrap();
    let mut cursor = Cursor::at_end(Some(&log));
    let report = json(run(&project, &format!("{SCAN} --format json"), 1));
    let expected = [
        "Ingress/applied last-applied,managed-fields",
        "Ingress/created managed-fields",
        "Ingress/helmed helm-release",
    ];
    assert_eq!(evidence(&report), expected);
    assert_eq!(report["findings"][0]["offered"], json!(["networking.k8s.io/v1"]));
    assert_eq!(report["unseen"], json!([]));
    let mut requests = Vec::new();
    cursor.read(&log, |request| requests.extend((request.user_agent == "kubematrix").then_some(request))).unwrap();
    requests.retain(|request| request.verb != "get" || !request.object_ref.resource.is_empty());
    assert!(requests.iter().all(|request| request.verb == "list"), "{requests:?}");
    assert_eq!(
        requests.iter().filter(|request| request.object_ref.resource == "configmaps").count(),
        3,
        "one for Helm's records, and two pages"
    );
    assert!(run(&project, SCAN, 1).stdout.contains("will survive the upgrade. The manifests and clients"));

    client(&access.kubectl, "create role reader --verb=list --resource=ingresses.networking.k8s.io");
    client(&access.kubectl, "create rolebinding reader --role=reader --user=reader");
    let mut limited = Value::clone(&access.kubeconfig);
    limited["users"][0]["user"]["as"] = "reader".into();
    project.file("limited", limited.to_string());
    let limited = "scan --kubeconfig limited --target 1.22";
    let said = run(&project, limited, 1).stdout;
    assert!(said.contains("Ingress/helmed in default: managedFields of helm"), "{said}");
    assert!(
        said.contains("Could not see (forbidden): Helm releases, ") && said.contains("k8s.io outside default"),
        "{said}"
    );

    install(true, "apply");
    assert!(run(&project, SCAN, 0).stdout.contains("none was written with an API that 1.22 lacks"));
    client(&access.kubectl, "delete ingress helmed");
    assert!(run(&project, limited, 3).stdout.ends_with("the scan is incomplete\n"));
    run(&project, &format!("{limited} --allow incomplete"), 0);

    // The server still counts the old writes, and now a client that only reads.
    run(&project, &format!("{SCAN} --strict"), 1);
    for api in ["networking.k8s.io", "extensions"] {
        client(&access.kubectl, &format!("get ingresses.v1beta1.{api}"));
    }
    let report = json(run(&project, &format!("{SCAN} --format json"), 1));
    let readers = report["requested"].as_array().unwrap().iter().filter(|each| each["hasReaders"] == true);
    let apis: Vec<&Value> = readers.map(|each| &each["apiVersion"]).collect();
    assert_eq!(apis, ["extensions/v1beta1", "networking.k8s.io/v1beta1"]);
    assert!(run(&project, &format!("{SCAN} --allow requests"), 0).stdout.contains("clients that only read"));
    lease.cluster.teardown().await.unwrap();
    assert!(run(&project, SCAN, 3).stderr.contains("does not answer"));
    run(&project, "scan --kubeconfig absent --target 1.22", 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_revision_that_helm_will_upgrade_from_is_read_in_secrets_and_config_maps() {
    let (lease, context) = boot(Backend::Process, None).await;
    let (access, helm) = (lease.access(), kubematrix::tools::helm::program(&context.store).await.unwrap());
    let project = folder(&[("kubeconfig", &access.kubeconfig.to_string()), CHART[0]]);
    let client = |program: &Path, driver: &str, line: &str, code: i32| {
        let mut command = Command::new(program);
        command.args(line.split(' ')).current_dir(project.path("")).env("HOME", project.path(""));
        finish(&project, command.env("KUBECONFIG", "kubeconfig").env("HELM_DRIVER", driver), code);
    };
    let upgrade = |driver: &str, migrated: bool, port: u32| {
        let service = format!(
            "apiVersion: v1\nkind: Service\nmetadata: {{name: {driver}}}\nspec: {{ports: [{{port: {port}}}]}}\n"
        );
        project.file("chart/templates/a.yaml", format!("{}---\n{service}", ingress(driver, migrated)));
        client(&helm, driver, &format!("upgrade --install {driver} chart"), i32::from(port > 65535));
    };
    // What the control plane asks for itself, also to empty a namespace, is left out.
    client(&access.kubectl, "", "create namespace brief", 0);
    client(&access.kubectl, "", "delete namespace brief", 0);
    assert!(access.api.get_text("/metrics").await.unwrap().contains("deprecated_apis{group=\"extensions\""));
    assert_eq!(json(run(&project, &format!("{SCAN} --strict --format json"), 0))["requested"], json!([]));

    upgrade("secret", false, 80);
    upgrade("secret", true, 99999);
    upgrade("configmap", false, 80);
    let mut anew = access.api.get("/apis/networking.k8s.io/v1/namespaces/default/ingresses/configmap").await.unwrap();
    anew["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    project.file("anew.json", anew.to_string());
    client(&access.kubectl, "", "replace --force -f anew.json", 0);

    let report = json(run(&project, &format!("{SCAN} --format json"), 1));
    assert_eq!(evidence(&report), ["Ingress/configmap helm-release", "Ingress/secret helm-release"]);
    assert_eq!(report["findings"][1]["evidence"][0]["revision"], 1);
    upgrade("secret", true, 80);
    upgrade("configmap", true, 80);
    run(&project, SCAN, 0);
    lease.cluster.teardown().await.unwrap();
}
