//! The tests and steps whose result is not the same on every version.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::grid::{Grid, Row};
use super::text;
use crate::results::{CellResult, RowKind, Status, StepResult};
use crate::version::Wanted;

pub struct Difference<'a> {
    /// The test, or the scenario and its step.
    pub subject: String,
    /// The first version on which the result is not what it is on the oldest.
    pub from: Wanted,
    /// The version that ran before that one.
    pub before: Wanted,
    /// Each result in turn, oldest first.
    pub stretches: Vec<Stretch<'a>>,
}

/// Neighbouring versions with one result.
pub struct Stretch<'a> {
    pub result: Seen,
    pub cells: Vec<&'a CellResult>,
    /// What was said on the first of them.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    Failed,
    NotRun,
    Refused,
    WarnedOf,
    Skipped,
    Passed,
}

impl Seen {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::NotRun => "not run",
            Self::Refused => "refused",
            Self::WarnedOf => "warned of",
            Self::Skipped => "skipped",
            Self::Passed => "passed",
        }
    }

    /// The status whose symbol and colour it is shown with.
    pub fn looks_like(self) -> Status {
        match self {
            Self::Failed => Status::Failed,
            Self::Refused | Self::WarnedOf => Status::KnownFailure,
            Self::NotRun | Self::Skipped => Status::Skipped,
            Self::Passed => Status::Passed,
        }
    }
}

type Sighting<'a> = (&'a CellResult, Seen, &'a str);

/// Failures come first, and otherwise the oldest change.
pub fn find<'a>(grid: &Grid<'a>) -> Vec<Difference<'a>> {
    let mut differences = Vec::new();
    for row in &grid.rows {
        let tests = row.cells.iter().flatten().filter_map(|cell| of_test(cell));
        differences.extend(Difference::among(&row.title, tests.collect()));
        for (name, sightings) in of_steps(row) {
            differences.extend(Difference::among(&format!("{}: {name}", row.title), sightings));
        }
    }
    differences.sort_by_key(|it| (it.worst() != Seen::Failed, it.from));
    differences
}

fn of_test(cell: &CellResult) -> Option<Sighting<'_>> {
    match (cell.kind, cell.status) {
        (RowKind::Scenario | RowKind::UnreachedTest, _) | (_, Status::Error) => None,
        (RowKind::UnreportedTest, _) => Some((cell, Seen::NotRun, "")),
        (RowKind::Test, Status::Passed | Status::Flaky) => Some((cell, Seen::Passed, "")),
        (RowKind::Test, Status::Skipped) => Some((cell, Seen::Skipped, &cell.message)),
        (RowKind::Test, _) => Some((cell, Seen::Failed, &cell.message)),
    }
}

/// Each step's name, and what came of it wherever it ran.
fn of_steps<'a>(row: &Row<'a>) -> Vec<(&'a str, Vec<Sighting<'a>>)> {
    let mut steps: IndexMap<(&str, usize), (&str, Vec<Sighting>)> = IndexMap::new();
    for &cell in row.cells.iter().flatten().filter(|cell| cell.kind == RowKind::Scenario) {
        // A file of steps may be included more than once.
        let mut turns: HashMap<&str, usize> = HashMap::new();
        for step in &cell.steps {
            let place = if step.location.is_empty() { &step.name } else { &step.location };
            let turn = *turns.entry(place).and_modify(|turn| *turn += 1).or_default();
            steps.entry((place, turn)).or_insert((&step.name, Vec::new())).1.extend(of_step(cell, step));
        }
    }
    steps.into_values().collect()
}

fn of_step<'a>(cell: &'a CellResult, step: &'a StepResult) -> Option<Sighting<'a>> {
    match (step.status, step.warnings.first()) {
        // The tests' own rows say it better.
        (Status::Failed, _) if cell.failed_suite.is_some() => None,
        (Status::Failed, _) => Some((cell, Seen::Failed, &step.message)),
        (Status::Passed, _) if !step.refusal.is_empty() => Some((cell, Seen::Refused, &step.refusal)),
        (Status::Passed, Some(warning)) => Some((cell, Seen::WarnedOf, warning)),
        (Status::Passed, None) => Some((cell, Seen::Passed, "")),
        _ => None,
    }
}

impl<'a> Difference<'a> {
    fn among(subject: &str, sightings: Vec<Sighting<'a>>) -> Option<Self> {
        let stretch = |same: &[Sighting<'a>]| Stretch {
            result: same[0].1,
            cells: same.iter().map(|(cell, ..)| *cell).collect(),
            why: text::headline(same[0].2),
        };
        let stretches: Vec<Stretch> = sightings.chunk_by(|a, b| a.1 == b.1).map(stretch).collect();
        let from = stretches.get(1)?.cells[0].kubernetes;
        let before = stretches[0].cells.last()?.kubernetes;
        Some(Self { subject: subject.into(), from, before, stretches })
    }

    pub fn worst(&self) -> Seen {
        self.stretches.iter().map(|stretch| stretch.result).min().unwrap_or(Seen::Passed)
    }

    /// Such as `passed on 1.16–1.18; refused on 1.22`.
    pub fn course(&self) -> String {
        let words = self.stretches.iter().map(|it| format!("{} on {}", it.result.name(), it.versions()));
        words.collect::<Vec<_>>().join("; ")
    }

    /// What was said where the result was worst.
    pub fn why(&self) -> &str {
        self.stretches.iter().find(|stretch| stretch.result == self.worst()).map_or("", |stretch| &stretch.why)
    }
}

impl Stretch<'_> {
    pub fn versions(&self) -> String {
        text::ranges(self.cells.iter().map(|cell| cell.kubernetes))
    }
}
