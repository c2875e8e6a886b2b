//! `upgradeCluster`: in place, one minor at a time.

use anyhow::Context as _;

use super::{Cell, Failure, Halt, Outcome};
use crate::cluster::audit::Cursor;
use crate::scenario::verbs::UpgradeCluster;

pub async fn run(cell: &mut Cell<'_>, upgrade: &UpgradeCluster) -> Result<Outcome, Halt> {
    let from = cell.lease.access().version;
    let hops = upgrade.upgrade_cluster.hops(from.into());
    for hop in hops.ok_or_else(|| Failure::new(format!("on {from} this would be a downgrade")))? {
        let to = *cell
            .hops
            .get(&hop)
            .with_context(|| format!("the upgrade to {hop} was not known when the run was planned"))?;
        let outage = cell.programs.outage();
        cell.lease.upgrade(to).await.with_context(|| format!("the upgrade to {to} failed"))?;
        outage.end().await;
    }
    let to = cell.lease.access().version;
    cell.vars.set_kubernetes(to.minor);
    cell.unchecked = Cursor::at_end(cell.lease.cluster.audit_log().as_deref());
    Ok(Outcome::said(format!("{from} → {to}")))
}
