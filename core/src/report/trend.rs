//! What changed since earlier runs.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::grid::Grid;
use super::history::PastRun;
use super::support::{Standing, Support};
use super::text;
use crate::results::{CellResult, Results, RowKind, Status};

/// How many runs a cell's history shows, this one included.
pub const RUNS: usize = 30;
/// Breaking and being fixed is two turns between passing and failing. A third makes a pattern.
const FLAKY_TURNS: usize = 3;

pub struct Trend<'a> {
    /// When each run started, oldest first. The last is this one.
    pub runs: Vec<jiff::Timestamp>,
    /// In the order of `Grid::cells`.
    pub cells: Vec<CellTrend<'a>>,
    /// Versions that gained or lost support, and clusters that differ from the run before.
    pub notes: Vec<String>,
}

pub struct CellTrend<'a> {
    pub cell: &'a CellResult,
    /// One entry per run; none where that run had no such cell.
    pub statuses: Vec<Option<Status>>,
    pub changes: Vec<Change>,
}

/// In the order in which a report lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    NewlyFailing,
    NoLongerRun,
    Flaky,
    Fixed,
}

/// Cells that changed in the same way, for the same reason.
pub struct Group<'a> {
    pub change: Change,
    pub cells: Vec<&'a CellResult>,
    pub why: String,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::NewlyFailing => "newly failing",
            Self::NoLongerRun => "no longer run",
            Self::Flaky => "flaky",
            Self::Fixed => "fixed",
        }
    }

    /// The status whose symbol and colour it is shown with.
    pub(crate) fn looks_like(self) -> Status {
        match self {
            Self::NewlyFailing => Status::Failed,
            Self::NoLongerRun => Status::Unavailable,
            Self::Flaky => Status::Flaky,
            Self::Fixed => Status::Passed,
        }
    }

    /// A night on which a cell could not run neither hides a regression nor makes an old failure new.
    pub fn between(earlier: &[Option<Status>], now: Status) -> Vec<Self> {
        use Status::*;
        let newest_first = || earlier.iter().rev().flatten().copied();
        let last = newest_first().next();
        let verdict = newest_first().find(|status| status.ran());
        let attempt = newest_first().find(|status| status.ran() || *status == Error);
        let change = match now {
            Failed if verdict != Some(Failed) => Some(Self::NewlyFailing),
            KnownFailure if matches!(verdict, Some(Passed | Flaky)) => Some(Self::NewlyFailing),
            Error if !matches!(attempt, Some(Failed | Error)) => Some(Self::NewlyFailing),
            Passed if matches!(attempt, Some(Failed | KnownFailure | Error)) => Some(Self::Fixed),
            Skipped | Unavailable if last.is_some_and(Status::ran) => Some(Self::NoLongerRun),
            _ => None,
        };
        let failures = [now].into_iter().chain(newest_first()).filter(|status| status.ran()).map(|it| it == Failed);
        let turns = failures.collect::<Vec<_>>().windows(2).filter(|pair| pair[0] != pair[1]).count();
        change.into_iter().chain((now == Flaky || turns >= FLAKY_TURNS).then_some(Self::Flaky)).collect()
    }
}

