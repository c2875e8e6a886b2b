mod attempts;
mod merging;
mod rendering;
mod sequences;
mod suites;
mod trends;
mod verdicts;

use indexmap::IndexMap;

use super::*;
use crate::results::{CellResult, NodeKind, Reason, Status, StepResult, TestResult};

fn cell(scenario: &str, kubernetes: &str, status: Status) -> CellResult {
    let mut cell = CellResult::unrun(scenario, kubernetes.parse().unwrap(), IndexMap::new());
    cell.status = status;
    cell.message = if status == Status::Passed { String::new() } else { format!("it was {status}") };
    match status {
        Status::Unavailable => (cell.reason, cell.optional) = (Some(Reason::Version), true),
        Status::Skipped => cell.reason = Some(Reason::NotApplicable),
        _ => {
            cell.version = Some(format!("1.{}.2", cell.kubernetes.minor).parse().unwrap());
            (cell.backend, cell.node, cell.attempts) = (Some("process".into()), Some(NodeKind::Simulated), 1);
            cell.repro = format!("kubematrix run {scenario} --k8s {kubernetes}");
        }
    }
    cell
}

fn failure(scenario: &str, kubernetes: &str, cause: &str) -> CellResult {
    let location = format!("scenarios/{scenario}/scenario.yaml:3");
    CellResult {
        message: format!("step `check` ({location}): {cause}"),
        artifacts: Some(format!("artifacts/{scenario}/{kubernetes}")),
        steps: vec![StepResult {
            name: "check".into(),
            status: Status::Failed,
            location,
            message: cause.into(),
            diff: "- replicas: 3\n+ replicas: 2".into(),
            output: "what it printed".into(),
            ..StepResult::default()
        }],
        ..cell(scenario, kubernetes, Status::Failed)
    }
}

fn run_on_day(day: i64, cells: Vec<CellResult>) -> Results {
    let started_at = jiff::Timestamp::from_second(1_700_000_000 + day * 86_400).unwrap();
    Results { complete: true, seconds: 12.0, ..Results::begun("plan".into(), started_at, cells) }
}

fn run(cells: Vec<CellResult>) -> Results {
    run_on_day(100, cells)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
