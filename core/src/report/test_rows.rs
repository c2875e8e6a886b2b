//! Gives each test of a suite a row of its own, so that every report shows it as it shows a scenario.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::subjects;
use crate::results::{CellResult, Results, RowKind, Status, StepResult, TestResult};
use crate::scenario::SUITE_NAME;
use crate::text::shell_line;

/// Up to this many tests are seen at a glance, in the order of their names. Of more, those that failed come first.
const FEW_TESTS: usize = 30;

/// The results with a cell for each test and version, after those of the test's scenario.
///
/// A scenario gets at most `most` such rows, and those that have passed everywhere are the first to go without. A test
/// with no row stays in its cell's `tests`.
pub fn expand(results: &Results, most: usize) -> Cow<'_, Results> {
    // No report shows a verdict that is not the latest run's.
    if results.superseded {
        return Cow::Owned(results.without_cells());
    }
    let results = subjects::name_apart(results);
    if results.cells.iter().all(|cell| cell.tests.is_empty()) {
        return results;
    }
    let mut scenarios: IndexMap<String, Vec<&CellResult>> = IndexMap::new();
    for cell in &results.cells {
        scenarios.entry(cell.title()).or_default().push(cell);
    }
    // A long suite comes last, where it buries no other scenario.
    scenarios.sort_by_cached_key(|_, versions| versions.iter().any(|cell| cell.tests.len() > FEW_TESTS));
    let mut cells = Vec::new();
    for (title, versions) in &scenarios {
        let rows = rows_of(versions, most);
        let shown: HashSet<&str> = rows.keys().copied().collect();
        let mut patterns = Vec::new();
        for cell in versions {
            let mut own = CellResult::clone(cell);
            let tests = std::mem::take(&mut own.tests);
            patterns.push(pattern_of(&own));
            own.tests = tests.into_iter().filter(|test| !shown.contains(test.name.as_str())).collect();
            cells.push(own);
        }
        for (name, tests) in &rows {
            let is_plain = title == SUITE_NAME && !scenarios.contains_key(*name);
            let title = if is_plain { (*name).into() } else { format!("{title} › {name}") };
            for ((cell, pattern), test) in versions.iter().zip(&patterns).zip(tests) {
                cells.push(cell_of(CellResult { scenario: title.clone(), ..pattern.clone() }, *test, cell));
            }
        }
    }
    Cow::Owned(Results { cells, ..results.without_cells() })
}

/// By name, each test's result in each of the cells.
fn rows_of<'a>(cells: &[&'a CellResult], most: usize) -> IndexMap<&'a str, Vec<Option<&'a TestResult>>> {
    let mut rows: IndexMap<&str, Vec<Option<&TestResult>>> = IndexMap::new();
    for (at, cell) in cells.iter().enumerate() {
        for test in &cell.tests {
            rows.entry(&test.name).or_insert_with(|| vec![None; cells.len()])[at] = Some(test);
        }
    }
    rows.sort_keys();
    if rows.len() > most.min(FEW_TESTS) {
        let reporting = cells.iter().filter(|cell| !cell.tests.is_empty()).count();
        let interest = HashMap::from([(Status::Failed, 0), (Status::Flaky, 1), (Status::KnownFailure, 1)]);
        rows.sort_by_cached_key(|_, tests| {
            let statuses: Vec<Status> = tests.iter().flatten().map(|test| test.status).collect();
            let is_even = statuses.len() == reporting && statuses.iter().all(|status| *status == statuses[0]);
            (statuses.iter().map(|status| interest.get(status).copied().unwrap_or(2)).min(), is_even)
        });
        rows.truncate(most);
    }
    rows
}

/// What all the tests of a cell have in common.
fn pattern_of(cell: &CellResult) -> CellResult {
    CellResult {
        version: cell.version,
        kubelet: cell.kubelet,
        backend: cell.backend.clone(),
        node: cell.node,
        stale: cell.stale,
        status: Status::Skipped,
        message: String::new(),
        ..CellResult::unrun("", cell.kubernetes, IndexMap::new())
    }
}

fn cell_of(mut row: CellResult, test: Option<&TestResult>, scenario: &CellResult) -> CellResult {
    let Some(test) = test else {
        let (kind, why) = match scenario.tests.is_empty() {
            true => (RowKind::UnreachedTest, "no test was reported on this version"),
            false => (RowKind::UnreportedTest, "other versions report this test, and this one does not"),
        };
        return CellResult { kind, message: why.into(), ..row };
    };
    row.kind = RowKind::Test;
    row.status = test.status;
    row.seconds = test.seconds;
    row.attempts = 1;
    row.message.clone_from(&test.message);
    if test.status == Status::Failed && test.message.is_empty() {
        row.message = "it failed, and gave no reason of its own".into();
    }
    if !test.output.is_empty() {
        let output = test.output.clone();
        row.steps.push(StepResult {
            name: "output".into(),
            status: test.status,
            output,
            seconds: test.seconds,
            ..StepResult::default()
        });
    }
    if !matches!(test.status, Status::Passed | Status::Skipped) {
        row.repro = repro_of(scenario, &test.name);
        row.artifacts.clone_from(&scenario.artifacts);
    }
    row
}

/// A cell's command begins with `kubematrix` and `run` or `suite`. That of a part names its tests already.
fn repro_of(cell: &CellResult, test: &str) -> String {
    match cell.repro.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [program, command, rest] if cell.part.is_empty() => {
            format!("{program} {command} {} {rest}", shell_line([format!("--test={test}")]))
        }
        _ => cell.repro.clone(),
    }
}
