//! The StatefulSet that a Store stands for.

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::{member::PORT, store::Store};

/// Holds the Store's name on its Pods and claims.
pub const LABEL: &str = "quorum.example.com/store";

pub fn stateful_set(store: &Store) -> Result<StatefulSet> {
    let name = store.name_any();
    let labels = json!({LABEL: name});
    let storage = &store.spec.storage;
    let mounts = storage.as_ref().map(|_| json!([{"name": "data", "mountPath": "/data"}]));
    let claims = storage.as_ref().map(|size| {
        json!([{
            "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}},
        }])
    });
    let container = json!({
        "name": "member",
        "image": store.spec.image,
        "command": ["quorum-member", "--store", name],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 2},
        "volumeMounts": mounts,
    });
    Ok(serde_json::from_value(json!({
        "metadata": {"name": name, "labels": labels, "ownerReferences": [store.controller_owner_ref(&())]},
        "spec": {
            "replicas": store.spec.members(),
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": claims,
        },
    }))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    fn build(spec: Value) -> Value {
        let store = serde_json::from_value(json!({"metadata": {"name": "demo", "uid": "7"}, "spec": spec})).unwrap();
        serde_json::to_value(stateful_set(&store).unwrap()).unwrap()
    }

    #[test]
    fn the_set_belongs_to_its_store() {
        let set = build(json!({"image": "m", "members": 3}));
        assert_eq!(set["metadata"]["ownerReferences"][0]["uid"], "7");
        assert_eq!(set["spec"]["replicas"], 3);
        assert_eq!(set["spec"]["volumeClaimTemplates"], Value::Null);
    }

    #[test]
    fn storage_may_be_a_number_or_a_string() {
        for (storage, request) in [(json!("1Gi"), "1Gi"), (json!(1024), "1024")] {
            let set = build(json!({"image": "m", "storage": storage}));
            assert_eq!(set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"], request);
        }
    }
}
