//! Refuses to start while Stores are not served, and says why they are not.

use anyhow::{Context, Result, bail};
use hyper::Request;
use kube::{Client, Resource};
use serde_json::Value;

use crate::store::Store;

const CRD: &str = "stores.quorum.example.com";

/// Fails unless discovery lists Stores in the version that the operator uses.
pub async fn require_stores(client: &Client) -> Result<()> {
    let version = Store::api_version(&());
    let listed = found(client.list_api_group_resources(&version).await).context("reading discovery")?;
    if listed.is_some_and(|list| list.resources.iter().any(|resource| resource.name == Store::plural(&()))) {
        return Ok(());
    }
    let crd = definition(client).await.context("reading the CRD")?;
    bail!("no matches for kind \"Store\" in version \"{version}\": the CRD {CRD} {}", diagnose(crd.as_ref()))
}

/// The CRD API is v1 from Kubernetes 1.16. The fields read here are the same in v1beta1.
async fn definition(client: &Client) -> Result<Option<Value>> {
    let groups = client.list_api_groups().await?.groups;
    let group = groups.iter().find(|group| group.name == "apiextensions.k8s.io").context("CRDs are not served")?;
    let api = &group.versions.first().context("CRDs are served in no version")?.group_version;
    let request = Request::get(format!("/apis/{api}/customresourcedefinitions/{CRD}"));
    Ok(found(client.request(request.body(Vec::new())?).await)?)
}

fn found<T>(response: kube::Result<T>) -> kube::Result<Option<T>> {
    match response {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

fn diagnose(crd: Option<&Value>) -> String {
    let Some(crd) = crd else { return "is not installed".into() };
    let list = |pointer| crd.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    if !list("/status/conditions").any(|it| it["type"] == "Established" && it["status"] == "True") {
        let conflict = list("/status/conditions").find(|it| it["type"] == "NamesAccepted" && it["status"] == "False");
        return match conflict.and_then(|it| it["message"].as_str()) {
            Some(conflict) => format!("is not established: {conflict}"),
            None => "is not established yet".into(),
        };
    }
    let served: Vec<_> =
        list("/spec/versions").filter(|it| it["served"] == true).filter_map(|it| it["name"].as_str()).collect();
    let version = Store::version(&());
    if served.contains(&&*version) {
        format!("serves {version}, but discovery does not list it yet")
    } else {
        format!("does not serve {version}; it serves [{}]", served.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn cause(conditions: Value, v1_served: bool) -> String {
        let versions = json!([{"name": "v1", "served": v1_served}, {"name": "v1beta1", "served": true}]);
        diagnose(Some(&json!({"spec": {"versions": versions}, "status": {"conditions": conditions}})))
    }

    #[test]
    fn each_cause_has_its_own_message() {
        let conflict = json!([{"type": "NamesAccepted", "status": "False", "message": "taken"}]);
        let established = json!([{"type": "Established", "status": "True"}]);
        assert_eq!(diagnose(None), "is not installed");
        assert_eq!(cause(Value::Null, true), "is not established yet");
        assert_eq!(cause(conflict, true), "is not established: taken");
        assert_eq!(cause(established.clone(), false), "does not serve v1; it serves [v1beta1]");
        assert_eq!(cause(established, true), "serves v1, but discovery does not list it yet");
    }
}
