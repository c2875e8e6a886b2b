//! Groups failed and broken cells by what went wrong.

use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use super::text;
use crate::results::{CellResult, Results, RowKind, Status, StepResult};

/// The cells that went wrong in one way. The first stands for them all.
pub struct Cause<'a> {
    pub cells: Vec<&'a CellResult>,
}

/// What differs between two occurrences of one fault.
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]+Z?",
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        r"kubematrix-[0-9a-f]{6}\b",
        r"\b(kuttl|chainsaw)(-[a-z0-9]+){2,3}/",
        r"(127\.0\.0\.1|localhost):[0-9]+",
        r"\b[0-9]+(\.[0-9]+)? ?m?s\b",
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the patterns are valid")
});

/// Failures come before errors, and otherwise the plan's order holds.
pub fn group(results: &Results) -> Vec<Cause<'_>> {
    let mut groups: IndexMap<(Status, String), Vec<&CellResult>> = IndexMap::new();
    // A suite that failed only through its tests leaves it to their rows to say why.
    let has_a_cause = |cell: &&CellResult| match cell.status {
        Status::Failed => cell.failed_suite.is_none(),
        Status::Error => cell.kind == RowKind::Scenario,
        _ => false,
    };
    for cell in results.cells.iter().filter(has_a_cause) {
        let diff = failing_step(cell).map_or("", |step| &step.diff);
        let cause = format!("{}\n{diff}", without_step(cell));
        groups.entry((cell.status, fingerprint(cell, &cause))).or_default().push(cell);
    }
    groups.sort_by_key(|(status, _), _| *status);
    groups.into_values().map(|cells| Cause { cells }).collect()
}

/// A cell's message from where a step's own words begin, since one fault may show at steps of different names.
fn without_step(cell: &CellResult) -> &str {
    let failed = cell.steps.iter().filter(|step| step.status != Status::Passed && !step.message.is_empty());
    let start = failed.filter_map(|step| cell.message.find(&step.message)).min();
    &cell.message[start.unwrap_or(0)..]
}

/// A cell's text without what is particular to that cell.
pub(crate) fn fingerprint(cell: &CellResult, text: &str) -> String {
    let mut text = text.to_owned();
    for version in cell.version.iter().map(ToString::to_string).chain([cell.kubernetes.to_string()]) {
        text = text.replace(&version, "");
    }
    INCIDENTAL.replace_all(&text, "").into_owned()
}

/// The step that decided the cell. A later one that failed is in `finally`.
pub(crate) fn failing_step(cell: &CellResult) -> Option<&StepResult> {
    cell.steps.iter().find(|step| matches!(step.status, Status::Failed | Status::Error | Status::KnownFailure))
}

impl<'a> Cause<'a> {
    pub fn first(&self) -> &'a CellResult {
        self.cells[0]
    }

    pub fn places(&self) -> Vec<String> {
        text::places(self.cells.iter().copied())
    }

    /// Where the failing steps are written.
    pub(crate) fn locations(&self) -> IndexSet<&'a str> {
        let steps = self.cells.iter().filter_map(|cell| failing_step(cell));
        steps.map(|step| step.location.as_str()).filter(|location| !location.is_empty()).collect()
    }
}
