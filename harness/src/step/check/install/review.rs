//! The findings in objects that Helm has written, or has failed to write.
//!
//! Helm stops at its first error and says nothing of fields, so each object is read back and tried in a dry run.

use anyhow::Result;
use http::Method;
use kubematrix_core::crd::KIND as CRD;
use kubematrix_core::object;
use kubematrix_core::release::dropped::{How, losses};
use kubematrix_core::release::{Field, Finding, FindingType, Manifest, workload};
use serde_json::Value;

use super::{Installer, is_built_in};
use crate::api::{MERGE_PATCH, STRATEGIC_PATCH};
use crate::step::check::write::{Cause, Target, Written};

/// How servers say that a field cannot be updated.
const IMMUTABLE: [&str; 4] = ["immutable", "may not change", "cannot change", "updates to"];

/// Whether a controller may delete the object: a Job that has ended, or a token whose account comes later.
fn may_go_by_itself(stored: &Value) -> bool {
    !stored["spec"]["ttlSecondsAfterFinished"].is_null() || stored["type"] == "kubernetes.io/service-account-token"
}

impl Installer<'_> {
    /// Takes note of objects that Helm was given, and waits until its CRDs are in force.
    pub async fn adopt(&mut self, manifests: &[Manifest]) -> Result<()> {
        self.learn(&manifests.iter().collect::<Vec<_>>());
        self.stuck = self.lease.settler.settle(&*self.lease.cluster).await?;
        self.served.clear();
        self.writer.upgrading = true;
        for crd in manifests.iter().map(|manifest| &manifest.body).filter(|body| object::kind(body) == CRD) {
            let resource = self.writer.api.resource(object::api_version(crd), CRD).await.ok();
            let exists = match &resource {
                Some(resource) => self.writer.read(&resource.path_of(crd)).await?.is_some(),
                None => false,
            };
            self.define(crd, resource.as_ref().filter(|_| exists));
        }
        Ok(())
    }

    /// The findings in a release that Helm has installed.
    pub async fn review(&mut self, manifests: &[&Manifest]) -> Result<Vec<Finding>> {
        self.inspect = true;
        for target in self.targets(manifests).await? {
            let trial = self.writer.try_create(&target.collection(), &target.body).await?;
            self.read_warnings(&target, &trial.warnings, false);
            // Helm deletes some hooks once they have run.
            let stored = match (self.live(&target).await?, trial.stored) {
                (Some(stored), _) => stored,
                (None, Ok(stored)) if target.manifest.is_hook() || may_go_by_itself(&stored) => stored,
                (None, Ok(_)) => {
                    let message = "accepted, but gone by the time that Helm has finished";
                    self.findings.push(target.manifest.finding(FindingType::FieldDropped, None, message));
                    continue;
                }
                (None, Err(_)) if target.manifest.is_hook() => {
                    self.keep_workload(&target, &target.body);
                    continue;
                }
                (None, Err(causes)) => {
                    self.reject(&target, &causes);
                    continue;
                }
            };
            if !self.is_amended(&stored) {
                self.read_losses(&target, &stored).await?;
            }
            self.keep_workload(&target, &stored);
            if object::kind(&stored) == CRD && !target.manifest.is_hook() {
                self.read_conditions(&target).await?;
            }
        }
        Ok(std::mem::take(&mut self.findings))
    }

    /// The findings in a release for which Helm gave this error.
    pub async fn review_failed(&mut self, manifests: &[&Manifest], said: &str) -> Result<Vec<Finding>> {
        self.inspect = true;
        let targets = self.targets(manifests).await?;
        if said.contains("error validating") {
            self.lease.settler.await_schemas(&*self.lease.cluster, self.lease.access().version).await?;
            self.validate(&targets).await?;
        }
        for target in &targets {
            let namespace = object::namespace(&target.body);
            if !said.contains(&format!("namespaces \"{namespace}\" not found")) {
                self.provide_namespace(namespace).await?;
            }
            let created = self.writer.try_create(&target.collection(), &target.body).await?;
            self.read_warnings(target, &created.warnings, false);
            let is_invalid = matches!(created.code, 400 | 422);
            let exists = self.live(target).await?.is_some();
            let answer = if exists { self.try_update(target).await?.stored } else { created.stored.clone() };
            match answer {
                Ok(stored) => {
                    self.read_losses(target, &stored).await?;
                    self.findings.extend(self.invalid_pod(target, &stored).await?);
                }
                // A dry run is not quite Helm's request, and lacks what Helm did not get to. So a refusal counts only
                // if it cannot come from that.
                Err(mut causes) => {
                    let of_new =
                        |cause: &Cause| is_invalid && created.stored.as_ref().is_err_and(|all| all.contains(cause));
                    let of_update = |cause: &Cause| IMMUTABLE.iter().any(|words| cause.1.contains(words));
                    causes.retain(|cause| said.contains(&cause.1) || of_new(cause) || of_update(cause));
                    self.reject(target, &causes);
                }
            }
        }
        Ok(std::mem::take(&mut self.findings))
    }

    /// A warning for a CRD in `crds/` that Helm has left alone, unless the cluster has it as it is.
    pub async fn left_alone(&self, crd: &Manifest) -> Result<Option<Finding>> {
        let stored = match self.writer.api.resource(object::api_version(&crd.body), object::kind(&crd.body)).await {
            Ok(resource) => self.writer.read(&resource.path_of(&crd.body)).await?,
            Err(_) => None,
        };
        let differs =
            |stored| losses(&crd.body, stored, true).iter().any(|loss| !matches!(loss.how, How::Doubtful { .. }));
        let state = match &stored {
            None => "is not in the cluster",
            Some(stored) if !self.is_amended(stored) && differs(stored) => "stays as it was",
            Some(_) => return Ok(None),
        };
        let message = format!("Helm does not upgrade what is in crds/, so this {state}");
        Ok(Some(crd.finding(FindingType::Warning, None, &message)))
    }

    /// Whether it differs from its manifest by our own doing.
    fn is_amended(&self, stored: &Value) -> bool {
        object::kind(stored) == CRD && self.amended.contains(object::name(stored))
    }

    async fn live(&self, target: &Target<'_>) -> Result<Option<Value>> {
        match object::name(&target.body) {
            "" => Ok(None),
            _ => self.writer.read(&target.path()).await,
        }
    }

    async fn try_update(&self, target: &Target<'_>) -> Result<Written> {
        if target.manifest.is_hook() {
            // Helm makes a hook anew, and never updates it.
            let mut body = target.body.clone();
            body["metadata"]["generateName"] = "hook-".into();
            body["metadata"]["name"] = Value::Null;
            let mut answer = self.writer.try_create(&target.collection(), &body).await?;
            if let Ok(stored) = &mut answer.stored {
                stored["metadata"]["name"] = target.body["metadata"]["name"].clone();
            }
            return Ok(answer);
        }
        let patch_type = if is_built_in(&target.body) { STRATEGIC_PATCH } else { MERGE_PATCH };
        let path = format!("{}?dryRun=All", target.path());
        self.writer.send(Method::PATCH, &path, patch_type, &target.body).await
    }

    /// What is wrong in a workload's Pod itself. What it needs of the release may well be missing after a failure.
    async fn invalid_pod(&self, target: &Target<'_>, stored: &Value) -> Result<Vec<Finding>> {
        if workload::template_path(stored).is_none_or(str::is_empty) {
            return Ok(Vec::new());
        }
        let mut stored = stored.clone();
        let spec = Field::parse(workload::template_path(&stored).unwrap_or_default()).pointer() + "/spec";
        if let Some(Value::Object(spec)) = stored.pointer_mut(&spec) {
            spec.retain(|key, _| !key.starts_with("serviceAccount") && !key.ends_with("ClassName"));
        }
        self.pods().admission(target.manifest, &stored).await
    }
}
