//! The results of `check` as text, JSON, JUnit and GitHub annotations.

mod github;
mod junit;
mod sentence;
#[cfg(test)]
mod tests;
mod text;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::sentence::sentence;
use super::assessment::unrun_phases;
use super::{Assessment, Fetched, Finding, PhaseResult, Verdict};
use crate::report::text::{count, one_line, ranges, some_of};
use crate::results::{CellResult, Exit, NodeKind, Results, Status};
use crate::version::{Version, Wanted};

/// The axis of a row of `--each-values`.
pub const VALUES_AXIS: &str = "values";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Junit,
    /// Annotations for GitHub Actions
    Github,
}

/// One cell of a run of `check`, as its JSON has it.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// The row's path, under `--each`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The row's file of values, under `--each-values`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<String>,
    pub kubernetes: Wanted,
    /// What the server reported; none if there was no server.
    pub version: Option<Version>,
    pub verdict: Verdict,
    pub optional: bool,
    pub backend: Option<String>,
    pub node: Option<NodeKind>,
    pub objects: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    /// Why the harness could not finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub notes: Vec<String>,
    pub caveats: Vec<String>,
    /// Whether the chart's `kubeVersion` allows the version, if that was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<bool>,
    pub findings: Vec<Finding>,
    pub phases: Vec<PhaseResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fetched: Vec<Fetched>,
    #[serde(skip)]
    pub exit: Exit,
}

impl Entry {
    /// An entry for each cell. With `names_releases`, a cell's scenario is the name of its release.
    pub fn all(results: &Results, names_releases: bool) -> Vec<Self> {
        results.cells.iter().map(|cell| Self::of(cell, results.strict, names_releases)).collect()
    }

    fn of(cell: &CellResult, strict: bool, names_releases: bool) -> Self {
        // A cell may also go wrong after its check.
        let is_the_verdict = |check: &&Assessment| match check.verdict {
            Verdict::Works => matches!(cell.status, Status::Passed | Status::Flaky),
            Verdict::Unknown => cell.is_inconclusive(),
            Verdict::Degraded | Verdict::Fails => cell.status == Status::Failed,
        };
        let assessment = cell.checks.last().filter(is_the_verdict);
        let unavailable = (cell.status == Status::Unavailable).then(|| cell.message.clone());
        let mut error = None;
        if assessment.is_none() && unavailable.is_none() {
            let stopped = cell.steps.iter().rfind(|step| step.status != Status::Passed);
            error = Some(stopped.map_or(&cell.message, |step| &step.message).clone());
        }
        let Assessment { verdict, objects, mut notes, caveats, findings, phases, fetched } =
            assessment.cloned().unwrap_or_default();
        if cell.status == Status::Flaky {
            notes.push(format!("it is flaky: it {}", cell.message));
        }
        let has_server = cell.version.is_some();
        Self {
            release: names_releases.then(|| cell.scenario.clone()),
            values: cell.axes.get(VALUES_AXIS).cloned(),
            kubernetes: cell.kubernetes,
            version: cell.version,
            verdict,
            optional: cell.optional,
            backend: cell.backend.clone().filter(|_| has_server),
            node: cell.node.filter(|_| has_server),
            objects,
            unavailable,
            error,
            notes,
            caveats,
            declared: None,
            findings,
            phases,
            fetched,
            exit: cell.exit(strict),
        }
    }

    /// The row's name, such as `charts/web[ci/ha-values.yaml]`. It is empty if the run has no rows.
    pub fn row(&self) -> String {
        match (&self.release, &self.values) {
            (Some(release), Some(values)) => format!("{release}[{values}]"),
            (Some(name), None) | (None, Some(name)) => name.clone(),
            (None, None) => String::new(),
        }
    }

    /// Why it has no verdict, or else how many objects and findings it has.
    fn tally(&self) -> String {
        if let Some(why) = self.error.as_ref().or(self.unavailable.as_ref()) {
            return why.clone();
        }
        let mut parts = vec![count(self.objects, "object")];
        for same in self.findings.chunk_by(|a, b| a.kind == b.kind) {
            let label = same[0].label();
            parts.push(if label == "warning" { count(same.len(), &label) } else { format!("{} {label}", same.len()) });
        }
        parts.join(", ")
    }

    /// Its notes, and a line for each phase that could not be run.
    fn remarks(&self) -> Vec<String> {
        let mut remarks = self.notes.clone();
        remarks.extend(unrun_phases(self.verdict, &self.phases));
        remarks
    }
}

/// How the entries are shown.
pub struct Look {
    pub format: Format,
    pub colour: bool,
    /// When the run began.
    pub started_at: jiff::Timestamp,
}

pub fn render(entries: &[Entry], look: &Look) -> Result<String> {
    match look.format {
        Format::Text => Ok(text::write(entries, look.colour)?),
        Format::Json => as_json(entries),
        Format::Junit => junit::write(entries, look.started_at),
        Format::Github => Ok(github::write(entries)?),
    }
}

fn as_json(entries: &[Entry]) -> Result<String> {
    let mut versions = Vec::new();
    for entry in entries {
        let mut version = serde_json::to_value(entry)?;
        // Two runs of the same input print the same, so that people can compare them.
        remove_from_items(&mut version["phases"], "seconds");
        remove_from_items(&mut version["findings"], "weight");
        versions.push(version);
    }
    let report = json!({"formatVersion": 1, "summary": sentence(entries), "versions": versions});
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}

fn remove_from_items(list: &mut Value, key: &str) {
    for item in list.as_array_mut().into_iter().flatten() {
        if let Some(fields) = item.as_object_mut() {
            fields.shift_remove(key);
        }
    }
}

/// The rows in brackets, or nothing if the run has no rows.
fn in_rows(rows: Vec<String>) -> String {
    if rows == [""] { String::new() } else { format!(" ({})", one_line(&some_of(rows, 3, ", "))) }
}

/// Each finding once, with the versions and rows that have it, so that what differs between them stands out.
fn across_versions(entries: &[Entry]) -> Vec<(&Finding, String)> {
    let mut versions_by_row = IndexMap::new();
    for entry in entries {
        for finding in &entry.findings {
            let Finding { kind, file, line, object, namespace, field, message, .. } = finding;
            let key = (kind, file, line, object, namespace, field, message);
            let (_, versions) = versions_by_row.entry((key, entry.row())).or_insert((finding, Vec::new()));
            versions.push(entry.kubernetes);
        }
    }
    let mut rows_by_versions = IndexMap::new();
    for ((key, row), (finding, versions)) in versions_by_row {
        let (_, rows) = rows_by_versions.entry((key, ranges(versions))).or_insert((finding, Vec::new()));
        rows.push(row);
    }
    rows_by_versions.sort_keys();
    let mut placed = Vec::new();
    for ((_, versions), (finding, rows)) in rows_by_versions {
        placed.push((finding, versions + &in_rows(rows)));
    }
    placed
}

/// What to say if a node was simulated.
fn simulation(entries: &[Entry]) -> Option<&'static str> {
    let is_simulated = entries.iter().any(|entry| entry.node == Some(NodeKind::Simulated));
    is_simulated.then_some("The API servers were real; the node was simulated, so no image ran.")
}

fn caveats(entries: &[Entry]) -> IndexSet<&String> {
    entries.iter().flat_map(|entry| &entry.caveats).collect()
}
