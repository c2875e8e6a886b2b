//! What a scenario's `cluster` key can change about its cluster.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::catalog;
use crate::scenario::Skew;
use crate::version::Wanted;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub feature_gates: BTreeMap<String, bool>,
    /// Flag names, without dashes, and their values.
    pub api_server_args: BTreeMap<String, String>,
    /// Nodes beside the control plane's, which takes ordinary Pods only if there are none.
    pub workers: u32,
    /// Merged into the generated kind configuration. Other backends ignore it.
    pub kind_config: Option<Value>,
    pub webhooks: Webhooks,
    /// The kubelet to start with, in place of the version's own.
    pub kubelet: Option<Skew>,
}

/// What becomes of admission webhooks whose Pods cannot run, because the node is simulated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Webhooks {
    /// They are called, and fail.
    #[default]
    Call,
    /// They are switched off.
    Ignore,
    /// The same, in a scenario that starts programs, which may serve some of them.
    #[serde(skip)]
    IgnoreUnserved,
}

impl Settings {
    /// The value of `--feature-gates`, if any gate is set.
    pub fn gates(&self) -> Option<String> {
        let gates: Vec<String> = self.feature_gates.iter().map(|(name, on)| format!("{name}={on}")).collect();
        (!gates.is_empty()).then(|| gates.join(","))
    }

    /// Adds what `check` needs: dry runs, and no calls of webhooks whose Pods do not run.
    pub(crate) fn allow_checks(&mut self, version: Option<Wanted>) {
        self.webhooks = Webhooks::Ignore;
        if version.is_some_and(|version| catalog::behaviour().gates_dry_run.overlaps(version)) {
            self.feature_gates.insert("DryRun".into(), true);
        }
    }

    /// Whether the user has taken the audit log over, so that it no longer holds what the harness relies on.
    pub fn overrides_audit(&self) -> bool {
        self.api_server_args.keys().any(|flag| flag.starts_with("audit-"))
    }
}
