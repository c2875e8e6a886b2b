//! The phases of a release that `check` followed, as rows under the release's own.

use std::collections::BTreeMap;

use serde::Serialize;

use super::view::{GridCell, id};
use crate::release::{PhaseResult, Verdict};
use crate::report::grid::Row;
use crate::report::text;
use crate::results::{CellResult, Status};

#[derive(Serialize)]
pub struct PhaseRow {
    title: String,
    /// None where the phase does not apply.
    cells: Vec<Option<GridCell>>,
}

pub fn rows(row: &Row) -> Vec<PhaseRow> {
    // By the number of the `check` step, and then in the order of a release's life.
    let mut phases: BTreeMap<_, Vec<Option<GridCell>>> = BTreeMap::new();
    for (column, cell) in row.cells.iter().enumerate() {
        let Some(cell) = cell else { continue };
        for (number, check) in (1..).zip(&cell.checks) {
            for result in &check.phases {
                let empty = || row.cells.iter().map(|_| None).collect();
                phases.entry((number, result.phase)).or_insert_with(empty)[column] = Some(shown(row, cell, result));
            }
        }
    }
    let has_several_checks = phases.keys().any(|(number, _)| *number > 1);
    let mut rows = Vec::new();
    for ((number, phase), cells) in phases {
        let title = if has_several_checks { format!("check {number}: {}", phase.name()) } else { phase.name() };
        rows.push(PhaseRow { title, cells });
    }
    rows
}

fn shown(row: &Row, cell: &CellResult, result: &PhaseResult) -> GridCell {
    let (status, word) = match result.verdict {
        Verdict::Works => (Status::Passed, "works"),
        Verdict::Unknown => (Status::Error, "unknown"),
        Verdict::Degraded => (Status::KnownFailure, "degraded"),
        Verdict::Fails => (Status::Failed, "fails"),
    };
    let (symbol, remark) = if status == Status::Passed { (text::symbol(status), None) } else { ("", Some(word)) };
    let status = if status == Status::Passed && cell.stale { text::looks_like(cell) } else { status };
    GridCell { id: id(&row.title, cell), status, word, symbol, remark }
}
