//! What an installed release points at: the cluster is asked for it.

use std::time::Duration;

use anyhow::Result;
use kubematrix_core::object::{self, text};
use kubematrix_core::release::references::{Callee, Installed};
use kubematrix_core::release::{Finding, Manifest, workload};
use serde_json::{Value, json};

use crate::poll::{Poll, millis};
use crate::step::check::trial::Trial;

/// How long the server gets to look at an APIService.
const VERDICT_LIMIT: Duration = Duration::from_secs(20);

impl Trial<'_> {
    pub(super) async fn references(&mut self) -> Result<Vec<Finding>> {
        let api = self.cell.api();
        let written: Vec<Manifest> = self.written().into_iter().cloned().collect();
        let discovery = api.discovery().await?;
        let built_in = discovery.resources.iter().filter(|resource| object::is_built_in(&resource.api_version));
        let installed = Installed {
            manifests: &written.iter().collect::<Vec<_>>(),
            namespace: self.namespace,
            services: &api.list("/api/v1/services").await?,
            pods: &api.list_metadata("/api/v1/pods").await?,
            served: &built_in.map(|resource| (resource.group().to_owned(), resource.plural.clone())).collect(),
            is_running: !self.cell.is_simulated(),
        };
        let mut findings = installed.findings();
        for manifest in &written {
            match object::kind(&manifest.body) {
                "APIService" => findings.extend(self.api_service(manifest, &installed).await?),
                "HorizontalPodAutoscaler" => findings.extend(self.autoscaler(manifest, &installed).await?),
                _ => {}
            }
        }
        Ok(findings)
    }

    /// The server's own condition decides. It is waited for only where the Service looks wrong.
    async fn api_service(&mut self, manifest: &Manifest, installed: &Installed<'_>) -> Result<Option<Finding>> {
        let Some(callee) = Callee::of(&manifest.body["spec"]["service"]) else { return Ok(None) };
        let mut poll = Poll::within(VERDICT_LIMIT, millis(100));
        while callee.fault(installed.services).is_some() {
            let Some((_, stored)) = self.installer.find(manifest).await? else { break };
            let available = object::condition(&stored, "Available");
            if let Some(found) =
                available.filter(|it| matches!(text(&it["reason"]), "ServicePortError" | "ServiceNotFound"))
            {
                let message = object::describe_condition(found);
                return Ok(Some(installed.dangling(manifest, "spec.service", callee.namespace, &message)));
            }
            if !poll.again().await {
                break;
            }
        }
        Ok(None)
    }

    async fn autoscaler(&mut self, manifest: &Manifest, installed: &Installed<'_>) -> Result<Option<Finding>> {
        let Some((_, stored)) = self.installer.find(manifest).await? else { return Ok(None) };
        if self.scale_of(&stored).await?.is_some() {
            return Ok(None);
        }
        let target = &stored["spec"]["scaleTargetRef"];
        let (api_version, kind) = (text(&target["apiVersion"]), text(&target["kind"]));
        let message =
            format!("the server has no scale for its target, {kind}/{} in {api_version}", text(&target["name"]));
        let namespace = workload::namespace_of(&manifest.body, self.namespace);
        Ok(Some(installed.dangling(manifest, "spec.scaleTargetRef", namespace, &message)))
    }

    /// The scale of a stored autoscaler's target, with its path. Like the controller, it takes any version of the group.
    pub(super) async fn scale_of(&mut self, scaler: &Value) -> Result<Option<(String, Value)>> {
        let target = &scaler["spec"]["scaleTargetRef"];
        let group = object::group_of(text(&target["apiVersion"]));
        let mut api_versions = self.cell.api().api_versions().await?;
        api_versions.retain(|api_version| object::group_of(api_version) == group);
        for api_version in api_versions {
            let kind = json!({"apiVersion": api_version, "kind": target["kind"]});
            let Some(resource) = self.installer.resource_of(&kind).await? else { continue };
            let path = format!("{}/scale", resource.path(object::namespace(scaler), text(&target["name"])));
            if let Some(scale) = self.installer.writer.read(&path).await? {
                return Ok(Some((path, scale)));
            }
        }
        Ok(None)
    }
}
