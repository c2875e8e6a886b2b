//! The writes of a scenario whose effects cannot be told from the objects alone.

use std::collections::HashSet;

use kubematrix_core::object;
use kubematrix_core::provenance::MARKER_GROUP;

use super::inventory::Item;
use crate::cluster::audit::Request;

const CRDS: &str = "customresourcedefinitions";

#[derive(Default)]
pub struct Edits {
    /// The plural and name of each object that something other than the cluster has changed.
    objects: HashSet<(String, String)>,
    deleted_crds: HashSet<String>,
    /// The CRD of each change after a deletion. Without its finalizer a CRD goes at once, and its objects stay in etcd,
    /// where they cannot be listed until another CRD of that name is made.
    pub forced_crds: Vec<String>,
    /// The audit log does not tell.
    pub unknown: bool,
}

impl Edits {
    pub fn note(&mut self, request: &Request) {
        let (resource, name) = (&request.object_ref.resource, &request.object_ref.name);
        match request.verb.as_str() {
            _ if request.is_the_clusters() || (resource == CRDS && name.ends_with(MARKER_GROUP)) => {}
            "create" if resource == CRDS => drop(self.deleted_crds.remove(name)),
            // A server-side apply. Until its answer came, it looked like a change.
            "patch" if resource == CRDS && request.has_created() => {
                self.deleted_crds.remove(name);
                if let Some(at) = self.forced_crds.iter().rposition(|forced| forced == name) {
                    self.forced_crds.remove(at);
                }
            }
            "delete" if resource == CRDS => drop(self.deleted_crds.insert(name.clone())),
            "deletecollection" if resource == CRDS => drop(self.deleted_crds.insert(String::new())),
            "patch" | "update" => {
                if resource == CRDS && (self.deleted_crds.contains(name) || self.deleted_crds.contains("")) {
                    self.forced_crds.push(name.clone());
                }
                self.objects.insert((resource.clone(), name.clone()));
            }
            _ => {}
        }
    }

    pub fn may_include(&self, item: &Item) -> bool {
        let namespace = object::namespace(&item.object);
        (self.unknown && !namespace.is_empty() && !namespace.starts_with("kube-"))
            || self.objects.contains(&(item.resource.plural.clone(), object::name(&item.object).into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crd_that_an_apply_makes_anew_was_not_forced() {
        let forced = |requests: &[(&str, Option<u16>)]| {
            let mut edits = Edits::default();
            for (verb, code) in requests {
                let response = code.map(|code| json!({"code": code}));
                let event =
                    json!({"verb": verb, "objectRef": {"resource": CRDS, "name": "a"}, "responseStatus": response});
                edits.note(&serde_json::from_value(event).unwrap());
            }
            !edits.forced_crds.is_empty()
        };
        let (deleted, sent) = (("delete", Some(200)), ("patch", None));
        let (made, changed) = (("patch", Some(201)), ("patch", Some(200)));
        assert!(!forced(&[deleted, sent, made, sent, changed]));
        assert!(forced(&[deleted, sent, changed]));
        assert!(forced(&[deleted, sent, changed, sent, made]));
    }
}
