//! What a run prints at its end: the grid, each failure once, a few lines of caveats and the counts.

use std::path::Path;

use console::{Alignment, Style, measure_text_width, pad_str};
use indexmap::IndexMap;

use super::causes::{self, Cause};
use super::grid::{Grid, node_name};
use super::{test_rows, text};
use crate::diagnostic::shown;
use crate::results::{CellResult, Exit, NodeKind, Reason, Results, Status};

pub(crate) const WIDTH: usize = 120;
/// More versions than this continue in a second grid.
const COLUMNS: usize = 11;
/// The most caveats of one kind. The page has them all.
const CAVEATS: usize = 3;
const WARNINGS: usize = 10;
/// Of a message, a diff or an output. The page has them whole.
const LINES: usize = 40;
/// Of one scenario.
const TESTS: usize = 200;
/// No title is cut to fewer columns than this.
const SHORTEST_TITLE: usize = 60;
const GAP: &str = "  ";
/// Stands for `unavailable` where the grid would otherwise be too wide.
const UNAVAILABLE: &str = "n/a";

/// The summary of a run whose reports are in `out`. It ends with a line break.
pub fn summary(results: &Results, out: &Path, colour: bool) -> String {
    let results = &*test_rows::expand(results, TESTS);
    let console = Console { results, grid: Grid::new(results), out, colour };
    let mut blocks = Vec::new();
    for first in (0..console.grid.columns.len()).step_by(COLUMNS) {
        blocks.push(console.table(first));
    }
    for cause in causes::group(results) {
        blocks.push(console.cause(&cause));
    }
    blocks.push(console.caveats().iter().flat_map(|caveat| wrapped(caveat, WIDTH)).collect());
    blocks.push(vec![console.last_line()]);

    let mut printed = String::new();
    for block in blocks.iter().filter(|lines| !lines.is_empty()) {
        if !printed.is_empty() {
            printed.push('\n');
        }
        for line in block {
            printed.extend([line.trim_end(), "\n"]);
        }
    }
    printed
}

/// A line that is broken between words, with an indent from its second part on.
pub(crate) fn wrapped(line: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut current = String::new();
    for word in line.split_inclusive(' ') {
        if !current.trim().is_empty() && measure_text_width(&current) + measure_text_width(word.trim_end()) > width {
            lines.push(std::mem::replace(&mut current, GAP.into()).trim_end().to_owned());
        }
        current += word;
    }
    lines.push(current);
    lines
}

/// As much of a title's end as fits. The names of tests begin alike, with their package.
fn end_of(title: &str, width: usize) -> String {
    if measure_text_width(title) <= width {
        return title.into();
    }
    let mut ends = title.char_indices().map(|(at, _)| &title[at..]);
    format!("…{}", ends.find(|end| measure_text_width(end) < width).unwrap_or_default())
}

/// The first and the last lines of a long text, such as a traceback.
fn shortened(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = text.trim_end().lines().map(String::from).collect();
    if lines.len() > LINES + 1 {
        let middle = LINES / 2..lines.len() - LINES / 2;
        let note = format!("… {} more lines are in index.html …", middle.len());
        lines.splice(middle, [note]);
    }
    lines
}

struct Console<'a> {
    results: &'a Results,
    grid: Grid<'a>,
    out: &'a Path,
    colour: bool,
}

