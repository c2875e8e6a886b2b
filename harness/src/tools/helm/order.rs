//! Helm's commands that act on a release in a cluster.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use kubematrix_core::scenario::verbs::Revision;
use tokio::process::Command;

use super::Helm;
use crate::tools::Shell;

/// What is done to a release. The paths are charts.
#[derive(Clone, Copy, Debug)]
pub enum Deed<'a> {
    Install(&'a Path),
    Upgrade(&'a Path),
    InstallOrUpgrade(&'a Path),
    Rollback(Revision),
    Uninstall,
    Test,
}

pub struct Order<'a> {
    pub deed: Deed<'a>,
    pub release: &'a str,
    pub namespace: &'a str,
    /// Values and other flags.
    pub flags: Vec<OsString>,
}

impl Deed<'_> {
    /// Helm's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Install(_) => "install",
            Self::Upgrade(_) | Self::InstallOrUpgrade(_) => "upgrade",
            Self::Rollback(_) => "rollback",
            Self::Uninstall => "uninstall",
            Self::Test => "test",
        }
    }
}

impl Order<'_> {
    fn has_flag(&self, names: &[&str]) -> bool {
        let is_named = |flag: &OsString| names.iter().any(|name| flag.to_string_lossy().starts_with(name));
        self.flags.iter().any(is_named)
    }
}

impl Helm {
    pub(crate) fn command(&self, shell: &Shell<'_>, order: &Order<'_>) -> Result<Command> {
        let mut command = self.aimed(shell, order.namespace)?;
        command.args([order.deed.name(), order.release]);
        match order.deed {
            Deed::Install(chart) | Deed::Upgrade(chart) => command.arg(chart),
            Deed::InstallOrUpgrade(chart) => command.arg(chart).arg("--install"),
            Deed::Rollback(Revision::Number(number)) => command.arg(number.to_string()),
            Deed::Rollback(Revision::Previous) | Deed::Uninstall | Deed::Test => &mut command,
        };
        // Given no values at all, Helm would take those of the last revision.
        let upgrades = matches!(order.deed, Deed::Upgrade(_) | Deed::InstallOrUpgrade(_));
        if upgrades && !order.has_flag(&["--reuse-values", "--reset-"]) {
            command.arg("--reset-values");
        }
        // Helm 4 applies on the server unless told not to, with no fallback where the server cannot.
        let writes = !matches!(order.deed, Deed::Uninstall | Deed::Test);
        if writes && !self.is_helm_3() && !order.has_flag(&["--server-side", "--force-conflicts"]) {
            command.arg("--server-side=false");
        }
        command.args(&order.flags);
        Ok(command)
    }
}
