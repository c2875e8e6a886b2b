//! What the page's templates show, already in words.

use indexmap::IndexMap;
use serde::Serialize;

use super::phases::{self, PhaseRow};
use super::probes::{self, ProbeTable};
use crate::report::causes::{Cause, failing_step};
use crate::report::differences::{Difference, Stretch};
use crate::report::grid::node_name;
use crate::report::support::Headline;
use crate::report::trend::{CellTrend, Change, Trend};
use crate::report::{Report, text};
use crate::results::{CellResult, RowKind, Status, StepResult};

/// In a larger run, a cell that passed lists its steps as plain text and without their output. A browser's time goes
/// by the number of elements, and most of them would be in cells that nobody opens.
const MOST_CELLS_IN_FULL: usize = 1000;

#[derive(Serialize)]
pub struct Page<'a> {
    title: String,
    headline: Headline,
    others: Vec<Mark>,
    facts: Vec<String>,
    plan: &'a str,
    problem: Option<String>,
    caveats: Vec<(&'a str, String)>,
    differences: Vec<DifferenceView<'a>>,
    since: Option<Since<'a>>,
    tally: Vec<Mark>,
    left_out: Option<String>,
    columns: Vec<Column>,
    rows: Vec<GridRow<'a>>,
    probes: Vec<ProbeTable>,
    causes: Vec<CauseView<'a>>,
    removals: Vec<(String, Vec<(&'a str, String)>)>,
    history: Option<History<'a>>,
    panels: Vec<Panel<'a>>,
}

/// A symbol and words, in a status's colour.
#[derive(Serialize)]
struct Mark {
    status: Status,
    symbol: &'static str,
    text: String,
}

#[derive(Serialize)]
struct DifferenceView<'a> {
    from: String,
    subject: &'a str,
    /// Each result with its versions, and the id of the first of its panels.
    stretches: Vec<(Mark, String)>,
    why: &'a str,
}

#[derive(Serialize)]
struct Since<'a> {
    when: String,
    notes: &'a [String],
    changes: Vec<(Mark, Links, String)>,
}

/// Per scenario, its versions and their panels' ids.
type Links = Vec<(String, Vec<(String, String)>)>;

#[derive(Serialize)]
struct Column {
    version: String,
    verdict: Mark,
    details: [String; 3],
}

#[derive(Serialize)]
struct GridRow<'a> {
    title: &'a str,
    cells: Vec<Option<GridCell>>,
    phases: Vec<PhaseRow>,
}

#[derive(Serialize)]
pub(super) struct GridCell {
    pub id: String,
    pub status: Status,
    pub word: &'static str,
    pub symbol: &'static str,
    /// A word beside the symbol.
    pub remark: Option<&'static str>,
}

#[derive(Serialize)]
struct CauseView<'a> {
    mark: Mark,
    message: &'a str,
    links: Links,
    diff: Vec<(&'static str, &'a str)>,
    repro: &'a str,
}

#[derive(Serialize)]
struct History<'a> {
    runs: usize,
    from: String,
    /// Cells whose status has varied.
    varied: Vec<HistoryRow<'a>>,
    /// The rest, as a line per scenario.
    steady: Vec<(&'a str, String)>,
    steady_cells: usize,
}

#[derive(Serialize)]
struct HistoryRow<'a> {
    id: String,
    title: &'a str,
    version: String,
    strip: Strip,
}

#[derive(Serialize)]
struct Strip {
    summary: String,
    /// A class, a number of runs in a row, and when the first of them was.
    spans: Vec<(&'static str, usize, String)>,
}

#[derive(Serialize)]
struct Panel<'a> {
    id: String,
    title: &'a str,
    version: String,
    mark: Mark,
    facts: String,
    message: &'a str,
    earlier_attempts: &'a [String],
    caveats: &'a [String],
    warnings: &'a [String],
    outages: Vec<String>,
    repro: &'a str,
    artifacts: Option<&'a str>,
    strip: Option<Strip>,
    steps: Vec<Step<'a>>,
    /// Stands in for `steps`.
    transcript: String,
}

