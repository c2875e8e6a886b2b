//! What the simulated node does about the Secrets and ConfigMaps that a Pod needs.

use http::Method;
use kubematrix_core::object::{self, list};
use kubematrix_core::pod::{self, Lack, Reference};
use serde_json::{Value, json};

use super::Kubelet;
use crate::api::{ApiError, STRATEGIC_PATCH, segment, tolerating};

impl Kubelet {
    /// Fails, so that it is tried again, while an object lacks a key. One that is absent or empty is only noted, since
    /// the program that would make it does not run here.
    pub(super) async fn check_references(&self, pod: &Value, path: &str) -> Result<(), ApiError> {
        let namespace = object::namespace(pod);
        for reference in pod::references(&pod["spec"]) {
            let Reference { kind, name, key, .. } = &reference;
            // Admission gives these to every Pod.
            if name == "kube-root-ca.crt" || is_token_volume(pod, name) {
                continue;
            }
            let at = format!("/api/v1/namespaces/{namespace}/{}s/{}", kind.to_lowercase(), segment(name));
            match reference.lack(tolerating(404, self.api.get(&at).await)?.as_ref()) {
                None => {}
                Some(Lack::Content) => {
                    self.stand_ins.note(
                        namespace,
                        format!(
                            "a Pod was reported as running while {kind}/{name}, which it needs, was absent or empty"
                        ),
                    );
                }
                Some(Lack::Key) => {
                    let message = format!(
                        "couldn't find key {} in {kind} {namespace}/{name}",
                        key.as_deref().unwrap_or_default()
                    );
                    self.hold_back(pod, path, &message).await?;
                    return Err(ApiError::NotServed(message));
                }
            }
        }
        Ok(())
    }

    async fn hold_back(&self, pod: &Value, path: &str, message: &str) -> Result<(), ApiError> {
        if pod["status"]["containerStatuses"][0]["state"]["waiting"]["message"] == message {
            return Ok(());
        }
        let waiting = |container: &Value| {
            json!({
                "name": container["name"], "image": container["image"], "imageID": "", "ready": false, "restartCount": 0,
                "state": {"waiting": {"reason": "CreateContainerConfigError", "message": message}},
            })
        };
        let statuses: Vec<Value> = list(&pod["spec"]["containers"]).iter().map(waiting).collect();
        let patch = json!({"metadata": {"uid": object::uid(pod)}, "status": {"containerStatuses": statuses}});
        self.api.write(Method::PATCH, &format!("{path}/status"), STRATEGIC_PATCH, &patch).await.map(drop)
    }
}

fn is_token_volume(pod: &Value, name: &str) -> bool {
    let mut mounts = list(&pod["spec"]["containers"]).iter().flat_map(|container| list(&container["volumeMounts"]));
    mounts.any(|mount| mount["name"] == name && mount["mountPath"] == "/var/run/secrets/kubernetes.io/serviceaccount")
}
