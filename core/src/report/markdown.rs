//! summary.md, for a CI job's summary or a README's support table.

use super::{Report, text};
use crate::results::CellResult;

/// The most items in one list.
const LISTED: usize = 30;
/// GitHub drops a job summary of more than 1 MiB.
const GRID_BYTES: usize = 600_000;

pub fn render(report: &Report) -> String {
    if report.results.superseded {
        return verdict(report).join("\n\n") + "\n";
    }
    let sections = [verdict, differences, changes, versions, causes, outages, grid, removals];
    sections.iter().flat_map(|section| section(report)).collect::<Vec<_>>().join("\n\n") + "\n"
}

/// Users' text as one line in which nothing is markup.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text::one_line(text).chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Every item starts with words of ours, so that users' text cannot open a block.
fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = items.into_iter().map(|item| format!("- {item}")).collect();
    if lines.len() > LISTED {
        let more = lines.split_off(LISTED).len();
        lines.push(format!("- and {more} more, in index.html"));
    }
    lines.join("\n")
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | "))
}

fn places(places: Vec<String>) -> String {
    escape(&text::some_of(places, 8, "; "))
}

fn verdict(report: &Report) -> Vec<String> {
    let results = report.results;
    let mut blocks = vec![format!("## {}", report.support.headline())];
    blocks.extend(text::problem(results).map(|problem| format!("> **This run does not count:** {problem}.")));
    if results.superseded {
        return blocks;
    }
    blocks.extend(results.notes.iter().map(|note| format!("> **Note:** {}", escape(note))));
    let shard = results.shard.map(|shard| format!(", shard {shard}")).unwrap_or_default();
    blocks.push(format!("Run of {}{shard}: {}.", text::moment(results.started_at), text::counts(results)));
    blocks.extend(report.support.simulation());
    blocks
}

fn differences(report: &Report) -> Vec<String> {
    if report.differences.is_empty() {
        return Vec::new();
    }
    let items = report.differences.iter().map(|it| {
        let item = format!("**Between {} and {}:** {}: {}", it.before, it.from, escape(&it.subject), it.course());
        if it.why().is_empty() { item } else { format!("{item}<br>{}", escape(it.why())) }
    });
    vec!["### What differs".into(), list(items)]
}

fn changes(report: &Report) -> Vec<String> {
    let Some(trend) = &report.trend else { return Vec::new() };
    let groups = trend.groups().into_iter().map(|group| {
        let why = if group.why.is_empty() { String::new() } else { format!(": {}", escape(&group.why)) };
        format!("**{}** {}{why}", group.change.name(), places(text::places(group.cells)))
    });
    let mut blocks = vec![list(groups), escape(&trend.notes.join(" "))];
    blocks.retain(|block| !block.is_empty());
    if blocks.is_empty() {
        blocks.push("Nothing changed.".into());
    }
    blocks.insert(0, format!("### Since {}", text::moment(trend.since())));
    blocks
}

fn versions(report: &Report) -> Vec<String> {
    let mut table = vec!["| Kubernetes | verdict | server | backend | node |".into(), "|---|---|---|---|---|".into()];
    table.extend(report.grid.columns.iter().zip(&report.support.verdicts).map(|(column, (version, verdict))| {
        let verdict = format!("{} {}", text::symbol(verdict.looks_like()), verdict.name());
        row([
            version.to_string(),
            verdict,
            column.exact(),
            escape(&column.backends()),
            column.with_kubelets(column.nodes()),
        ])
    }));
    let caveats = report.support.caveats.iter().map(|caveat| format!("**{}:** {}", caveat.kind, escape(&caveat.text)));
    let backends = report.results.passed_over.iter().map(|why| format!("**Backend:** {}", escape(why)));
    let mut blocks = vec!["### Versions".into(), table.join("\n")];
    blocks.extend(Some(list(caveats.chain(backends))).filter(|list| !list.is_empty()));
    blocks
}

fn causes(report: &Report) -> Vec<String> {
    if report.causes.is_empty() {
        return Vec::new();
    }
    let items = report.causes.iter().map(|cause| {
        let cell = cause.first();
        let item =
            format!("**{}** {}: {}", cell.status, places(cause.places()), escape(&text::headline(&cell.message)));
        if cell.repro.is_empty() { item } else { format!("{item}<br><code>{}</code>", escape(&cell.repro)) }
    });
    vec!["### Failures".into(), list(items)]
}

fn outages(report: &Report) -> Vec<String> {
    let mut items = Vec::new();
    for (title, cell) in report.grid.cells() {
        for outage in text::outages(cell) {
            items.push(format!("**On {}:** {}: {}", cell.kubernetes, escape(title), escape(&outage)));
        }
    }
    if items.is_empty() { Vec::new() } else { vec!["### Outages".into(), list(items)] }
}

fn grid(report: &Report) -> Vec<String> {
    let grid = &report.grid;
    let versions = grid.columns.iter().map(|column| column.kubernetes.to_string());
    let mut table = row(["scenario".into()].into_iter().chain(versions));
    table.push_str(&format!("\n|---|{}", ":-:|".repeat(grid.columns.len())));
    let mut rows = grid.rows.iter();
    while table.len() < GRID_BYTES
        && let Some(next) = rows.next()
    {
        let cells = next.cells.iter().map(|cell| cell.map(mark).unwrap_or_default());
        table.push_str(&format!("\n{}", row([escape(&next.title)].into_iter().chain(cells))));
    }
    let statuses = text::tally_of(report.results.cells.iter().map(|cell| cell.status));
    let legend = statuses.into_keys().map(|status| format!("{} {status}", text::symbol(status)));
    let mut blocks = vec!["### Scenarios".into(), table, legend.collect::<Vec<_>>().join(" · ")];
    if rows.len() > 0 {
        blocks.push(format!("index.html has {} more.", text::count(rows.len(), "row")));
    }
    blocks.extend(text::tests_left_out(report.results));
    blocks
}

fn mark(cell: &CellResult) -> String {
    format!("{}{}", text::symbol(cell.status), if cell.stale { " stale" } else { "" })
}

fn removals(report: &Report) -> Vec<String> {
    if report.deprecations.is_empty() {
        return Vec::new();
    }
    let items = report.deprecations.iter().flat_map(|removal| {
        removal.warnings.iter().map(|(warning, cells)| {
            let places = places(text::places(cells.iter().copied()));
            format!("**{}:** {} ({places})", removal.heading(), escape(&text::headline(warning)))
        })
    });
    vec!["### Deprecations".into(), list(items)]
}
