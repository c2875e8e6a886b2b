//! junit.xml, in the shape that CI viewers agree on: a flat suite per version.

use junit_report::{Duration, OffsetDateTime, ReportBuilder, TestCase, TestResult, TestSuite};

use super::causes::failing_step;
use super::grid::{Column, Grid};
use super::text;
use crate::results::{CellResult, Exit, Results, Status};

pub fn render(results: &Results) -> anyhow::Result<String> {
    let started = OffsetDateTime::from_unix_timestamp(results.started_at.as_second().max(0))?;
    let suite = |name: &str, testcases: Vec<TestCase>| TestSuite {
        package: "kubematrix".into(),
        timestamp: started,
        testcases,
        system_err: text::problem(results),
        ..TestSuite::new(name)
    };
    let mut report = ReportBuilder::new();
    for column in &Grid::new(results).columns {
        let cases = column.cells.iter().map(|cell| case(cell, results.strict));
        report.add_testsuite(suite(&suite_name(column), cases.collect()));
    }
    // Without these, a viewer would show the cells that did arrive as a green run.
    let missing = results.missing_shards.iter().map(|shard| TestCase {
        classname: Some("kubematrix.shards".into()),
        ..TestCase::error(&format!("shard {shard}"), Duration::ZERO, "missing", "its results are missing")
    });
    if missing.len() > 0 {
        report.add_testsuite(suite("Missing shards", missing.collect()));
    }
    let mut xml = Vec::new();
    report.build().write_xml(&mut xml)?;
    Ok(String::from_utf8(xml)? + "\n")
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

fn case(cell: &CellResult, strict: bool) -> TestCase {
    let type_ = cell.status.name().to_owned();
    let message = match cell.status {
        Status::Flaky => "passed only on a retry, which --strict does not allow".into(),
        _ => text::one_line(&text::headline(&cell.message)),
    };
    let cause = || Some(cdata(&explanation(cell)));
    let result = match cell.exit(strict) {
        Exit::Failed => TestResult::Failure { type_, message, cause: cause() },
        Exit::Broken | Exit::BadInput => TestResult::Error { type_, message, cause: cause() },
        Exit::Fine if matches!(cell.status, Status::Passed | Status::Flaky) => TestResult::Success,
        Exit::Fine => TestResult::SkippedWithCause { type_, message, cause: cause() },
    };
    TestCase {
        name: text::one_line(&cell.title()),
        time: Duration::milliseconds((cell.seconds * 1000.0) as u32 as i64),
        result,
        classname: Some(format!("kubematrix.v{}", cell.kubernetes.to_string().replace('.', "_"))),
        filepath: None,
        system_out: Some(cdata(&output(cell))).filter(|text| !text.is_empty()),
        system_err: None,
    }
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
    let mut lines: Vec<String> = cell.version.iter().map(|version| format!("Kubernetes {version}\n")).collect();
    lines.extend((1..).zip(&cell.earlier_attempts).map(|(number, why)| format!("attempt {number}: {why}\n")));
    lines.concat() + &text::transcript(cell)
}

/// junit-report writes CDATA as it is given, so a `]]>` has to be split over two sections.
pub(crate) fn cdata(text: &str) -> String {
    text::clean(text).replace("]]>", "]]]]><![CDATA[>")
}
