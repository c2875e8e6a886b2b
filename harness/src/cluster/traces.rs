//! Noticing that a cell may have left something on a real node, where no reset can see it or undo it.

use std::collections::HashSet;
use std::sync::Arc;

use kubematrix_core::object::{self, list};
use parking_lot::Mutex;
use serde_json::Value;

use super::attend::{Attendant, Change, attend};
use super::{node, volumes};
use crate::api::{Api, ApiError};

#[derive(Clone, Default)]
pub struct Traces(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    /// The UIDs of what belongs to the clean state.
    of_setup: HashSet<String>,
    first: Option<String>,
}

impl Traces {
    /// Watches for Pods and volumes that reach into their node.
    pub fn follow(&self, api: &Api) -> [Attendant; 2] {
        ["Pod", "PersistentVolume"].map(|kind| {
            let traces = self.clone();
            attend(api.clone(), kind, move |change| {
                let (Change::Present(object) | Change::Gone(object)) = change;
                let is_new = !traces.0.lock().of_setup.contains(object::uid(&object));
                if let Some(reach) = reach(&object).filter(|_| is_new) {
                    traces.note(format!("{} {reach}", object::name(&object)));
                }
                std::future::ready(Ok(()))
            })
        })
    }

    /// Takes what is there now as part of the clean state.
    pub async fn accept_present(&self, api: &Api) -> Result<(), ApiError> {
        let mut objects = api.list_metadata("/api/v1/pods").await?;
        objects.extend(api.list_metadata("/api/v1/persistentvolumes").await?);
        let of_setup = objects.iter().map(|object| object::uid(object).into()).collect();
        *self.0.lock() = Record { of_setup, first: None };
        Ok(())
    }

    pub fn note(&self, trace: String) {
        self.0.lock().first.get_or_insert(trace);
    }

    pub fn first(&self) -> Option<String> {
        self.0.lock().first.clone()
    }
}

/// How a Pod or a volume reaches beyond what goes with it.
fn reach(object: &Value) -> Option<&'static str> {
    // The control plane's own Pods get a new UID whenever they are restarted.
    if node::is_static(object) || volumes::is_provisioned(object) {
        return None;
    }
    let spec = &object["spec"];
    let mut sources = list(&spec["volumes"]).iter().chain([spec]);
    if sources.any(|source| source["hostPath"].is_object() || source["local"].is_object()) {
        return Some("has a folder of the node");
    }
    if ["hostNetwork", "hostPID", "hostIPC"].iter().any(|key| spec[key] == true) {
        return Some("shares a namespace with the node");
    }
    for container in ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|key| list(&spec[key])) {
        if container["securityContext"]["privileged"] == true {
            return Some("is privileged");
        }
        if list(&container["ports"]).iter().any(|port| port["hostPort"].is_number()) {
            return Some("has a port of the node");
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_into_the_node_is_a_trace_and_an_ordinary_pod_is_none() {
        let reaches = |spec: Value| reach(&json!({"spec": spec})).is_some();
        assert!(reaches(json!({"volumes": [{"hostPath": {"path": "/a"}}]})));
        assert!(reaches(json!({"local": {"path": "/a"}})));
        assert!(reaches(json!({"hostPID": true})));
        assert!(reaches(json!({"initContainers": [{"securityContext": {"privileged": true}}]})));
        assert!(reaches(json!({"containers": [{"ports": [{"hostPort": 80}]}]})));
        assert!(!reaches(json!({"volumes": [{"emptyDir": {}}], "containers": [{"ports": [{"containerPort": 80}]}]})));
    }
}
