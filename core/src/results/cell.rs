//! The result of one cell.

use std::collections::BTreeSet;
use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Exit, ProbeResult};
use crate::release::Assessment;
use crate::version::{Version, Wanted};

/// One scenario on one version, with one value of each axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CellResult {
    pub scenario: String,
    pub kubernetes: Wanted,
    #[serde(default)]
    pub axes: IndexMap<String, String>,
    /// What was asked, beyond the title: the arguments of the command that change the answer. It holds no secret.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// The next minor, if `check` was asked to upgrade the cluster to it under the release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hop: Option<Wanted>,
    /// The tests that `--test` chose. It is empty if the cell ran whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub part: Vec<String>,
    /// It was kept from a run on another state of the project.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    /// When its own run started, if that is not the one that the results name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran_at: Option<jiff::Timestamp>,
    /// Whether the cell may be `unavailable` without exit code 3, unless the run is strict.
    #[serde(default)]
    pub optional: bool,
    /// What the server reported at the cell's start; none if there was no server.
    pub version: Option<Version>,
    /// The kubelet at the cell's start, if it was not the version's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<Version>,
    pub backend: Option<String>,
    pub node: Option<NodeKind>,
    pub status: Status,
    /// Why a `skipped` or `unavailable` cell did not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default)]
    pub attempts: u32,
    /// The message of each attempt before the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_attempts: Vec<String>,
    /// What stood in for the real thing, such as a Job that was only reported as done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// What did not fail the cell but may be a fault, such as a request that was denied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// A digest of the scenario's files and matrix.toml's share in it. Results from before there was one have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_id: Option<String>,
    #[serde(default)]
    pub repro: String,
    /// The cell's folder of artifacts, relative to the output folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<String>,
    #[serde(default)]
    pub steps: Vec<StepResult>,
    /// The tests of its `suite` steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<TestResult>,
    /// Which of its `suite` steps, counted from 1, failed only because some of its tests did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_suite: Option<u32>,
    /// In a cell with a suite, the APIs of each version that the cluster had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub apis: Vec<Apis>,
    /// What each of its `check` steps found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Assessment>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<ProbeResult>,
    /// A test has passed that is declared to fail, so the cell must not be tried again.
    #[serde(skip)]
    pub defies_declaration: bool,
    /// Only the reports make cells of another kind than a scenario's.
    #[serde(skip)]
    pub kind: RowKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowKind {
    #[default]
    Scenario,
    Test,
    /// The suite reported other tests on this version, but not this one.
    UnreportedTest,
    /// The suite reported nothing on this version.
    UnreachedTest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestResult {
    pub name: String,
    pub status: Status,
    pub seconds: f64,
    pub message: String,
    pub output: String,
}

/// Built-in APIs, each spelt like `apps/v1 deployments`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Apis {
    pub on: Wanted,
    pub served: BTreeSet<String>,
    pub called: Vec<ApiCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiCall {
    pub api: String,
    /// The names of the clients.
    pub by: BTreeSet<String>,
    /// What the server itself says of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed_in: Option<Wanted>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepResult {
    pub name: String,
    pub status: Status,
    pub seconds: f64,
    /// `file:line` of the step.
    pub location: String,
    pub message: String,
    pub diff: String,
    /// The head and tail of what it printed; for a failure also Warning events and logs.
    pub output: String,
    /// The API server's warnings, without the `Warning: ` prefix.
    pub warnings: Vec<String>,
    /// What was said in refusing a step that was expected to be refused.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub refusal: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Flaky,
    Failed,
    KnownFailure,
    Skipped,
    Unavailable,
    #[default]
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// The scenario is not for this version, or none of its steps is.
    NotApplicable,
    /// It needs Pods that really run.
    NeedsContainers,
    /// It needs something else that the backend cannot do.
    Backend,
    /// No source has the cell's version.
    Version,
    /// No source has a version that the scenario upgrades to or consults.
    Hop,
    /// The cell is an `error` only because a `check` lacked something that it needed for a verdict.
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    Real,
    Simulated,
    /// The suite started its own control plane, and no cluster was booted.
    #[serde(rename = "none")]
    Absent,
}

impl Status {
    /// Whether the scenario's steps were run to a verdict.
    pub fn ran(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky | Self::Failed | Self::KnownFailure)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Flaky => "flaky",
            Self::Failed => "failed",
            Self::KnownFailure => "known-failure",
            Self::Skipped => "skipped",
            Self::Unavailable => "unavailable",
            Self::Error => "error",
        }
    }
}

impl CellResult {
    /// A cell that has not run. It is an `error` until something says otherwise.
    pub fn unrun(scenario: &str, kubernetes: Wanted, axes: IndexMap<String, String>) -> Self {
        Self {
            scenario: scenario.into(),
            kubernetes,
            axes,
            subject: String::new(),
            hop: None,
            part: Vec::new(),
            stale: false,
            ran_at: None,
            optional: false,
            version: None,
            kubelet: None,
            backend: None,
            node: None,
            status: Status::Error,
            reason: None,
            message: "the run stopped before this cell".into(),
            seconds: 0.0,
            attempts: 0,
            earlier_attempts: Vec::new(),
            caveats: Vec::new(),
            warnings: Vec::new(),
            content_id: None,
            repro: String::new(),
            artifacts: None,
            steps: Vec::new(),
            tests: Vec::new(),
            failed_suite: None,
            apis: Vec::new(),
            checks: Vec::new(),
            probes: Vec::new(),
            defies_declaration: false,
            kind: RowKind::Scenario,
        }
    }

    /// The row's name, such as `downscale[to=1]`.
    pub fn title(&self) -> String {
        if self.axes.is_empty() {
            return self.scenario.clone();
        }
        let axes: Vec<String> = self.axes.iter().map(|(name, value)| format!("{name}={value}")).collect();
        format!("{}[{}]", self.scenario, axes.join(", "))
    }

    /// What tells its row from every other: the title and the subject.
    pub fn row(&self) -> (String, String) {
        (self.title(), self.subject.clone())
    }

    /// What tells the cell from every other.
    pub fn key(&self) -> ((String, String), Wanted) {
        (self.row(), self.kubernetes)
    }

    /// Whether its status is that of the whole cell in this run, as a history needs it.
    pub fn speaks_for_its_row(&self) -> bool {
        !self.stale && (self.part.is_empty() || self.status == Status::Failed)
    }

    /// How a grid puts its status.
    pub fn status_name(&self) -> &'static str {
        match self.kind {
            RowKind::Scenario | RowKind::Test => self.status.name(),
            RowKind::UnreportedTest | RowKind::UnreachedTest => "not run",
        }
    }

    pub fn is_inconclusive(&self) -> bool {
        self.reason == Some(Reason::Inconclusive)
    }

    /// What this cell alone makes of the exit code.
    pub fn exit(&self, strict: bool) -> Exit {
        match self.status {
            Status::Failed => Exit::Failed,
            Status::Flaky if strict => Exit::Failed,
            Status::Error if self.is_inconclusive() && self.optional && !strict => Exit::Fine,
            Status::Error => Exit::Broken,
            Status::Unavailable if strict || !self.optional => Exit::Broken,
            _ => Exit::Fine,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
