//! The CRDs in the cluster.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use http::Method;
use kubematrix_core::crd::KIND as CRD;
use kubematrix_core::object;
use kubematrix_core::provenance::MARKER_GROUP;
use kubematrix_core::release::crd::Definition;
use serde_json::{Value, json};

use crate::api::{Api, ApiError, JSON_PATCH, Resource, segment, tolerating};
use crate::poll::{Poll, millis};

const LIMIT: Duration = Duration::from_secs(60);
/// What is waited where the release's own policies refuse the marker.
const MARGIN: Duration = Duration::from_secs(3);

pub struct Definitions {
    api: Api,
    resource: Resource,
}

impl Definitions {
    pub async fn of(api: Api) -> Result<Self> {
        let resource = api.resource_named("customresourcedefinitions.apiextensions.k8s.io").await?;
        Ok(Self { api, resource })
    }

    pub async fn names(&self) -> Result<HashSet<String>> {
        let all = self.api.list_metadata(&self.resource.collection("")).await?;
        Ok(all.iter().map(|crd| object::name(crd).to_owned()).collect())
    }

    pub async fn read(&self, name: &str) -> Result<Option<Value>> {
        Ok(tolerating(404, self.api.get(&self.resource.path("", name)).await)?)
    }

    /// Whether a dry run shows that the server would treat objects under this manifest as it does now.
    pub async fn would_leave_as_it_is(&self, manifest: &Value, live: &Value) -> Result<bool> {
        let name = segment(object::name(live));
        let path = format!("/apis/{}/{}/{name}?dryRun=All", object::api_version(manifest), self.resource.plural);
        let mut body = manifest.clone();
        body["metadata"] = live["metadata"].clone();
        match self.api.replace(&path, &body).await {
            Ok(tried) => Ok(Definition::of(&tried).treats_objects_as(&Definition::of(live))),
            Err(ApiError::Refused { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn stop_conversion(&self, name: &str) -> Result<()> {
        let stopped = self.set(name, "/spec/conversion", &json!({"strategy": "None"})).await;
        stopped.with_context(|| format!("cannot switch off the webhook of {CRD}/{name}"))
    }

    /// Puts a CRD back as it was, down to who owns its fields, so that a later apply meets no conflict with us.
    pub async fn resume_conversion(&self, before: &Value) -> Result<()> {
        for pointer in ["/spec/conversion", "/metadata/managedFields"] {
            if let Some(value) = before.pointer(pointer) {
                self.set(object::name(before), pointer, value).await?;
            }
        }
        Ok(())
    }

    async fn set(&self, name: &str, pointer: &str, value: &Value) -> Result<()> {
        let patch = json!([{"op": "add", "path": pointer, "value": value}]);
        self.api.write(Method::PATCH, &self.resource.path("", name), JSON_PATCH, &patch).await?;
        Ok(())
    }

    /// Waits until the changes to CRDs so far are in force.
    ///
    /// Nothing shows that of a schema. But the server learns of CRDs through one watch, in order, so once it has
    /// established a later one, it has seen them. That marker serves no version, so no client sees it.
    pub async fn await_changes(&self) -> Result<()> {
        let name = format!("markers.{MARKER_GROUP}");
        let mut version = json!({"name": "v1", "served": false, "storage": true});
        if self.resource.api_version.ends_with("/v1") {
            version["schema"] = json!({"openAPIV3Schema": {"type": "object"}});
        }
        let names = json!({"kind": "Marker", "plural": "markers"});
        let spec = json!({"group": MARKER_GROUP, "scope": "Cluster", "names": names, "versions": [version]});
        let marker = self.resource.typed(json!({"metadata": {"name": name}, "spec": spec}));
        match self.api.create(&self.resource.collection(""), &marker).await {
            Err(ApiError::Refused { .. }) => {
                tokio::time::sleep(MARGIN).await;
                return Ok(());
            }
            created => drop(created?),
        }
        let mut poll = Poll::within(LIMIT, millis(25));
        while !self.read(&name).await?.is_some_and(|crd| object::has_condition(&crd, "Established", "True")) {
            ensure!(poll.again().await, "the API server does not take up changes to CRDs");
        }
        self.api.delete(&self.resource.path("", &name), json!({})).await?;
        // It has no objects that the server would have to clear away first.
        let release = json!({"metadata": {"finalizers": null}});
        tolerating(404, self.api.merge(&self.resource.path("", &name), &release).await)?;
        Ok(())
    }
}