impl Console<'_> {
    fn paint(&self, status: Status, text: &str) -> String {
        let style = match status {
            Status::Passed => Style::new().green(),
            Status::Failed => Style::new().red().bold(),
            Status::Error => Style::new().magenta().bold(),
            Status::Flaky | Status::KnownFailure => Style::new().yellow(),
            Status::Skipped | Status::Unavailable => Style::new().dim(),
        };
        style.force_styling(self.colour).apply_to(text).to_string()
    }

    fn cause(&self, cause: &Cause) -> Vec<String> {
        let cell = cause.first();
        let label = self.paint(cell.status, word(cell, false));
        let mut lines = wrapped(&format!("{label} {}", text::some_of(cause.places(), 5, "; ")), WIDTH);
        let mut add = |indent: &str, text: &str| {
            lines.extend(shortened(&text::clean(text)).iter().map(|line| format!("{indent}{line}")));
        };
        add("  ", &cell.message);
        let elsewhere = cause.locations().into_iter().filter(|location| !cell.message.contains(location));
        match text::some_of(elsewhere.map(String::from), 3, ", ") {
            locations if locations.is_empty() => {}
            locations => add("  at: ", &locations),
        }
        if let Some(step) = causes::failing_step(cell) {
            for (label, text) in [("diff:", &step.diff), ("output:", &step.output)] {
                if !cell.message.contains(text.trim()) {
                    add("  ", label);
                    add("    ", text);
                }
            }
        }
        if let Some(folder) = &cell.artifacts {
            add("  artifacts: ", &shown(&self.out.join(folder)));
        }
        if !cell.repro.is_empty() {
            lines.push(format!("  reproduce: {}", text::clean(&cell.repro)));
        }
        lines
    }

    /// The grid from column `first` on. A title that leaves the cells no room loses its start, or gets a line of its
    /// own if too little would be left of it.
    fn table(&self, first: usize) -> Vec<String> {
        let span = first..self.grid.columns.len().min(first + COLUMNS);
        let columns = &self.grid.columns[span.clone()];
        let asked: Vec<String> = columns.iter().map(|column| column.kubernetes.to_string()).collect();
        let exact: Vec<String> = columns.iter().map(|column| column.exact()).collect();
        let titles: Vec<String> = self.grid.rows.iter().map(|row| text::one_line(&row.title)).collect();
        let longest = titles.iter().map(|title| measure_text_width(title)).fold("scenario".len(), usize::max);

        let widths = |short| -> Vec<usize> {
            let words = |at: usize| columns[at].cells.iter().map(move |cell| word(cell, short).len());
            (0..columns.len()).map(|at| words(at).fold(asked[at].len().max(exact[at].len()), usize::max)).collect()
        };
        let room = |short| WIDTH.saturating_sub(widths(short).iter().map(|width| width + GAP.len()).sum());
        let short = room(false) < longest;
        let (widths, title_width) = (widths(short), longest.min(room(short)));

        let pad = |text: &str, width| pad_str(text, width, Alignment::Left, None).into_owned();
        let line = |title: &str, cells: &[String]| {
            let cells: String =
                cells.iter().zip(&widths).map(|(cell, width)| GAP.to_owned() + &pad(cell, *width)).collect();
            if measure_text_width(title) > title_width && title_width < SHORTEST_TITLE {
                return format!("{}\n{}{cells}", end_of(title, WIDTH), pad("", title_width));
            }
            pad(&end_of(title, title_width), title_width) + &cells
        };
        let mut lines = vec![line("scenario", &asked)];
        if exact.iter().any(|version| !version.is_empty()) {
            lines.push(line("", &exact));
        }
        for (row, title) in self.grid.rows.iter().zip(&titles) {
            let shown = |cell: &CellResult| self.paint(text::looks_like(cell), word(cell, short));
            let cells = row.cells[span.clone()].iter().map(|cell| cell.map(shown).unwrap_or_default());
            lines.push(line(title, &cells.collect::<Vec<_>>()));
        }
        if short && columns.iter().flat_map(|column| &column.cells).any(|cell| cell.status == Status::Unavailable) {
            lines.push(format!("({UNAVAILABLE}: unavailable)"));
        }
        lines
    }

    /// What each version ran on, why cells did not simply pass, and what else limits the verdict.
    fn caveats(&self) -> Vec<String> {
        let mut clusters: IndexMap<String, Vec<_>> = IndexMap::new();
        for column in self.grid.columns.iter().filter(|column| column.cluster().is_some()) {
            let cluster = format!("{}, {} node", text::one_line(&column.backends()), column.nodes());
            clusters.entry(column.with_kubelets(cluster)).or_default().push(column.kubernetes);
        }
        let mut lines = Vec::new();
        for (cluster, versions) in clusters {
            lines.push(format!("{}: {cluster}", text::ranges(versions)));
        }
        lines.extend(self.results.notes.iter().map(|note| format!("note: {}", text::one_line(note))));

        // By label, the cells that have each reason.
        let mut kinds: IndexMap<String, IndexMap<String, Vec<&CellResult>>> = IndexMap::new();
        let mut cells: Vec<&CellResult> = self.results.cells.iter().collect();
        cells.sort_by_key(|cell| (cell.status, cell.reason == Some(Reason::Hop), cell.kubernetes));
        for (cell, (label, why)) in cells.into_iter().filter_map(|cell| Some((cell, self.excuse(cell)?))) {
            kinds.entry(label).or_default().entry(why).or_default().push(cell);
        }
        for cell in &self.results.cells {
            for (kind, remark) in text::remarks(cell) {
                kinds.entry(kind.to_lowercase()).or_default().entry(remark).or_default().push(cell);
            }
        }
        for (label, reasons) in &kinds {
            lines.extend(caveat_lines(label, reasons));
        }
        lines.extend(text::tests_left_out(self.results));
        lines
    }

    /// A label and a reason for a cell that counts for something, and has neither passed nor a failure to show.
    fn excuse(&self, cell: &CellResult) -> Option<(String, String)> {
        let why = match (cell.status, cell.reason) {
            (Status::Flaky, _) => text::headline(cell.earlier_attempts.last().unwrap_or(&cell.message)),
            (Status::Skipped, Some(Reason::NeedsContainers)) => "it needs containers, and the node is simulated".into(),
            (Status::KnownFailure, _) | (Status::Skipped, Some(Reason::Backend)) => text::headline(&cell.message),
            (Status::Unavailable, _) => text::one_line(&cell.message),
            _ => return None,
        };
        let weight = match (cell.status, cell.exit(self.results.strict) == Exit::Fine) {
            (Status::Unavailable, true) => " (optional)",
            (Status::Unavailable, false) => " (required)",
            (_, false) => " (fails under --strict)",
            (_, true) => "",
        };
        Some((format!("{}{weight}", self.paint(cell.status, cell.status.name())), why))
    }

    fn last_line(&self) -> String {
        let results = self.results;
        if results.superseded {
            return self.paint(Status::Error, &text::problem(results).unwrap_or_default());
        }
        let mut parts = vec![format!("{} in {}", text::counts(results), text::duration(results.seconds))];
        parts.extend(results.shard.map(|shard| format!("shard {shard}")));
        parts.extend(text::problem(results));
        for kind in [NodeKind::Simulated, NodeKind::Absent] {
            let versions = self.grid.versions_with(kind);
            if !versions.is_empty() {
                parts.push(format!("{} node on {}", node_name(kind), text::ranges(versions)));
            }
        }
        let mood = match results.exit() {
            Exit::Fine => Status::Passed,
            Exit::Failed => Status::Failed,
            Exit::Broken | Exit::BadInput => Status::Error,
        };
        self.paint(mood, &parts.join("; "))
    }
}

