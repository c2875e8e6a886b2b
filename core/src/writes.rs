//! Comparing what a client sent with what the server stored, to say why it keeps writing. Only fields are named, never
//! their values.

use serde_json::Value;

use crate::object::{LAST_APPLIED, list, text};

/// What differs between any two writes, or only says which object is meant.
const BOOKKEEPING: [&str; 11] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.selfLink",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.managedFields",
    "metadata.annotations.deployment.kubernetes.io/revision",
];
/// Clients from before Leases elect a leader through this annotation of a ConfigMap or of Endpoints.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";

pub fn is_a_lock(object: &Value) -> bool {
    !object["metadata"]["annotations"][LEADER].is_null()
}

fn is_bookkeeping(field: &str) -> bool {
    BOOKKEEPING.contains(&field) || field.ends_with(LAST_APPLIED)
}

fn joined(field: &str, key: &str) -> String {
    if field.is_empty() { key.into() } else { format!("{field}.{key}") }
}

/// The fields in which two objects differ.
pub fn differences(one: &Value, other: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(one, other, "", &mut found);
    found
}

fn compare(one: &Value, other: &Value, field: &str, found: &mut Vec<String>) {
    match (one, other) {
        _ if one == other || is_bookkeeping(field) => {}
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let keys = [one, other].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            for key in keys.collect::<indexmap::IndexSet<_>>() {
                compare(&one[key], &other[key], &joined(field, key), found);
            }
        }
        (Value::Array(ones), Value::Array(others)) if ones.len() == others.len() => {
            for (index, (one, other)) in ones.iter().zip(others).enumerate() {
                compare(one, other, &format!("{field}[{index}]"), found);
            }
        }
        _ => found.push(field.into()),
    }
}

/// A field that holds no others.
pub struct Leaf {
    pub field: String,
    /// The JSON pointer of what holds it, and its key there.
    pub parent: String,
    pub key: String,
}

impl Leaf {
    pub fn of<'a>(&self, object: &'a Value) -> &'a Value {
        object.pointer(&self.parent).map_or(&Value::Null, |parent| &parent[&self.key])
    }

    pub fn remove_from(&self, object: &mut Value) {
        if let Some(Value::Object(parent)) = object.pointer_mut(&self.parent) {
            parent.shift_remove(&self.key);
        }
    }
}

/// A list of plain values is one leaf.
pub fn leaves(object: &Value) -> Vec<Leaf> {
    let mut found = Vec::new();
    gather(object, "", "", &mut found);
    found
}

fn gather(value: &Value, field: &str, pointer: &str, found: &mut Vec<Leaf>) {
    for (index, item) in list(value).iter().enumerate() {
        gather(item, &format!("{field}[{index}]"), &format!("{pointer}/{index}"), found);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        let field = joined(field, key);
        // Keys that begin with `$` steer a strategic merge.
        if is_bookkeeping(&field) || key.starts_with('$') {
            continue;
        }
        if inner.is_object() || list(inner).iter().any(Value::is_object) {
            gather(inner, &field, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), found);
        } else {
            found.push(Leaf { field, parent: pointer.into(), key: key.clone() });
        }
    }
}

/// The fields that a patch has and the server does not keep so. If it keeps them all, they are all of its fields.
pub fn fields_of_patch(patch: &Value, stored: &Value) -> Vec<String> {
    if let Value::Array(operations) = patch {
        let changes = operations.iter().filter(|operation| operation["op"] != "test");
        let fields = changes.map(|operation| text(&operation["path"]).trim_start_matches('/').replace('/', "."));
        return fields.map(|field| field.replace("~1", "/").replace("~0", "~")).collect();
    }
    let (kept, unkept): (Vec<Leaf>, Vec<Leaf>) =
        leaves(patch).into_iter().partition(|leaf| leaf.of(patch) == leaf.of(stored));
    let telling = if unkept.is_empty() { kept } else { unkept };
    telling.into_iter().map(|leaf| leaf.field).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn differences_leave_out_what_every_write_changes() {
        let one = json!({"metadata": {"resourceVersion": "1"}, "spec": {"ports": [{"port": 1}], "args": [1]}});
        let other = json!({
            "metadata": {"resourceVersion": "2", "annotations": {"at": "now"}},
            "spec": {"ports": [{"port": 2}], "args": [1, 2]},
        });
        assert_eq!(differences(&one, &other), ["metadata.annotations.at", "spec.ports[0].port", "spec.args"]);
    }

    #[test]
    fn a_patch_is_blamed_for_what_the_server_undoes() {
        let stored = json!({"spec": {"type": "ClusterIP", "policy": "Cluster"}});
        let patch = json!({"spec": {"type": "ClusterIP", "policy": null, "unknown": 1}});
        assert_eq!(fields_of_patch(&patch, &stored), ["spec.policy", "spec.unknown"]);
        assert_eq!(fields_of_patch(&json!({"spec": {"type": "ClusterIP"}}), &stored), ["spec.type"]);
        let operations = json!([{"op": "test", "path": "/spec/type"}, {"op": "remove", "path": "/spec/policy"}]);
        assert_eq!(fields_of_patch(&operations, &stored), ["spec.policy"]);
    }

    #[test]
    fn a_leaf_can_be_read_and_removed_whatever_its_key() {
        let mut object = json!({"spec": {"a/b": [{"c~": 1, "d": [2]}]}});
        let found = leaves(&object);
        assert_eq!((found[0].field.as_str(), found[0].of(&object)), ("spec.a/b[0].c~", &json!(1)));
        found[0].remove_from(&mut object);
        assert_eq!(object, json!({"spec": {"a/b": [{"d": [2]}]}}));
    }
}
