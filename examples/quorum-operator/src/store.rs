//! The `Store` resource, and its conversion between v1beta1 and v1.

use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a user asks for. The schemas are in `deploy/`, because they differ by Kubernetes version.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize)]
#[kube(group = "quorum.example.com", version = "v1", kind = "Store", namespaced)]
#[kube(status = "StoreStatus", schema = "disabled")]
pub struct StoreSpec {
    members: Option<i32>,
    /// The v1beta1 name of `members`. Below Kubernetes 1.15 nothing converts it, so it shows through v1 too.
    size: Option<i32>,
    /// The image of the member program.
    pub image: String,
    /// The size of each member's volume. Without it the members have none.
    pub storage: Option<Quantity>,
}

impl StoreSpec {
    /// How many members the store should have.
    pub fn members(&self) -> i32 {
        self.members.or(self.size).unwrap_or(1)
    }
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StoreStatus {
    pub ready_members: i32,
    pub observed_generation: Option<i64>,
}

/// Rewrites a Store for another API version. Every other field is kept, known or not.
pub fn convert(mut object: Value, api_version: &str) -> Result<Value> {
    let (from, to) = match api_version {
        "quorum.example.com/v1" => ("size", "members"),
        "quorum.example.com/v1beta1" => ("members", "size"),
        other => bail!("cannot convert a Store to {other}"),
    };
    let fields = object.as_object_mut().context("a Store must be an object")?;
    fields.insert("apiVersion".into(), api_version.into());
    if let Some(Value::Object(spec)) = fields.get_mut("spec")
        && let Some(count) = spec.remove(from)
    {
        spec.insert(to.into(), count);
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn conversion_renames_the_count_and_loses_nothing() {
        let old = json!({"apiVersion": "quorum.example.com/v1beta1", "spec": {"size": 3, "other": true}});
        let new = convert(old.clone(), "quorum.example.com/v1").unwrap();
        assert_eq!(new, json!({"apiVersion": "quorum.example.com/v1", "spec": {"members": 3, "other": true}}));
        assert_eq!(convert(new, "quorum.example.com/v1beta1").unwrap(), old);
    }

    #[test]
    fn conversion_to_an_unknown_version_is_refused() {
        let error = convert(json!({}), "quorum.example.com/v2").unwrap_err();
        assert_eq!(error.to_string(), "cannot convert a Store to quorum.example.com/v2");
    }

    #[test]
    fn an_unconverted_size_counts_until_members_is_set() {
        let members = |spec| serde_json::from_value::<StoreSpec>(spec).unwrap().members();
        assert_eq!(members(json!({"image": "m"})), 1);
        assert_eq!(members(json!({"image": "m", "size": 3})), 3);
        assert_eq!(members(json!({"image": "m", "size": 3, "members": 5})), 5);
    }
}