#[derive(Serialize)]
struct Step<'a> {
    status: Status,
    symbol: &'static str,
    name: &'a str,
    time: String,
    location: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<StepDetails<'a>>,
}

#[derive(Serialize)]
struct StepDetails<'a> {
    open: bool,
    message: &'a str,
    diff: Vec<(&'static str, &'a str)>,
    warnings: &'a [String],
    output: &'a str,
}

impl<'a> Page<'a> {
    pub fn new(report: &'a Report<'a>) -> Self {
        let Report { results, grid, support, trend, .. } = report;
        let dates: Vec<String> = trend.iter().flat_map(|trend| &trend.runs).map(|at| text::moment(*at)).collect();
        let large = results.cells.len() > MOST_CELLS_IN_FULL;
        let trend_of = |at: usize| trend.as_ref().map(|trend| &trend.cells[at]);
        let panels =
            grid.cells().enumerate().map(|(at, (title, cell))| Panel::new(title, cell, trend_of(at), &dates, large));
        let panels: Vec<Panel> = panels.collect();

        let mut rows = Vec::new();
        let mut at = 0;
        for row in &grid.rows {
            let mut cells = Vec::new();
            for cell in &row.cells {
                cells.push(cell.map(|cell| GridCell::new(&panels[at].id, cell, trend_of(at))));
                at += usize::from(cell.is_some());
            }
            rows.push(GridRow { title: &row.title, cells, phases: phases::rows(row) });
        }

        let columns = grid.columns.iter().zip(&support.verdicts).map(|(column, (version, verdict))| Column {
            version: version.to_string(),
            verdict: Mark::new(verdict.looks_like(), verdict.name()),
            details: [column.exact(), column.backends(), column.with_kubelets(column.nodes())],
        });
        let others = support.others().into_iter();
        let removals = report.deprecations.iter().map(|removal| {
            let places = |cells: &[&CellResult]| text::some_of(text::places(cells.iter().copied()), 12, "; ");
            (removal.heading(), removal.warnings.iter().map(|(warning, cells)| (&**warning, places(cells))).collect())
        });
        let is_a_scenario = |cell: &&CellResult| cell.kind == RowKind::Scenario;
        let scenarios = grid.rows.iter().filter(|row| row.cells.iter().flatten().any(is_a_scenario)).count();
        let mut tally: Vec<Mark> =
            text::tally(results).into_iter().map(|(it, count)| Mark::new(it, format!("{count} {it}"))).collect();
        let of_tests = text::tally_of_tests(results).into_iter();
        tally.extend(of_tests.map(|(it, count)| Mark::new(it, format!("{} {it}", text::count(count, "test")))));
        let mut facts = vec![text::moment(results.started_at), text::count(scenarios, "scenario")];
        facts.push(text::duration(results.seconds));
        facts.extend(results.shard.map(|shard| format!("shard {shard}")));
        facts.extend(results.strict.then(|| "strict".into()));
        let mut caveats: Vec<_> = results.notes.iter().map(|note| ("Note", note.clone())).collect();
        caveats.extend(support.simulation().map(|text| ("Simulated nodes", text)));
        caveats.extend(support.caveats.iter().map(|caveat| (caveat.kind, caveat.text.clone())));
        caveats.extend(results.passed_over.iter().map(|why| ("Backend", why.clone())));
        Self {
            title: support.headline().to_string(),
            headline: support.headline(),
            others: others.map(|(it, range)| Mark::new(it.looks_like(), format!("{range} {}", it.name()))).collect(),
            facts: if results.superseded { Vec::new() } else { facts },
            plan: &results.plan_id,
            problem: text::problem(results),
            caveats,
            since: trend.as_ref().map(Since::new),
            differences: report.differences.iter().map(DifferenceView::new).collect(),
            tally,
            left_out: text::tests_left_out(results),
            columns: columns.collect(),
            rows,
            probes: grid.rows.iter().flat_map(probes::tables).collect(),
            causes: report.causes.iter().map(CauseView::new).collect(),
            removals: removals.collect(),
            history: trend.as_ref().map(|trend| History::new(report, trend, &dates)),
            panels,
        }
    }
}

