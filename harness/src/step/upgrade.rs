//! `upgradeCluster`: in place, one minor at a time.

use anyhow::Context as _;

use tokio::time::{Instant, sleep};

use super::{Call, Cell, Failure, Halt, Outcome, start};
use crate::cluster::audit::Cursor;
use crate::scenario::verbs::UpgradeCluster;

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, upgrade: &UpgradeCluster) -> Result<Outcome, Halt> {
    let from = cell.lease.access().version;
    let hops = upgrade.upgrade_cluster.hops(from.into());
    for hop in hops.ok_or_else(|| Failure::new(format!("on {from} this would be a downgrade")))? {
        let to = *cell
            .hops
            .get(&hop)
            .with_context(|| format!("the upgrade to {hop} was not known when the run was planned"))?;
        let outage = cell.programs.outage();
        cell.lease.upgrade(to).await.with_context(|| format!("the upgrade to {to} failed"))?;
        if cell.programs.any_running() {
            // A program may notice only now that it has lost its connection. Once started again, it has to come up.
            sleep(start::GRACE).await;
            drop(outage);
            sleep(start::GRACE).await;
            let limit = cell.variant.step_timeout.min(call.deadline - Instant::now());
            start::until_ready(cell, &Call { limit, deadline: Instant::now() + limit, ..*call }).await?;
        }
    }
    let to = cell.lease.access().version;
    cell.vars.set_kubernetes(to.minor);
    cell.unchecked = Cursor::at_end(cell.lease.cluster.audit_log().as_deref());
    Ok(Outcome::said(format!("{from} → {to}")))
}