impl<'a> Trend<'a> {
    /// Compares with the runs that started before this one, so a run that is reported twice reads the same.
    pub fn new(results: &Results, grid: &Grid<'a>, support: &Support, history: &[PastRun]) -> Option<Self> {
        let earlier = history.iter().filter(|run| run.started_at < results.started_at);
        let earlier: BTreeMap<_, &PastRun> = earlier.map(|run| ((run.started_at, &run.plan_id), run)).collect();
        let earlier: Vec<&PastRun> = earlier.values().skip(earlier.len().saturating_sub(RUNS - 1)).copied().collect();
        let previous = *earlier.last().filter(|_| !results.superseded)?;

        let columns_in_runs: Vec<Vec<Option<usize>>> =
            grid.columns.iter().map(|it| earlier.iter().map(|run| run.column(it.kubernetes)).collect()).collect();
        let mut cells = Vec::new();
        // For each run, whether it had another subject. The rows of tests follow their scenario's, and share its.
        let mut is_foreign = vec![false; earlier.len()];
        for row in &grid.rows {
            if let Some(cell) = row.cells.iter().flatten().find(|cell| cell.kind == RowKind::Scenario) {
                is_foreign = earlier.iter().map(|run| run.has_asked_otherwise(cell)).collect();
            }
            let mut rows = Vec::new();
            for (run, is_foreign) in earlier.iter().zip(&is_foreign) {
                rows.push(if *is_foreign { Vec::new() } else { run.row(&row.title) });
            }
            for (cell, columns) in row.cells.iter().zip(&columns_in_runs) {
                let Some(cell) = *cell else { continue };
                let mut statuses: Vec<_> = rows.iter().zip(columns).map(|(row, at)| *row.get((*at)?)?).collect();
                let now = cell.speaks_for_its_row().then_some(cell.status);
                let changes = now.map(|now| Change::between(&statuses, now)).unwrap_or_default();
                statuses.push(now);
                cells.push(CellTrend { cell, statuses, changes });
            }
        }
        Some(Self {
            runs: earlier.iter().map(|run| run.started_at).chain([results.started_at]).collect(),
            cells,
            notes: support_notes(support, &earlier).into_iter().chain(cluster_notes(grid, previous)).collect(),
        })
    }

    pub fn since(&self) -> jiff::Timestamp {
        self.runs[self.runs.len() - 2]
    }

    /// Regressions first.
    pub fn groups(&self) -> Vec<Group<'a>> {
        let mut groups: IndexMap<_, Group> = IndexMap::new();
        for CellTrend { cell, changes, statuses } in &self.cells {
            for &change in changes {
                let why = match change {
                    Change::NewlyFailing | Change::NoLongerRun => text::headline(&cell.message),
                    Change::Flaky if cell.status == Status::Flaky => "passed only on a retry".into(),
                    // It keeps its mark in the grid, but it is news only on the night that it turns.
                    Change::Flaky if statuses[statuses.len() - 2] == Some(cell.status) => continue,
                    Change::Flaky => "has passed and failed by turns".into(),
                    Change::Fixed => String::new(),
                };
                let key = (change, super::causes::fingerprint(cell, &why));
                groups.entry(key).or_insert_with(|| Group { change, cells: Vec::new(), why }).cells.push(cell);
            }
        }
        groups.sort_by_key(|(change, _), group| (*change, group.cells[0].status));
        groups.into_values().collect()
    }
}

fn support_notes(support: &Support, earlier: &[&PastRun]) -> Vec<String> {
    let before = earlier.iter().rev().find_map(|run| run.supported.as_ref());
    let Some(before) = before.filter(|_| support.is_conclusive()) else { return Vec::new() };
    // A version that this run leaves out has lost nothing.
    let before: &Vec<_> =
        &before.iter().copied().filter(|it| support.verdicts.iter().any(|(ran, _)| ran == it)).collect();
    let now = support.versions(Standing::Supported);
    [("No longer supported", before, &now), ("Newly supported", &now, before)]
        .into_iter()
        .map(|(label, these, those)| (label, text::ranges(these.iter().copied().filter(|it| !those.contains(it)))))
        .filter(|(_, range)| !range.is_empty())
        .map(|(label, range)| format!("{label}: {range}."))
        .collect()
}

/// A new patch or another backend is often why a cell changed.
fn cluster_notes(grid: &Grid, previous: &PastRun) -> Vec<String> {
    let notes = grid.columns.iter().filter_map(|column| {
        let before = previous.columns[previous.column(column.kubernetes)?].cluster.as_ref()?;
        let now = column.cluster().filter(|now| now != before)?;
        Some(format!("{} is now {now}; it was {before}.", column.kubernetes))
    });
    notes.collect()
}
