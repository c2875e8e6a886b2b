//! What an object's metadata says of the APIs that it was written with.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::api::object::LAST_APPLIED;

/// They are upgraded with the cluster.
const CONTROL_PLANE: [&str; 6] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kube-proxy",
    "api-priority-and-fairness",
];
/// The field managers that write a whole manifest. A later one takes the place of an earlier one.
const MANIFEST_WRITERS: [&str; 5] =
    ["kubectl", "kubectl-create", "kubectl-replace", "kubectl-client-side-apply", "before-first-apply"];
/// Helm 3 had no name of its own at first.
const HELM: [&str; 2] = ["helm", "Go-http-client"];

/// Only what is needed of an object's metadata, so that a page of them stays small.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    annotations: Option<HashMap<String, String>>,
    managed_fields: Option<Vec<Entry>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    manager: String,
    api_version: String,
    subresource: String,
    time: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Evidence {
    LastApplied,
    ManagedFields {
        manager: String,
    },
    HelmRelease {
        release: String,
        revision: u64,
    },
    /// The object exists, and the target has its kind in no API.
    Stored,
}

impl Entry {
    fn is_control_planes(&self) -> bool {
        CONTROL_PLANE.iter().any(|own| self.manager.starts_with(own))
    }
}

impl Metadata {
    fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(name).map(String::as_str)
    }

    pub fn is_control_planes(&self) -> bool {
        self.managed_fields.as_ref().is_some_and(|entries| entries.iter().all(Entry::is_control_planes))
    }

    /// The apiVersions that the object is still written with and that `lacks` holds of, each with its evidence.
    ///
    /// A writer's entry in managedFields outlives its move to a newer API, so only its latest counts. With `by_helm`,
    /// a release record that was read lists the object, and that knows better than Helm's entries.
    pub fn uses(&self, lacks: impl Fn(&str) -> bool, by_helm: bool) -> Vec<(String, Evidence)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Applied {
            api_version: String,
        }
        let applied = self.annotation(LAST_APPLIED).and_then(|json| serde_json::from_str::<Applied>(json).ok());
        let mut latest: HashMap<(&str, &str), &Entry> = HashMap::new();
        for entry in self.managed_fields.iter().flatten() {
            let manager = entry.manager.as_str();
            if entry.is_control_planes() || (by_helm && HELM.contains(&manager)) {
                continue;
            }
            // The annotation is from the last apply, even if that changed no field.
            if ["kubectl-client-side-apply", "before-first-apply"].contains(&manager)
                && applied.as_ref().is_some_and(|applied| applied.api_version != entry.api_version)
            {
                continue;
            }
            let writer = if MANIFEST_WRITERS.contains(&manager) { MANIFEST_WRITERS[0] } else { manager };
            // Times are in whole seconds. Within one, a move to the newer API is likelier than a move back.
            let rank = |entry: &Entry| (entry.time, !lacks(&entry.api_version));
            let known = latest.entry((writer, &entry.subresource)).or_insert(entry);
            if rank(entry) > rank(known) {
                *known = entry;
            }
        }
        let managed = latest.into_values();
        let managed =
            managed.map(|it| (it.api_version.clone(), Evidence::ManagedFields { manager: it.manager.clone() }));
        let mut uses: Vec<_> =
            applied.map(|it| (it.api_version, Evidence::LastApplied)).into_iter().chain(managed).collect();
        uses.retain(|(api_version, _)| !api_version.is_empty() && lacks(api_version));
        uses.sort();
        uses.dedup();
        uses
    }
}

impl std::fmt::Display for Evidence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::LastApplied => f.write_str("the last-applied annotation"),
            Self::ManagedFields { manager } => write!(f, "managedFields of {manager}"),
            Self::HelmRelease { release, revision } => write!(f, "Helm release {release}, revision {revision}"),
            Self::Stored => f.write_str("the object itself"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(applied: Option<&str>, entries: &[(&str, &str, u8)], by_helm: bool) -> Vec<String> {
        let entries = entries.iter().map(|(manager, api, second)| {
            json!({"manager": manager, "apiVersion": api, "time": format!("2021-01-01T00:00:0{second}Z")})
        });
        let annotations = applied.map(|api| json!({LAST_APPLIED: json!({"apiVersion": api}).to_string()}));
        let metadata = json!({"annotations": annotations, "managedFields": entries.collect::<Vec<_>>()});
        let metadata: Metadata = serde_json::from_value(metadata).unwrap();
        metadata.uses(|api| api == "old", by_helm).iter().map(|(_, evidence)| evidence.to_string()).collect()
    }

    #[test]
    fn a_writer_that_has_moved_on_is_no_evidence() {
        let none = [""; 0];
        assert_eq!(found(Some("new"), &[("kubectl-client-side-apply", "old", 1)], false), none);
        assert_eq!(found(None, &[("kubectl-create", "old", 1), ("kubectl-replace", "new", 1)], false), none);
        assert_eq!(found(None, &[("operator", "new", 2), ("operator", "old", 1)], false), none);
        assert_eq!(found(None, &[("helm", "old", 1), ("kube-controller-manager", "old", 1)], true), none);
    }

    #[test]
    fn another_writer_with_the_new_api_hides_nothing() {
        let labelled = [("kubectl-create", "old", 1), ("kubectl-label", "new", 2)];
        assert_eq!(found(None, &labelled, false), ["managedFields of kubectl-create"]);
        assert_eq!(found(Some("new"), &[("operator", "old", 1)], false), ["managedFields of operator"]);
        assert_eq!(found(Some("old"), &[("kubectl-edit", "new", 2)], false), ["the last-applied annotation"]);
        assert_eq!(found(None, &[("helm", "old", 1)], false), ["managedFields of helm"]);
    }
}