impl GridCell {
    fn new(id: &str, cell: &CellResult, past: Option<&CellTrend>) -> Self {
        let remark = match past.and_then(|past| past.changes.first()) {
            Some(Change::NewlyFailing | Change::NoLongerRun) => Some("new"),
            Some(change) => Some(change.name()),
            None => cell.stale.then_some("stale"),
        };
        let (status, symbol) = (text::looks_like(cell), text::symbol(cell.status));
        Self { id: id.into(), status, word: cell.status_name(), symbol, remark }
    }
}

impl Mark {
    fn new(status: Status, text: impl Into<String>) -> Self {
        Self { status, symbol: text::symbol(status), text: text.into() }
    }
}

impl<'a> DifferenceView<'a> {
    fn new(difference: &'a Difference) -> Self {
        let stretch = |it: &Stretch| {
            let mark = Mark::new(it.result.looks_like(), format!("{} on {}", it.result.name(), it.versions()));
            (mark, id(&it.cells[0].title(), it.cells[0]))
        };
        Self {
            from: difference.from.to_string(),
            subject: &difference.subject,
            stretches: difference.stretches.iter().map(stretch).collect(),
            why: difference.why(),
        }
    }
}

impl<'a> Since<'a> {
    fn new(trend: &'a Trend) -> Self {
        let changes = trend.groups().into_iter();
        let changes = changes.map(|it| (Mark::new(it.change.looks_like(), it.change.name()), links(&it.cells), it.why));
        Self { when: text::moment(trend.since()), notes: &trend.notes, changes: changes.collect() }
    }
}

impl<'a> CauseView<'a> {
    fn new(cause: &Cause<'a>) -> Self {
        let cell = cause.first();
        Self {
            mark: Mark::new(cell.status, format!("{} {}", cause.cells.len(), cell.status)),
            message: &cell.message,
            links: links(&cause.cells),
            diff: failing_step(cell).map(|step| diff_lines(&step.diff)).unwrap_or_default(),
            repro: &cell.repro,
        }
    }
}

impl<'a> History<'a> {
    fn new(report: &'a Report, trend: &Trend, dates: &[String]) -> Self {
        let mut varied = Vec::new();
        let mut steady: IndexMap<&str, IndexMap<Status, Vec<_>>> = IndexMap::new();
        for ((title, cell), past) in report.grid.cells().zip(&trend.cells) {
            if past.statuses.iter().flatten().all(|status| *status == cell.status) {
                steady.entry(title).or_default().entry(cell.status).or_default().push(cell.kubernetes);
            } else {
                let (id, version) = (id(title, cell), cell.kubernetes.to_string());
                varied.push((past.changes.first(), HistoryRow { id, title, version, strip: Strip::new(past, dates) }));
            }
        }
        varied.sort_by_key(|(change, _)| (change.is_none(), *change));
        let steady = steady.into_iter().map(|(title, statuses)| {
            let parts =
                statuses.into_iter().map(|(status, versions)| format!("{status} on {}", text::ranges(versions)));
            (title, parts.collect::<Vec<_>>().join("; "))
        });
        Self {
            runs: dates.len(),
            from: dates[0].clone(),
            steady: steady.collect(),
            steady_cells: trend.cells.len() - varied.len(),
            varied: varied.into_iter().map(|(_, row)| row).collect(),
        }
    }
}

