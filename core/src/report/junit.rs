//! junit.xml, in the shape that CI viewers agree on: a flat suite per version.

use super::causes::failing_step;
use super::grid::{Column, Grid};
use super::junit_xml::{self, Case, Conclusion, Problem, Suite};
use super::{test_rows, text};
use crate::results::{CellResult, Exit, Results, RowKind, Status};

pub fn render(results: &Results) -> anyhow::Result<String> {
    let results = &*test_rows::expand(results, usize::MAX);
    let suite = |name: String, cases: Vec<Case>| Suite { name, cases, problem: text::problem(results) };
    let mut suites = Vec::new();
    for column in &Grid::new(results).columns {
        let cells = column.cells.iter().filter(|cell| cell.kind != RowKind::UnreachedTest);
        suites.push(suite(suite_name(column), cells.map(|cell| case(cell, results.strict)).collect()));
    }
    // Without these, a viewer would show the cells that did arrive as a green run.
    let missing = results.missing_shards.iter().map(|shard| {
        let problem = Problem { kind: "missing".into(), message: "its results are missing".into(), details: None };
        Case::new(&format!("shard {shard}"), "kubematrix.shards", Conclusion::Error(problem))
    });
    if missing.len() > 0 {
        suites.push(suite("Missing shards".into(), missing.collect()));
    }
    if results.superseded {
        let message = text::problem(results).unwrap_or_default();
        let problem = Problem { kind: "superseded".into(), message, details: None };
        suites.push(suite("The run".into(), vec![Case::new("results", "kubematrix.run", Conclusion::Error(problem))]));
    }
    junit_xml::write(suites, results.started_at)
}

/// It leaves the patch out, so that a viewer's own history of a test survives a new one.
fn suite_name(column: &Column) -> String {
    match column.cluster() {
        Some(_) => {
            let backends = text::one_line(&column.backends());
            format!("Kubernetes {} ({backends}, {} node)", column.kubernetes, column.nodes())
        }
        None => format!("Kubernetes {}", column.kubernetes),
    }
}

fn case(cell: &CellResult, strict: bool) -> Case {
    let message = match cell.status {
        Status::Flaky => "passed only on a retry, which --strict does not allow".into(),
        _ => text::headline(&cell.message),
    };
    let problem = || Problem { kind: cell.status_name().into(), message, details: Some(explanation(cell)) };
    let conclusion = match cell.exit(strict) {
        Exit::Fine if cell.stale => {
            let message = format!("{} before the project changed", cell.status);
            Conclusion::Skipped(Problem { kind: "stale".into(), message, details: None })
        }
        Exit::Fine if matches!(cell.status, Status::Passed | Status::Flaky) => Conclusion::Passed,
        exit => Conclusion::of(exit, problem()),
    };
    let class = junit_xml::class("kubematrix", cell.kubernetes);
    Case { seconds: cell.seconds, output: output(cell), ..Case::new(&cell.title(), &class, conclusion) }
}

fn explanation(cell: &CellResult) -> String {
    let mut parts = vec![cell.message.clone()];
    parts.extend(cell.earlier_attempts.last().filter(|_| cell.status == Status::Flaky).cloned());
    parts.extend(failing_step(cell).into_iter().flat_map(|step| [step.diff.clone(), step.output.clone()]));
    parts.extend(cell.artifacts.iter().map(|folder| format!("artifacts: {folder}")));
    if !cell.repro.is_empty() && cell.status != Status::Skipped {
        parts.push(format!("reproduce: {}", cell.repro));
    }
    parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn output(cell: &CellResult) -> String {
    if cell.kind != RowKind::Scenario {
        return cell.steps.iter().map(|step| step.output.as_str()).collect();
    }
    let mut lines: Vec<String> = cell.version.iter().map(|version| format!("Kubernetes {version}\n")).collect();
    lines.extend(cell.kubelet.map(|version| format!("kubelet {version}\n")));
    lines.extend((1..).zip(&cell.earlier_attempts).map(|(number, why)| format!("attempt {number}: {why}\n")));
    lines.extend(text::remarks(cell).into_iter().map(|(kind, remark)| format!("{kind}: {remark}\n")));
    lines.concat() + &text::transcript(cell)
}
