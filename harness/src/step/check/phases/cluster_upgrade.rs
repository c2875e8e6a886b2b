//! `cluster-upgrade`: whether Helm can still upgrade a release once the cluster has lost an API in its record.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use kubematrix_core::object;
use kubematrix_core::release::{Finding, Manifest};
use kubematrix_core::version::Version;
use parking_lot::Mutex;

use crate::api::Discovery;
use crate::step::check::trial::Trial;
use crate::tools::helm::Deed;

/// What the versions that this run has seen serve. It spares the upgrades that could show nothing.
static SERVED: Mutex<BTreeMap<Version, Arc<Discovery>>> = Mutex::new(BTreeMap::new());

/// Whether it is of a built-in API that a version does not serve.
fn is_lacking(Manifest { body, .. }: &Manifest, served: &Discovery) -> bool {
    let (api_version, kind) = (object::api_version(body), object::kind(body));
    object::is_built_in(api_version)
        && !served.resources.iter().any(|it| it.api_version == api_version && it.kind == kind)
}

/// Kubernetes removes only alpha and beta APIs.
fn may_be_removed(Manifest { body, .. }: &Manifest) -> bool {
    let api_version = object::api_version(body);
    object::is_built_in(api_version) && (api_version.contains("alpha") || api_version.contains("beta"))
}

impl Trial<'_> {
    pub(super) async fn upgrade_cluster(&mut self) -> Result<Option<Vec<Finding>>> {
        self.remember_what_is_served().await?;
        let Some(next) = self.cell.checks.hop else { return Ok(None) };
        let known = SERVED.lock().get(&next).cloned();
        let is_at_risk = |it: &Manifest| known.as_ref().map_or(may_be_removed(it), |served| is_lacking(it, served));
        if !self.attempts.iter().any(|attempt| attempt.managed().any(is_at_risk)) {
            return Ok(None);
        }
        self.require_installed_charts()?;
        self.cell.lease.upgrade(next).await?;
        self.installer.writer.api = self.cell.api();
        let served = self.remember_what_is_served().await?;

        let mut findings = None;
        for at in 0..self.attempts.len() {
            let chart = self.attempts[at].chart.clone();
            if !self.attempts[at].managed().any(|manifest| is_lacking(manifest, &served)) {
                continue;
            }
            // A chart that the next minor does not take at all has its finding there.
            let fresh = self.render(&chart, &self.values).await?;
            let is_installed =
                |manifest: &&Manifest| !manifest.hook_events().iter().any(|event| event.starts_with("test"));
            if fresh.refusal.is_some() || fresh.manifests.iter().filter(is_installed).any(|it| is_lacking(it, &served))
            {
                continue;
            }
            let what = format!("once the cluster has been upgraded to 1.{}, an upgrade to the same chart", next.minor);
            let stuck = self.helm(at, Deed::Upgrade(&chart.ready), &what).await?;
            findings.get_or_insert_with(Vec::new).extend(stuck);
        }
        Ok(findings)
    }

    async fn remember_what_is_served(&self) -> Result<Arc<Discovery>> {
        let served = self.cell.api().discovery().await?;
        SERVED.lock().insert(self.cell.version(), served.clone());
        Ok(served)
    }
}
