//! The Secrets and ConfigMaps that an upgrade has deleted, although the release still refers to them.

use std::collections::HashSet;

use serde_json::Value;

use super::workload::{self, pod_finding};
use super::{Field, Finding, FindingType, Manifest};
use crate::object::{self, list};
use crate::pod::{self, Reference};

/// `is_deleted` is asked about a kind, a namespace and a name.
pub fn findings(
    release: &[&Manifest],
    default_namespace: &str,
    is_deleted: impl Fn(&str, &str, &str) -> bool,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for manifest in release.iter().filter(|manifest| !manifest.is_hook()) {
        let namespace = workload::namespace_of(&manifest.body, default_namespace);
        for (field, name) in pull_secrets(&manifest.body) {
            if is_deleted("Secret", namespace, name) {
                let message = format!("the upgrade deletes Secret/{name}, without which no private image is pulled");
                findings.push(manifest.finding(FindingType::Warning, Some(field), &message));
            }
        }
        let Some(pod) = workload::pod_of(&manifest.body) else { continue };
        let mut named = HashSet::new();
        for Reference { kind, name, field, .. } in pod::references(&pod["spec"]) {
            // What may yet be made anew has its warning that it is absent.
            if is_deleted(kind, namespace, &name) && !may_make(release, &name) && named.insert((kind, name.clone())) {
                let message = format!("the upgrade deletes {kind}/{name}, without which its Pod cannot start");
                findings.push(pod_finding(manifest, FindingType::Deleted, &format!("spec.{field}"), &message));
            }
        }
    }
    findings
}

/// Those of a ServiceAccount, or of a workload's Pod.
fn pull_secrets(body: &Value) -> Vec<(Field, &str)> {
    let place = match workload::template_path(body) {
        Some(template) => Field::parse(&format!("{template}.spec.imagePullSecrets")),
        None => Field::parse("imagePullSecrets"),
    };
    let mut secrets = Vec::new();
    for (at, secret) in body.pointer(&place.pointer()).map(list).unwrap_or_default().iter().enumerate() {
        secrets.extend(secret["name"].as_str().map(|name| (Field::parse(&format!("{place}[{at}]")), name)));
    }
    secrets
}

/// Whether a Job with some rights, or the operator of a custom object, might make an object of this name.
fn may_make(release: &[&Manifest], name: &str) -> bool {
    let grants_rights = release.iter().any(|manifest| object::kind(&manifest.body).ends_with("RoleBinding"));
    let quoted = Value::from(name).to_string();
    release.iter().any(|manifest| {
        let body = &manifest.body;
        match object::kind(body) {
            "Job" => grants_rights,
            "Pod" => grants_rights && manifest.is_hook(),
            _ if object::is_built_in(object::api_version(body)) => false,
            // An operator takes the name from the object, or derives it from the object's own.
            _ => name.contains(object::name(body)) || body["spec"].to_string().contains(&quoted),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Source;
    use crate::release::input::{self, Input};

    const POD: &str = "{imagePullSecrets: [{name: login}], containers: [{envFrom: [{secretRef: {name: db-app}}]}]}";
    const BINDING: &str = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: a}";
    const JOB: &str = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: a}";

    #[test]
    fn only_what_could_make_it_anew_excuses_a_deleted_secret() {
        let custom =
            |name: &str, spec: &str| format!("apiVersion: a.io/v1\nkind: A\nmetadata: {{name: {name}}}\n{spec}");
        for (beside, is_excused) in [
            (JOB.to_owned(), false),
            (format!("{}\n---\n{BINDING}", JOB.replace("Job", "CronJob")), false),
            (custom("monitor", ""), false),
            (format!("{JOB}\n---\n{BINDING}"), true),
            (custom("db", ""), true),
            (custom("tls", "spec: {secretName: db-app}"), true),
        ] {
            let text = format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: web}}\nspec: {POD}\n---\n{beside}\n");
            let Some(Input::File { manifests, .. }) = input::file(&Source::new("a.yaml", text)).unwrap() else {
                panic!("it has objects")
            };
            let found = findings(&Vec::from_iter(&manifests), "default", |_, _, _| true);
            let kinds: Vec<FindingType> = found.iter().map(|finding| finding.kind).collect();
            let expected = [FindingType::Warning, FindingType::Deleted];
            assert_eq!(kinds, expected[..2 - usize::from(is_excused)], "{beside}");
            assert_eq!(found[0].field.as_deref(), Some("spec.imagePullSecrets[0]"));
        }
    }
}