/// A line for each of the first reasons, and one for all the others. Many known failures are only counted.
fn caveat_lines(label: &str, reasons: &IndexMap<String, Vec<&CellResult>>) -> Vec<String> {
    let all: Vec<&CellResult> = reasons.values().flatten().copied().collect();
    let is_warning = all.iter().all(|cell| !cell.warnings.is_empty());
    let is_declared = all.iter().all(|cell| cell.status == Status::KnownFailure);
    let shown = match reasons.len() {
        ..=CAVEATS => CAVEATS,
        _ if is_warning => WARNINGS,
        _ if is_declared => 0,
        _ => CAVEATS - 1,
    };
    let mut lines = Vec::new();
    for (why, cells) in reasons.iter().take(shown) {
        let places = match cells[0].reason {
            Some(Reason::Version) => text::ranges(cells.iter().map(|cell| cell.kubernetes)),
            _ => text::brief_places(cells, 2),
        };
        lines.push(format!("{places}: {label}: {why}"));
    }
    let others: Vec<&CellResult> = reasons.values().skip(shown).flatten().copied().collect();
    if !others.is_empty() {
        lines.push(format!("{}: {label}: see index.html", text::brief_places(&others, 2)));
    }
    lines
}

/// What needs attention is in capitals, so that it stands out without colour.
fn word(cell: &CellResult, short: bool) -> &'static str {
    match cell.status {
        Status::Failed => "FAILED",
        Status::Error => "ERROR",
        Status::Passed if cell.stale => "stale",
        Status::KnownFailure if short => "known",
        Status::Unavailable if short => UNAVAILABLE,
        _ => cell.status_name(),
    }
}
