//! One run of Helm, and the history that it starts from.

use std::ffi::OsString;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use kubematrix_core::health::Unready;
use kubematrix_core::object;
use kubematrix_core::release::{Manifest, workload};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Attempt, Deployer, hooks};
use crate::api::{ApiError, segment, tolerating};
use crate::release::chart::RELEASE;
use crate::step::check::install::Installer;
use crate::tools::helm::{Deed, Helm, Order, Record, Trouble};

/// How often Helm is run while the server has no time for it, and how long the server gets to recover.
const OVERLOADED_TRIES: u32 = 3;
const RECOVERY: Duration = Duration::from_secs(5);

/// How a run of Helm ended.
pub enum HelmEnd {
    Done,
    /// With Helm's error.
    Refused(String),
    /// On a real node, a hook's Job or Pod has failed.
    HookFailed {
        said: String,
        hook: Value,
        why: Unready,
    },
    /// Helm was stopped, since it would have waited for this hook's Job or Pod until it timed out.
    Stuck(Value),
}

impl Deployer<'_> {
    /// What is the cluster's fault, and not the chart's, is an error.
    pub async fn run(
        &self,
        installer: &Installer<'_>,
        helm: &Helm,
        deed: Deed<'_>,
        flags: &[OsString],
    ) -> Result<HelmEnd> {
        let mut order = Order { deed, release: RELEASE, namespace: self.namespace, flags: flags.into() };
        if matches!(deed, Deed::Install(_)) {
            // `--replace` changes nothing but a second try.
            order.flags.push("--replace".into());
            // Helm 4 would label a namespace that exists, and no reset could undo that to `default`.
            if !self.has_namespace().await? {
                order.flags.push("--create-namespace".into());
            }
        }
        if matches!(deed, Deed::Install(_) | Deed::Upgrade(_)) {
            order.flags.extend(helm.moving(&self.cell.shell, &installer.addresses.moved)?);
        }
        let mut tries = 0;
        loop {
            let mut command = helm.command(&self.cell.shell, &order)?;
            let ended = CancellationToken::new();
            let mut attending = pin!(hooks::attend(self.cell, &installer.writer, &ended));
            let reply = tokio::select! {
                reply = helm.finish(&mut command) => reply?,
                attended = &mut attending => return Ok(HelmEnd::Stuck(attended?.stuck.context("no hook is stuck")?)),
                why = hooks::held_claim(&installer.writer.api, deed.name()) => return Ok(HelmEnd::Refused(why?)),
            };
            ended.cancel();
            let failures = if self.simulates_hooks() { Vec::new() } else { attending.await?.failures };
            let Some(said) = reply.refusal else { return Ok(HelmEnd::Done) };
            if let Some((hook, why)) = failures.into_iter().rfind(|(hook, _)| said.contains(object::name(hook))) {
                return Ok(HelmEnd::HookFailed { said, hook, why });
            }
            tries += 1;
            match Trouble::in_refusal(&said) {
                Some(Trouble::Overloaded) if tries < OVERLOADED_TRIES => tokio::time::sleep(RECOVERY).await,
                Some(Trouble::GaveUp) if !self.simulates_hooks() => return Ok(HelmEnd::Refused(said)),
                Some(_) => bail!("helm {} could not finish: {said}", deed.name()),
                None => return Ok(HelmEnd::Refused(said)),
            }
        }
    }

    /// Removes what a failed install has left, so that it is not held against the next chart.
    pub async fn clear_away(&self, failed: &Attempt) -> Result<()> {
        let api = self.cell.lease.api();
        let is_left = |manifest: &&Manifest| !manifest.is_in_crds() && !object::name(&manifest.body).is_empty();
        for body in failed.written().into_iter().filter(is_left).map(|manifest| &manifest.body) {
            // These take long to go, and Helm adopts them.
            let is_slow =
                matches!(object::kind(body), "Namespace" | "CustomResourceDefinition" | "PersistentVolumeClaim");
            let resource = api.resource(object::api_version(body), object::kind(body)).await;
            if let Some(resource) = resource.ok().filter(|_| !is_slow) {
                let namespace = workload::namespace_of(body, self.namespace);
                match api.delete(&resource.path(namespace, object::name(body)), json!({"gracePeriodSeconds": 0})).await
                {
                    Ok(_) | Err(ApiError::Refused { .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }

    async fn has_namespace(&self) -> Result<bool> {
        let path = format!("/api/v1/namespaces/{}", segment(self.namespace));
        Ok(tolerating(404, self.cell.lease.api().get(&path).await)?.is_some())
    }

    fn secrets(&self) -> String {
        format!("/api/v1/namespaces/{}/secrets", segment(self.namespace))
    }

    /// Oldest first.
    pub async fn records(&self) -> Result<Vec<Value>> {
        Ok(Record::secrets_of(&self.cell.lease.api(), self.namespace, RELEASE).await?)
    }

    /// Every chart has the same release name, so Helm is shown only the history of the one at hand.
    pub async fn restore_history(&self, history: &[Value]) -> Result<()> {
        let api = self.cell.lease.api();
        let present = self.records().await?;
        if present == history {
            return Ok(());
        }
        for record in present {
            api.delete(&format!("{}/{}", self.secrets(), object::name(&record)), json!({})).await?;
        }
        for mut record in history.iter().cloned() {
            record["metadata"] = json!({"name": object::name(&record), "labels": record["metadata"]["labels"]});
            api.create(&self.secrets(), &record).await?;
        }
        Ok(())
    }
}
