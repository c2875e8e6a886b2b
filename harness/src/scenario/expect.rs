//! What a step, or a whole cell, is declared to come to.

use schemars::JsonSchema;
use serde::Deserialize;

use super::when::Conditional;
use super::{Text, When};

/// What a step must come to. With none of `error`, `exitCode` and `status` it must succeed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Expect {
    when: Option<When>,
    /// The step must be refused with this. A timeout or a dead cluster never counts.
    pub error: Option<Text>,
    /// The server must warn of each of these.
    pub warning: Vec<Text>,
    pub no_warnings: bool,
    pub stdout: Vec<Text>,
    pub exit_code: Option<i32>,
    /// The HTTP status.
    pub status: Option<u16>,
    pub body: Vec<Text>,
}

impl Expect {
    pub fn wants_failure(&self) -> bool {
        self.error.is_some()
            || self.exit_code.is_some_and(|code| code != 0)
            || self.status.is_some_and(|code| code >= 300)
    }

    /// Whether it is about how a program ends.
    pub fn wants_exit(&self) -> bool {
        self.error.is_some() || self.exit_code.is_some()
    }
}

/// A bug that is known. The cell must fail in just this way.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    when: Option<When>,
    /// The `name` of the step that fails.
    pub step: String,
    /// Part of its message.
    pub error: Text,
    /// What the bug is, for the reports.
    pub reason: String,
    pub logs: Option<LogEvidence>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogEvidence {
    /// The name of a `start` step, or a target with Pods.
    pub of: String,
    pub contains: Text,
}

impl Conditional for Expect {
    fn when(&self) -> Option<&When> {
        self.when.as_ref()
    }
}

impl Conditional for KnownFailure {
    fn when(&self) -> Option<&When> {
        self.when.as_ref()
    }
}
