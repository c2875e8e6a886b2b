//! Caveats for objects that the server stores and that nothing in this cluster acts on.
//!
//! The audit log shows both: which were made, even if they are gone again, and whether their controller is there.

use std::collections::HashSet;
use std::path::Path;

use kubematrix_core::settings::Settings;

use super::StandIns;
use super::audit::{Cursor, Request};

/// Each resource with its kind, and what a user has to know if it has no controller.
const KINDS: [(&str, &str, &str); 4] = [
    ("networkpolicies", "NetworkPolicy", "was not enforced, since the cluster's network has no policies"),
    (
        "horizontalpodautoscalers",
        "HorizontalPodAutoscaler",
        "could not scale by load, since the cluster has no metrics",
    ),
    ("ingresses", "Ingress", "routed nothing, since no ingress controller took it up"),
    ("podsecuritypolicies", "PodSecurityPolicy", "was not enforced, since its admission plugin is off"),
];

#[derive(Default)]
pub struct Inert {
    cursor: Cursor,
    /// The resources that something acts on.
    served: HashSet<&'static str>,
    served_by_setup: HashSet<&'static str>,
}

impl Inert {
    pub fn new(settings: &Settings) -> Self {
        let plugins = settings.api_server_args.get("enable-admission-plugins");
        let has_policies = plugins.is_some_and(|plugins| plugins.contains("PodSecurityPolicy"));
        Self { served: has_policies.then_some("podsecuritypolicies").into_iter().collect(), ..Self::default() }
    }

    /// Notes the caveats for what has been made since the last call.
    pub fn catch_up(&mut self, log: &Path, stand_ins: &StandIns) {
        let mut made = Vec::new();
        // Whoever needs the log for a verdict reports that it cannot be read.
        let _ = self.cursor.read(log, |request| {
            self.served.extend(shows_controller_of(&request));
            if request.has_created() {
                made.push(request.object_ref);
            }
        });
        for object in made {
            let is_built_in = kubematrix_core::object::is_built_in(&format!("{}/", object.api_group));
            let row = KINDS.iter().find(|(plural, ..)| is_built_in && *plural == object.resource);
            if let Some((plural, kind, caveat)) = row
                && !self.served.contains(plural)
            {
                stand_ins.note(&object.namespace, format!("{kind}/{} {caveat}", object.name));
            }
        }
    }

    /// The controllers that are there now outlast every reset.
    pub fn mark_clean(&mut self) {
        self.served_by_setup = self.served.clone();
    }

    pub fn reset(&mut self) {
        self.served = self.served_by_setup.clone();
    }
}

/// The resource whose controller a request shows to be there.
fn shows_controller_of(request: &Request) -> Option<&'static str> {
    let object = &request.object_ref;
    // An operator may watch the policies that it owns. A network add-on watches them from the cluster's namespace.
    let is_add_on = request.user.username.starts_with("system:serviceaccount:kube-system:")
        && request.agent() != "kube-controller-manager";
    match object.resource.as_str() {
        "networkpolicies" if request.verb == "watch" && is_add_on => Some("networkpolicies"),
        "apiservices" if request.has_created() && object.name.ends_with("metrics.k8s.io") => {
            Some("horizontalpodautoscalers")
        }
        "ingresses" if request.is_write() && object.subresource == "status" => Some("ingresses"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn caveats(requests: &[Value]) -> Vec<String> {
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&log, requests.iter().map(|request| format!("{request}\n")).collect::<String>()).unwrap();
        let stand_ins = StandIns::default();
        Inert::default().catch_up(log.path(), &stand_ins);
        stand_ins.between(0, stand_ins.mark()).into_iter().map(|it| it.caveat).collect()
    }

    fn create(resource: &str, name: &str) -> Value {
        json!({"verb": "create", "objectRef": {"resource": resource, "name": name}, "responseStatus": {"code": 201}})
    }

    #[test]
    fn an_object_is_a_caveat_unless_its_controller_shows_itself() {
        let policy = create("networkpolicies", "deny");
        let watch = |namespace: &str| {
            let user = json!({"username": format!("system:serviceaccount:{namespace}:a")});
            json!({"verb": "watch", "user": user, "objectRef": {"resource": "networkpolicies"}})
        };
        assert!(caveats(&[policy.clone(), watch("operator")])[0].starts_with("NetworkPolicy/deny was not enforced"));
        assert!(caveats(&[policy, watch("kube-system")]).is_empty());

        let scaler = create("horizontalpodautoscalers", "app");
        assert_eq!(caveats(std::slice::from_ref(&scaler)).len(), 1);
        assert!(caveats(&[scaler, create("apiservices", "v1beta1.metrics.k8s.io")]).is_empty());
    }

    #[test]
    fn a_dry_run_and_a_custom_resource_of_the_same_name_are_none() {
        let (mut dry, mut custom) = (create("ingresses", "a"), create("networkpolicies", "a"));
        dry["requestURI"] = "/apis/networking.k8s.io/v1/ingresses?dryRun=All".into();
        custom["objectRef"]["apiGroup"] = "crd.projectcalico.org".into();
        assert!(caveats(&[dry, custom]).is_empty());
    }
}
