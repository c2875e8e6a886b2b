//! What a Pod asks of the labels and taints that kubeadm and the kubelet have changed between versions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::catalog;
use crate::object::{list, text};
use crate::version::{OLDEST_MINOR, Version};

const REQUIRED: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// The labels and taints of a node, as far as they differ by version. Every label's value is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Markings {
    pub labels: BTreeSet<&'static str>,
    pub taints: BTreeSet<&'static str>,
}

/// A worker and a node of the control plane, as a version's kubeadm makes them.
pub fn nodes_of(version: Version) -> [Markings; 2] {
    let labels = catalog::node_labels(version).flat_map(|row| [row.os.as_str(), row.arch.as_str()]).collect();
    let worker = Markings { labels, taints: BTreeSet::new() };
    let mut control_plane = worker.clone();
    for role in catalog::control_plane_roles() {
        if role.labelled.contains(version) {
            control_plane.labels.insert(&role.key);
        }
        if role.tainted.contains(version) {
            control_plane.taints.insert(&role.key);
        }
    }
    [worker, control_plane]
}

/// The nodes of every version, each once.
pub fn nodes_of_any_version() -> BTreeSet<Markings> {
    (OLDEST_MINOR..=catalog::newest_minor()).flat_map(|minor| nodes_of(Version { minor, patch: 0 })).collect()
}

/// The terms of a node affinity that ask just what a Pod's spec asks of those labels. None if any worker of this version
/// would do.
pub fn terms_of(spec: &Value, version: Version) -> Option<Vec<Value>> {
    let changing: BTreeSet<&str> = nodes_of_any_version().into_iter().flat_map(|node| node.labels).collect();
    let selector: BTreeMap<String, Value> = serde_json::from_value(spec["nodeSelector"].clone()).unwrap_or_default();
    let selected = selector.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let selected: Vec<Value> = selected.collect();
    let any_node = [json!({})];
    let alternatives = spec.pointer(REQUIRED).map(list).filter(|terms| !terms.is_empty()).unwrap_or(&any_node);

    let [worker, _] = nodes_of(version);
    let mut terms = Vec::new();
    for term in alternatives {
        let mut expressions = Vec::new();
        for expression in selected.iter().chain(list(&term["matchExpressions"])) {
            if changing.contains(text(&expression["key"])) {
                expressions.extend(without_platform(expression));
            }
        }
        let needs_more = |it: &Value| is_demand(it) && !worker.labels.contains(text(&it["key"]));
        if !expressions.iter().any(needs_more) {
            return None;
        }
        terms.push(json!({"matchExpressions": expressions}));
    }
    Some(terms)
}

fn is_demand(expression: &Value) -> bool {
    matches!(text(&expression["operator"]), "In" | "Exists")
}

/// Which system or architecture a Pod wants is not judged, only whether nodes have the label that it asks by.
fn without_platform(expression: &Value) -> Option<Value> {
    let key = text(&expression["key"]);
    if catalog::control_plane_roles().iter().any(|role| role.key == key) {
        return Some(expression.clone());
    }
    is_demand(expression).then(|| json!({"key": key, "operator": "Exists"}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pod_that_no_plain_worker_fits_is_put_to_the_scheduler() {
        let asked = |selector: Value, minor| terms_of(&json!({"nodeSelector": selector}), Version { minor, patch: 0 });
        assert_eq!(asked(json!({"kubernetes.io/os": "windows", "zone": "a"}), 22), None);
        let by_label = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]});
        assert_eq!(asked(json!({"kubernetes.io/os": "linux", "zone": "a"}), 13), Some(vec![by_label]));
        assert!(asked(json!({"node-role.kubernetes.io/master": ""}), 22).is_some());
    }
}
