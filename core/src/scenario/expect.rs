//! What a step, or a whole cell, is declared to come to.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Text, When};
use crate::yaml::Node;

/// What a step must come to. With none of `error`, `exitCode` and `status` it must succeed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Expect {
    /// The entry applies only if this condition holds.
    #[serde(rename = "when")]
    #[schemars(with = "Option<When>")]
    _when: Option<Node>,
    /// The server or the program must refuse with this text. A timeout or a dead cluster never counts.
    pub error: Option<Text>,
    /// The API server must warn of each of these texts, as it can from 1.19.
    pub warning: Vec<Text>,
    /// The API server must warn of nothing.
    pub no_warnings: bool,
    /// The program must print each of these texts.
    pub stdout: Vec<Text>,
    /// The program must end with this code.
    pub exit_code: Option<i32>,
    /// The answer must have this HTTP status.
    pub status: Option<u16>,
    /// The answer must have each of these texts.
    pub body: Vec<Text>,
    /// The server must drop these fields of a patch, such as `spec.typo`, and no others.
    pub dropped: Vec<Text>,
}

impl Expect {
    pub(crate) fn wants_failure(&self) -> bool {
        self.error.is_some()
            || self.exit_code.is_some_and(|code| code != 0)
            || self.status.is_some_and(|code| code >= 300)
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.error.iter().chain(&self.warning).chain(&self.stdout).chain(&self.body).chain(&self.dropped)
    }

    pub(super) fn checks_nothing(&self) -> bool {
        self.texts().next().is_none() && !self.no_warnings && self.exit_code.is_none() && self.status.is_none()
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
    #[serde(rename = "when")]
    #[schemars(with = "Option<When>")]
    _when: Option<Node>,
    /// The `name` of the step that fails.
    pub step: String,
    /// Part of what the software said in failing, or `timed out`.
    pub error: Text,
    /// What the bug is, for the reports.
    pub reason: String,
    pub logs: Option<LogEvidence>,
}

/// A bug that is known, and that shows in tests of a suite. Each such entry that matches applies.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownTest {
    #[serde(rename = "when")]
    #[schemars(with = "Option<When>")]
    _when: Option<Node>,
    /// A test's name, or the parts of it after a `/`. `*` stands for any text.
    pub test: String,
    /// What the bug is, for the reports.
    pub reason: String,
    /// Part of the test's message or output.
    pub error: Option<Text>,
    /// The `name` of the `suite` step. The default is any.
    pub step: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogEvidence {
    /// The name of a `start` step, or a target with Pods.
    pub of: String,
    pub contains: Text,
}

/// A key of `expect` that only some verbs can answer. Every verb takes `error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Warning,
    NoWarnings,
    Stdout,
    ExitCode,
    Status,
    Body,
    Dropped,
}

impl Answer {
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::NoWarnings => "noWarnings",
            Self::Stdout => "stdout",
            Self::ExitCode => "exitCode",
            Self::Status => "status",
            Self::Body => "body",
            Self::Dropped => "dropped",
        }
    }
}