impl Strip {
    fn new(past: &CellTrend, dates: &[String]) -> Self {
        let mut totals: IndexMap<Status, usize> = IndexMap::new();
        let (mut spans, mut at) = (Vec::new(), 0);
        for same in past.statuses.chunk_by(|a, b| a == b) {
            spans.push((same[0].map_or("absent", Status::name), same.len(), dates[at].clone()));
            at += same.len();
            if let Some(status) = same[0] {
                *totals.entry(status).or_default() += same.len();
            }
        }
        totals.sort_keys();
        let summary: Vec<String> = totals.iter().map(|(status, count)| format!("{count} {status}")).collect();
        Self { summary: summary.join(", "), spans }
    }
}

impl<'a> Panel<'a> {
    fn new(title: &'a str, cell: &'a CellResult, past: Option<&CellTrend>, dates: &[String], large: bool) -> Self {
        let (steps, transcript) = match large && cell.status == Status::Passed {
            true => (Vec::new(), text::transcript(cell)),
            false => (cell.steps.iter().map(|step| Step::new(step, cell)).collect(), String::new()),
        };
        let mut facts: Vec<String> = past.iter().flat_map(|it| &it.changes).map(|it| it.name().into()).collect();
        facts.extend(cell.stale.then(|| "stale: the project has changed since".into()));
        facts.extend((!cell.part.is_empty()).then(|| format!("only {}", cell.part.join(", "))));
        facts.extend(cell.version.map(|version| format!("server {version}")));
        facts.extend(cell.kubelet.map(|version| format!("kubelet {version}")));
        facts.extend(cell.backend.clone());
        facts.extend(cell.node.map(|node| format!("{} node", node_name(node))));
        facts.extend((cell.attempts > 0).then(|| text::duration(cell.seconds)));
        facts.extend((cell.attempts > 1).then(|| format!("{} attempts", cell.attempts)));
        Self {
            id: id(title, cell),
            title,
            version: cell.kubernetes.to_string(),
            mark: Mark::new(cell.status, cell.status_name()),
            facts: facts.join(" · "),
            message: &cell.message,
            earlier_attempts: &cell.earlier_attempts,
            caveats: &cell.caveats,
            warnings: &cell.warnings,
            outages: text::outages(cell),
            repro: &cell.repro,
            artifacts: cell.artifacts.as_deref(),
            strip: past.map(|past| Strip::new(past, dates)),
            steps,
            transcript,
        }
    }
}

impl<'a> Step<'a> {
    fn new(step: &'a StepResult, cell: &CellResult) -> Self {
        let message = if cell.message.contains(&step.message) { "" } else { &step.message };
        let bare = message.is_empty() && step.diff.is_empty() && step.output.is_empty() && step.warnings.is_empty();
        Self {
            status: step.status,
            symbol: text::symbol(step.status),
            name: &step.name,
            time: text::duration(step.seconds),
            location: &step.location,
            more: (!bare).then(|| StepDetails {
                open: !matches!(step.status, Status::Passed | Status::Skipped) || !step.warnings.is_empty(),
                message,
                diff: diff_lines(&step.diff),
                warnings: &step.warnings,
                output: step.output.trim_end(),
            }),
        }
    }
}

/// The same in every run, so a link to a cell still opens it tomorrow.
pub(super) fn id(title: &str, cell: &CellResult) -> String {
    format!("c{}", crate::text::digest(format!("{title}@{}", cell.kubernetes), 12))
}

fn links(cells: &[&CellResult]) -> Links {
    let mut rows: IndexMap<String, Vec<_>> = IndexMap::new();
    for cell in cells {
        let title = cell.title();
        let link = (cell.kubernetes.to_string(), id(&title, cell));
        rows.entry(title).or_default().push(link);
    }
    rows.into_iter().collect()
}

fn diff_lines(diff: &str) -> Vec<(&'static str, &str)> {
    let class = |line: &str| match line.as_bytes().first() {
        Some(b'-') => "minus",
        Some(b'+') => "plus",
        _ => "same",
    };
    diff.trim_end().lines().map(|line| (class(line), line)).collect()
}
