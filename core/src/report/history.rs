//! The stored format of a history file: what later reports need to know of one run.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::grid::Grid;
use super::support::{Standing, Support};
use super::test_rows;
use crate::results::{CellResult, Results, Status};
use crate::version::Wanted;

pub(super) const FORMAT_VERSION: u32 = 1;

/// A cell takes one letter, because a project keeps these files for years, usually in git.
const LETTERS: [(u8, Status); 7] = [
    (b'p', Status::Passed),
    (b'r', Status::Flaky),
    (b'F', Status::Failed),
    (b'k', Status::KnownFailure),
    (b's', Status::Skipped),
    (b'u', Status::Unavailable),
    (b'E', Status::Error),
];
const ABSENT: u8 = b'.';

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastRun {
    pub(super) format_version: u32,
    pub(super) plan_id: String,
    pub(super) started_at: jiff::Timestamp,
    /// None if the run held only part of its plan, or of the project's scenarios.
    pub(super) supported: Option<Vec<Wanted>>,
    pub(super) columns: Vec<RunColumn>,
    /// Each row's title, and a letter per column.
    rows: IndexMap<String, String>,
    /// By title, a digest of the subject of each row that has one.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    subjects: IndexMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RunColumn {
    pub kubernetes: Wanted,
    /// The exact version, backend and node, in words.
    pub cluster: Option<String>,
}

impl PastRun {
    pub fn of(results: &Results) -> Self {
        let results = &*test_rows::expand(results, usize::MAX);
        let grid = Grid::new(results);
        let support = Support::new(results, &grid);
        let mut rows = IndexMap::new();
        for row in &grid.rows {
            rows.insert(row.title.clone(), row.cells.iter().map(|cell| char::from(letter(*cell))).collect());
        }
        let with_subject = results.cells.iter().filter(|cell| !cell.subject.is_empty());
        let subjects = with_subject.map(|cell| (cell.title(), subject_id(cell))).collect();
        let columns = grid.columns.iter().map(|it| RunColumn { kubernetes: it.kubernetes, cluster: it.cluster() });
        Self {
            format_version: FORMAT_VERSION,
            plan_id: results.plan_id.clone(),
            started_at: results.started_at,
            supported: support.is_conclusive().then(|| support.versions(Standing::Supported)),
            columns: columns.collect(),
            rows,
            subjects,
        }
    }

    /// The title of a row that is not one known letter per column.
    pub(super) fn damaged_row(&self) -> Option<&str> {
        let sound = |row: &str| {
            row.len() == self.columns.len() && row.bytes().all(|letter| letter == ABSENT || status(letter).is_some())
        };
        self.rows.iter().find(|(_, row)| !sound(row)).map(|(title, _)| title.as_str())
    }

    pub(super) fn column(&self, kubernetes: Wanted) -> Option<usize> {
        self.columns.iter().position(|column| column.kubernetes == kubernetes)
    }

    /// Whether this run's row of the same title answered another question.
    pub(super) fn has_asked_otherwise(&self, cell: &CellResult) -> bool {
        self.subjects.get(&cell.title()).is_some_and(|then| *then != subject_id(cell))
    }

    /// A row's statuses, by this run's columns. It is empty if the run had no such row.
    pub(super) fn row(&self, title: &str) -> Vec<Option<Status>> {
        self.rows.get(title).map(|row| row.bytes().map(status).collect()).unwrap_or_default()
    }
}

fn subject_id(cell: &CellResult) -> String {
    crate::text::digest(&cell.subject, 12)
}

fn letter(cell: Option<&CellResult>) -> u8 {
    let status = cell.filter(|cell| cell.speaks_for_its_row()).map(|cell| cell.status);
    LETTERS.iter().find(|(_, it)| Some(*it) == status).map_or(ABSENT, |(letter, _)| *letter)
}

fn status(letter: u8) -> Option<Status> {
    LETTERS.iter().find(|(it, _)| *it == letter).map(|(_, status)| *status)
}
