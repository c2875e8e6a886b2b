//! Writes JUnit XML for every command that gives it. All text is made safe here.

use junit_report::{Duration, OffsetDateTime, ReportBuilder, TestCase, TestResult, TestSuite};

use super::text;
use crate::results::Exit;
use crate::version::Wanted;

pub struct Suite {
    pub name: String,
    pub cases: Vec<Case>,
    /// What is wrong with the run as a whole.
    pub problem: Option<String>,
}

pub struct Case {
    pub name: String,
    pub class: String,
    pub conclusion: Conclusion,
    pub seconds: f64,
    pub file: Option<String>,
    pub output: String,
}

pub enum Conclusion {
    Passed,
    Failed(Problem),
    Error(Problem),
    Skipped(Problem),
}

pub struct Problem {
    pub kind: String,
    pub message: String,
    pub details: Option<String>,
}

impl Case {
    pub fn new(name: &str, class: &str, conclusion: Conclusion) -> Self {
        Self { name: name.into(), class: class.into(), conclusion, seconds: 0.0, file: None, output: String::new() }
    }
}

impl Conclusion {
    /// The conclusion of a case that did not pass, by what it makes of the exit code.
    pub fn of(exit: Exit, problem: Problem) -> Self {
        match exit {
            Exit::Failed => Self::Failed(problem),
            Exit::Broken | Exit::BadInput => Self::Error(problem),
            Exit::Fine => Self::Skipped(problem),
        }
    }
}

/// Viewers split a class name at its dots, so the version has none.
pub fn class(package: &str, version: Wanted) -> String {
    format!("{package}.v{}", version.to_string().replace('.', "_"))
}

pub fn write(suites: Vec<Suite>, started: jiff::Timestamp) -> anyhow::Result<String> {
    let timestamp = OffsetDateTime::from_unix_timestamp(started.as_second().max(0))?;
    let mut report = ReportBuilder::new();
    for suite in suites {
        report.add_testsuite(TestSuite {
            package: "kubematrix".into(),
            timestamp,
            testcases: suite.cases.into_iter().map(test_case).collect(),
            system_err: suite.problem.as_deref().map(cdata),
            ..TestSuite::new(&text::one_line(&suite.name))
        });
    }
    let mut xml = Vec::new();
    report.build().write_xml(&mut xml)?;
    Ok(String::from_utf8(xml)? + "\n")
}

fn test_case(case: Case) -> TestCase {
    let parts = |it: Problem| (it.kind, text::one_line(&it.message), it.details.as_deref().map(cdata));
    let result = match case.conclusion {
        Conclusion::Passed => TestResult::Success,
        Conclusion::Failed(problem) => {
            let (type_, message, cause) = parts(problem);
            TestResult::Failure { type_, message, cause }
        }
        Conclusion::Error(problem) => {
            let (type_, message, cause) = parts(problem);
            TestResult::Error { type_, message, cause }
        }
        Conclusion::Skipped(problem) => {
            let (type_, message, cause) = parts(problem);
            TestResult::SkippedWithCause { type_, message, cause }
        }
    };
    TestCase {
        name: text::one_line(&case.name),
        time: Duration::milliseconds(i64::from((case.seconds * 1000.0) as u32)),
        result,
        classname: Some(case.class),
        filepath: case.file.as_deref().map(text::one_line),
        system_out: Some(cdata(&case.output)).filter(|text| !text.is_empty()),
        system_err: None,
    }
}

/// junit-report writes CDATA as it is given, so a `]]>` has to be split over two sections.
fn cdata(text: &str) -> String {
    text::clean(text).replace("]]>", "]]]]><![CDATA[>")
}
