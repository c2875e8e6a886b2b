//! Which API versions an object was written with. A server returns every object in whatever version is asked for,
//! so only what its writers left on it tells.

use serde_json::Value;

use crate::object::{LAST_APPLIED, list, text};

/// The user agent, and so the field manager, of the harness's own requests.
pub const AGENT: &str = "kubematrix";
/// The same, where it stands in for a part of the cluster.
pub const STAND_IN_AGENT: &str = "kubematrix-node";
/// The API group of a CRD that the harness makes and deletes at once. It never has objects.
pub const MARKER_GROUP: &str = "kubematrix.invalid";
/// Field managers of the control plane and of the harness, which both go with the cluster.
const OWN_MANAGERS: [&str; 8] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kubeadm",
    "hyperkube",
    AGENT,
    STAND_IN_AGENT,
];
/// kubectl's names when it writes a whole manifest. One such write supersedes the others.
const MANIFEST_MANAGERS: [&str; 5] =
    ["kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "before-first-apply"];

#[derive(Debug, PartialEq, Eq)]
pub struct Evidence {
    pub api_version: String,
    /// Whose entry in managedFields says so. None is the last-applied annotation.
    pub manager: Option<String>,
}

impl Evidence {
    pub fn source(&self) -> String {
        self.manager
            .as_ref()
            .map_or("its last-applied annotation".into(), |name| format!("the managedFields of {name}"))
    }
}

/// The evidence that an object was last written with an API version for which `served` is false.
///
/// A manager's old entry stays for as long as it owns a field that no later write changed, so only its newest counts.
pub fn unserved(object: &Value, served: impl Fn(&str) -> bool) -> Vec<Evidence> {
    let metadata = &object["metadata"];
    let applied: Value = serde_json::from_str(text(&metadata["annotations"][LAST_APPLIED])).unwrap_or_default();
    let applied = applied["apiVersion"].as_str().map(|version| (version, None));
    let entries = list(&metadata["managedFields"]);
    let writer = |entry: &Value| match text(&entry["manager"]) {
        manager if MANIFEST_MANAGERS.contains(&manager) => "kubectl".to_owned(),
        manager => manager.to_owned(),
    };
    let superseded = |entry: &Value| {
        let later = |other: &&Value| writer(other) == writer(entry) && text(&other["time"]) >= text(&entry["time"]);
        entries
            .iter()
            .filter(later)
            .any(|other| other["subresource"] == entry["subresource"] && served(text(&other["apiVersion"])))
    };
    let own = |manager: &str| OWN_MANAGERS.contains(&manager) || manager.starts_with("api-priority-and-fairness");
    let current = entries.iter().filter(|entry| !own(text(&entry["manager"])) && !superseded(entry));
    let managed = current.map(|entry| (text(&entry["apiVersion"]), Some(text(&entry["manager"]).to_owned())));
    let found = applied.into_iter().chain(managed).filter(|(version, _)| !served(version));
    found.map(|(version, manager)| Evidence { api_version: version.into(), manager }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_later_manifest_clears_an_old_one() {
        let entry = |manager, version, second| json!({"manager": manager, "apiVersion": version, "time": format!("2021-01-01T00:00:0{second}Z")});
        let count = |later: Value| {
            let object = json!({"metadata": {"managedFields": [entry("kubectl-create", "old", 2), later]}});
            unserved(&object, |version| version == "new").len()
        };
        assert_eq!(count(entry("kubectl-client-side-apply", "new", 3)), 0);
        assert_eq!(count(entry("kubectl-client-side-apply", "new", 1)), 1);
        assert_eq!(count(entry("kubectl-label", "new", 3)), 1);
        assert_eq!(count(entry("kube-controller-manager", "old", 3)), 1);
    }
}
