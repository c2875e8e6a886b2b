//! Runs of Helm on a release that it has installed.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use kubematrix_core::object;
use serde_json::json;

use super::{Attempt, Deployer, HelmEnd, hooks, remedy};
use crate::step::check::install::Installer;
use crate::tools::helm::{Deed, Helm};

impl Deployer<'_> {
    /// Returns why Helm failed, if it did. A failure leaves the release's history as it was, so that it does not stand
    /// in the way of the next phase.
    pub async fn act(
        &self,
        installer: &mut Installer<'_>,
        release: &mut Attempt,
        helm: &Helm,
        deed: Deed<'_>,
        flags: &[OsString],
    ) -> Result<Option<String>> {
        let lease = self.cell.lease;
        let mut remedied = Vec::new();
        loop {
            lease.settler.await_schemas(&*lease.cluster, lease.access().version).await?;
            self.restore_history(&release.records).await?;
            let end = self.run(installer, helm, deed, flags).await?;
            installer.adopt(&release.rendered).await?;
            match end {
                HelmEnd::Done => {
                    release.records = self.records().await?;
                    return Ok(None);
                }
                HelmEnd::Refused(said) if remedy(installer, &said, &release.rendered).await? => {
                    ensure!(!remedied.contains(&said), "Helm needs what this cluster cannot give it: {said}");
                    remedied.push(said);
                }
                HelmEnd::Refused(said) => return Ok(Some(said)),
                HelmEnd::HookFailed { said, why, .. } => return Ok(Some(format!("{said}\n{why}"))),
                HelmEnd::Stuck(hook) => {
                    let why = hooks::why_stuck(self.cell, &installer.writer, &hook).await;
                    let api = lease.api();
                    let resource = api.resource(object::api_version(&hook), object::kind(&hook)).await?;
                    api.delete(&resource.path_of(&hook), json!({"gracePeriodSeconds": 0})).await?;
                    return Ok(Some(format!(
                        "Helm waits until it times out for the hook {}: {}",
                        object::title(&hook),
                        why?
                    )));
                }
            }
        }
    }
}
