//! What a run found. This is the stored format of `results.json`, from which every report is rendered.

mod cell;
mod probe;
mod shard;
mod succession;

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

pub use self::cell::{ApiCall, Apis, CellResult, NodeKind, Reason, RowKind, Status, StepResult, TestResult};
pub use self::probe::{Outage, ProbeResult};
pub use self::shard::Shard;
pub use self::succession::{Succession, succession};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    pub format_version: u32,
    /// The same for every shard of one plan, on any machine.
    pub plan_id: String,
    /// A digest of what the plan's scenarios say. Results from before there was one have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_id: Option<String>,
    /// None in results from before it was recorded, and where the project has too many files to tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectState>,
    pub shard: Option<Shard>,
    pub strict: bool,
    /// False if the run stopped before every cell had its turn.
    pub complete: bool,
    /// A later command was given this folder, and has left no results of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    pub started_at: jiff::Timestamp,
    pub seconds: f64,
    /// Backends that were preferred but could not be used, each with the reason.
    #[serde(default)]
    pub passed_over: Vec<String>,
    /// The shards that `report` was not given. Their cells are absent. A run leaves this empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_shards: Vec<Shard>,
    /// Only some of the project's scenarios were chosen, so the run cannot show that a version is supported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered: bool,
    /// What a merge found doubtful about its input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub cells: Vec<CellResult>,
}

/// The project as a run found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectState {
    /// A digest of the files that every checkout has, by which runs on different machines are compared.
    pub sources: String,
    /// A digest of all that a test may read, by which `--only-failed` tells whether anything has changed.
    pub files: String,
    /// The files that are left out of `files`, because runs write them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub written: BTreeSet<String>,
}

/// How a command ends, short of an interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    Failed = 1,
    BadInput = 2,
    Broken = 3,
}

impl Results {
    /// A whole run that has only started.
    pub fn begun(plan_id: String, started_at: jiff::Timestamp, cells: Vec<CellResult>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            plan_id,
            content_id: None,
            project: None,
            shard: None,
            strict: false,
            complete: false,
            superseded: false,
            started_at,
            seconds: 0.0,
            passed_over: Vec::new(),
            missing_shards: Vec::new(),
            filtered: false,
            notes: Vec::new(),
            cells,
        }
    }

    pub(crate) fn without_cells(&self) -> Self {
        Self {
            plan_id: self.plan_id.clone(),
            content_id: self.content_id.clone(),
            project: self.project.clone(),
            notes: self.notes.clone(),
            passed_over: self.passed_over.clone(),
            missing_shards: self.missing_shards.clone(),
            cells: Vec::new(),
            ..*self
        }
    }

    pub(crate) fn ended_at(&self) -> jiff::Timestamp {
        let length = jiff::SignedDuration::try_from_secs_f64(self.seconds).unwrap_or_default();
        self.started_at.checked_add(length).unwrap_or(self.started_at)
    }

    /// Whether these ended later, by more than the rounding of a merge.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.ended_at().duration_since(other.ended_at()) > jiff::SignedDuration::from_millis(1)
    }

    /// Whether the two are known to have tested different states of the project.
    pub(crate) fn has_other_sources_than(&self, other: &Self) -> bool {
        self.project.as_ref().zip(other.project.as_ref()).is_some_and(|(own, theirs)| own.sources != theirs.sources)
    }

    /// Why the run cannot count as fine although no single cell says so.
    pub fn problem(&self) -> Option<&'static str> {
        if self.superseded {
            Some("the latest run ended before it had results, and those of the run before it are superseded")
        } else if !self.missing_shards.is_empty() {
            Some("a shard is missing")
        } else if !self.complete {
            Some("the run is incomplete")
        } else if self.strict && !self.passed_over.is_empty() {
            Some("a preferred backend could not be used, which --strict does not allow")
        } else if self.shard.is_some_and(|shard| shard.count > 1) {
            // One shard may well hold only skipped cells; `report` judges the whole.
            None
        } else if self.filtered && self.cells.is_empty() {
            // No release had changed.
            None
        } else if !self.cells.iter().any(|cell| cell.status.ran()) {
            Some("no cell ran")
        } else if self.has_row_without_verdict() {
            Some("a release got no verdict on any version")
        } else {
            None
        }
    }

    /// Whether a command's own row was unavailable or inconclusive on every version.
    fn has_row_without_verdict(&self) -> bool {
        let mut has_verdict: HashMap<(String, &str), bool> = HashMap::new();
        for cell in self.cells.iter().filter(|cell| !cell.subject.is_empty()) {
            let lacks_one = cell.status == Status::Unavailable || cell.is_inconclusive();
            *has_verdict.entry((cell.title(), &cell.subject)).or_default() |= !lacks_one;
        }
        has_verdict.values().any(|has| !has)
    }

    /// The exit code of every command that runs cells, and of `report`.
    pub fn exit(&self) -> Exit {
        let any = |exit| self.cells.iter().any(|cell| cell.exit(self.strict) == exit);
        if any(Exit::Failed) && !self.superseded {
            Exit::Failed
        } else if any(Exit::Broken) || self.problem().is_some() {
            Exit::Broken
        } else {
            Exit::Fine
        }
    }
}
