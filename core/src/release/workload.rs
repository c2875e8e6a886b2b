//! The Pod that a workload's controller would make, and what admission looks up for it.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Field, Finding, FindingType, Manifest};
use crate::object::{self, list};

/// The kinds, namespaces and names of the input's objects.
#[derive(Default)]
pub struct Held(HashSet<(String, String, String)>);

impl Held {
    pub fn add(&mut self, body: &Value, default_namespace: &str) {
        let namespace = namespace_of(body, default_namespace);
        self.0.insert(Self::key(object::kind(body), namespace, object::name(body)));
    }

    pub fn has(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.0.contains(&Self::key(kind, namespace, name))
    }

    fn key(kind: &str, namespace: &str, name: &str) -> (String, String, String) {
        let namespace = if kind.ends_with("Class") { "" } else { namespace };
        (kind.into(), namespace.into(), name.into())
    }
}

/// The namespace that an object names, or else the default.
pub fn namespace_of<'a>(body: &'a Value, default_namespace: &'a str) -> &'a str {
    match object::namespace(body) {
        "" => default_namespace,
        own => own,
    }
}

/// Something that admission looks up for a Pod, and did not find.
pub struct Want {
    pub kind: &'static str,
    pub name: String,
    /// The field of the Pod's spec that names it.
    pub key: &'static str,
}

impl Want {
    pub fn in_refusal(message: &str) -> Option<Self> {
        static WANTS: LazyLock<[(&str, &str, Regex); 3]> = LazyLock::new(|| {
            let pattern = |text| Regex::new(text).expect("it is a valid pattern");
            [
                ("ServiceAccount", "serviceAccountName", pattern(r#"serviceaccount "([^"]+)" not found"#)),
                ("PriorityClass", "priorityClassName", pattern(r"no PriorityClass with name (\S+) was found")),
                ("RuntimeClass", "runtimeClassName", pattern(r#"RuntimeClass "([^"]+)" not found"#)),
            ]
        });
        for (kind, key, pattern) in WANTS.iter() {
            if let Some(found) = pattern.captures(message) {
                return Some(Self { kind, key, name: found[1].into() });
            }
        }
        None
    }
}

/// Where the Pod's `metadata` and `spec` stand in an object, if it is or makes Pods.
pub fn template_path(body: &Value) -> Option<&'static str> {
    match object::kind(body) {
        _ if !object::is_built_in(object::api_version(body)) => None,
        "Pod" => Some(""),
        "CronJob" => Some("spec.jobTemplate.spec.template"),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" | "Job" => {
            Some("spec.template")
        }
        _ => None,
    }
}

/// Whether it has Pods that are meant to be up, or to end well, as soon as it is installed.
pub fn runs_at_once(body: &Value) -> bool {
    let is_held = body["spec"]["paused"] == true || body["spec"]["suspend"] == true;
    template_path(body).is_some() && object::kind(body) != "CronJob" && !is_held
}

/// The Pod's `metadata` and `spec` as they stand in an object.
pub fn template_of(workload: &Value) -> Option<&Value> {
    workload.pointer(&Field::parse(template_path(workload)?).pointer())
}

/// The Pod that an object's controller would make.
pub fn pod_of(workload: &Value) -> Option<Value> {
    let template = template_of(workload)?;
    let name = object::name(workload);
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": template["spec"].as_object()?,
        "metadata": {
            "generateName": format!("{name}-"), "namespace": object::namespace(workload),
            "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"],
        },
    });
    if object::kind(workload) == "StatefulSet" {
        give_identity(&mut pod, workload);
    }
    Some(pod)
}

fn give_identity(pod: &mut Value, set: &Value) {
    let name = format!("{}-0", object::name(set));
    // The hash has up to ten characters, which a long name leaves no room for.
    pod["metadata"]["labels"]["controller-revision-hash"] = format!("{}-0123456789", object::name(set)).into();
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name.clone().into();
    pod["spec"]["hostname"] = name.clone().into();
    pod["spec"]["subdomain"] = set["spec"]["serviceName"].clone();
    let mut volumes = list(&pod["spec"]["volumes"]).to_vec();
    for claim in list(&set["spec"]["volumeClaimTemplates"]).iter().map(object::name) {
        let volume = json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}});
        match volumes.iter_mut().find(|own| own["name"] == claim) {
            Some(own) => *own = volume,
            None => volumes.push(volume),
        }
    }
    pod["spec"]["volumes"] = volumes.into();
}

/// A finding at a field of the Pod, which stands below the workload's template.
pub fn pod_finding(manifest: &Manifest, kind: FindingType, in_pod: &str, message: &str) -> Finding {
    let template = template_path(&manifest.body).unwrap_or_default();
    manifest.finding(kind, Some(Field::parse(&format!("{template}.{in_pod}"))), message)
}
