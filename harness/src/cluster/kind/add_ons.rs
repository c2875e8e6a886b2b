//! Telling when a cluster can run Pods and resolve names, and has stopped changing by itself.

use anyhow::{Result, ensure};
use kubematrix_core::object;
use serde_json::Value;

use crate::api::Api;

/// Where kubeadm and kind put their add-ons.
const NAMESPACES: [&str; 2] = ["kube-system", "local-path-storage"];
/// For each resource, the counts in its status of the Pods that it has, that are up to date and that are available.
const COUNTS: [(&str, [&str; 3]); 2] = [
    ("daemonsets", ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"]),
    ("deployments", ["replicas", "updatedReplicas", "availableReplicas"]),
];

pub async fn check(api: &Api) -> Result<()> {
    for namespace in NAMESPACES {
        for (plural, counts) in COUNTS {
            for add_on in api.list(&format!("/apis/apps/v1/namespaces/{namespace}/{plural}")).await? {
                ensure!(is_available(&add_on, counts), "{} in {namespace} is not available", object::name(&add_on));
            }
        }
    }
    Ok(())
}

fn is_available(add_on: &Value, counts: [&str; 3]) -> bool {
    let status = &add_on["status"];
    let [total, updated, available] = counts.map(|count| status[count].as_u64().unwrap_or(0));
    let wanted = add_on["spec"]["replicas"].as_u64().unwrap_or(0);
    let is_seen = status["observedGeneration"] == add_on["metadata"]["generation"];
    is_seen && total >= wanted && updated == total && available == total
}
