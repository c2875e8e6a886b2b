//! Makes users' text safe to show, and words numbers and lists.

use std::borrow::Cow;
use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::results::{CellResult, Results, RowKind, Status};
use crate::version::Wanted;

/// Text without terminal escapes or characters that XML forbids. Other control characters become their symbols (␀).
pub fn clean(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return text.into();
    }
    let visible = |character| match character {
        '\n' | '\t' => character,
        '\r' => '\n',
        '\0'..='\x1f' => char::from_u32(0x2400 + character as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    console::strip_ansi_codes(text).replace("\r\n", "\n").chars().map(visible).collect()
}

/// Clean text for a place that cannot hold a line break.
pub fn one_line(text: &str) -> String {
    clean(text).replace(['\n', '\t'], " ")
}

/// The first line of a message, short enough for a heading.
pub(crate) fn headline(text: &str) -> String {
    const WIDTH: usize = 300;
    console::truncate_str(clean(text).trim().lines().next().unwrap_or_default(), WIDTH, "…").into_owned()
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        ..60 => format!("{seconds:.1} s"),
        60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

pub fn moment(at: jiff::Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `41 passed, 1 failed`, or `1 failed (tests: 6 passed, 2 failed)`.
pub fn counts(results: &Results) -> String {
    let words = |tally: BTreeMap<Status, usize>| {
        tally.iter().map(|(status, number)| format!("{number} {status}")).collect::<Vec<_>>().join(", ")
    };
    match (words(tally(results)), words(tally_of_tests(results))) {
        (cells, _) if cells.is_empty() => "no cells".into(),
        (cells, tests) if tests.is_empty() => cells,
        (cells, tests) => format!("{cells} (tests: {tests})"),
    }
}

/// Of the scenarios' cells.
pub(crate) fn tally(results: &Results) -> BTreeMap<Status, usize> {
    tally_of(results.cells.iter().filter(|cell| cell.kind == RowKind::Scenario).map(|cell| cell.status))
}

pub(crate) fn tally_of_tests(results: &Results) -> BTreeMap<Status, usize> {
    let with_rows = results.cells.iter().filter(|cell| cell.kind == RowKind::Test).map(|cell| cell.status);
    tally_of(with_rows.chain(results.cells.iter().flat_map(|cell| &cell.tests).map(|test| test.status)))
}

pub(crate) fn tally_of(statuses: impl Iterator<Item = Status>) -> BTreeMap<Status, usize> {
    let mut tally = BTreeMap::new();
    statuses.for_each(|status| *tally.entry(status).or_default() += 1);
    tally
}

/// That some tests have no row, if that is so.
pub(crate) fn tests_left_out(results: &Results) -> Option<String> {
    let number = results.cells.iter().map(|cell| cell.tests.len()).max().filter(|number| *number > 0)?;
    Some(format!("Left out: {}, which junit.xml and results.json have.", count(number, "more test")))
}

/// What is wrong with the run as a whole, with the missing shards named.
pub fn problem(results: &Results) -> Option<String> {
    match &results.missing_shards[..] {
        [] => results.problem().map(String::from),
        [shard] => Some(format!("shard {shard} is missing")),
        shards => Some(format!("shards {} are missing", some_of(shards.iter().map(ToString::to_string), 20, ", "))),
    }
}

/// Such as `1.15–1.18, 1.20`. A range never spans a minor that is not among `versions`.
pub fn ranges(versions: impl IntoIterator<Item = Wanted>) -> String {
    let mut versions: Vec<Wanted> = versions.into_iter().collect();
    versions.sort();
    versions.dedup();
    let runs = versions.chunk_by(|a, b| a.patch.is_none() && b.patch.is_none() && a.minor + 1 == b.minor);
    let words = runs.map(|run| match run {
        [first, .., last] => format!("{first}–{last}"),
        _ => run[0].to_string(),
    });
    words.collect::<Vec<_>>().join(", ")
}

/// One phrase per scenario, such as `install on 1.15–1.18`.
pub fn places<'a>(cells: impl IntoIterator<Item = &'a CellResult>) -> Vec<String> {
    let mut rows: IndexMap<String, Vec<Wanted>> = IndexMap::new();
    cells.into_iter().for_each(|cell| rows.entry(cell.title()).or_default().push(cell.kubernetes));
    rows.into_iter().map(|(title, versions)| format!("{} on {}", one_line(&title), ranges(versions))).collect()
}

/// The same as one phrase. More than `most` scenarios are only counted, as in `12 scenarios on 1.15–1.22`.
pub fn brief_places(cells: &[&CellResult], most: usize) -> String {
    let places = places(cells.iter().copied());
    if places.len() <= most {
        return places.join("; ");
    }
    let noun = if cells.iter().all(|cell| cell.kind != RowKind::Scenario) { "test" } else { "scenario" };
    format!("{} on {}", count(places.len(), noun), ranges(cells.iter().map(|cell| cell.kubernetes)))
}

/// The first `most` items, and how many were left out.
pub fn some_of(items: impl IntoIterator<Item = String>, most: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// What a reader must know of a cell although its status does not say it, each with its heading.
pub(crate) fn remarks(cell: &CellResult) -> Vec<(&'static str, String)> {
    let caveats = cell.caveats.iter().map(|caveat| ("Caveat", headline(caveat)));
    let warnings = cell.warnings.iter().map(|warning| ("Warning", headline(warning)));
    let mended = cell.earlier_attempts.last().filter(|_| cell.status == Status::Passed);
    let mut remarks: Vec<_> = warnings.chain(caveats).collect();
    remarks.extend(mended.map(|failure| ("Failed before", headline(failure))));
    if cell.stale && cell.kind == RowKind::Scenario {
        remarks.push(("Stale", "the project has changed since this result".into()));
    }
    if !cell.part.is_empty() {
        remarks.push(("In part", headline(&format!("the last run was of {} alone", cell.part.join(", ")))));
    }
    remarks
}

/// A line for each outage that a probe of the cell saw.
pub(crate) fn outages(cell: &CellResult) -> Vec<String> {
    let mut lines = Vec::new();
    for probe in &cell.probes {
        for outage in &probe.outages {
            let step = cell.steps.get(outage.step).map_or("the last step", |step| &step.name);
            let why =
                if outage.message.is_empty() { String::new() } else { format!(": {}", headline(&outage.message)) };
            lines.push(format!("{} was out for {}, beginning in {step}{why}", probe.target, duration(outage.seconds)));
        }
    }
    lines
}

/// A line for each of a cell's steps and warnings.
pub(crate) fn transcript(cell: &CellResult) -> String {
    let mut lines = String::new();
    for step in &cell.steps {
        lines += &format!("{}: {} ({})\n", step.status, step.name, duration(step.seconds));
        lines.extend(step.warnings.iter().map(|warning| format!("  Warning: {warning}\n")));
    }
    lines.extend(outages(cell).iter().map(|outage| format!("Outage: {outage}\n")));
    lines
}

/// The status whose colour a cell is shown with. A pass is green only if it is of the project as it is now.
pub(crate) fn looks_like(cell: &CellResult) -> Status {
    if cell.stale && cell.status == Status::Passed { Status::Unavailable } else { cell.status }
}

pub(crate) fn symbol(status: Status) -> &'static str {
    match status {
        Status::Passed => "✓",
        Status::Flaky => "≈",
        Status::Failed => "✗",
        Status::KnownFailure => "△",
        Status::Skipped => "–",
        Status::Unavailable => "∅",
        Status::Error => "!",
    }
}
