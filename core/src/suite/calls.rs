//! One call of a test tool that we met where it started, and the tests in what it left.

use std::collections::HashSet;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::collect::{Case, Collector, Tally, without_colours};
use super::go::{FRAME, Transcript};
use super::printed::Printed;
use super::tools::Tool;
use super::{junit, pytest};
use crate::results::Status;

/// In a call's folder, what the tool printed, or what our pytest plugin wrote.
pub const CALL_OUTPUT: &str = "output";
/// In a call's folder, the tool's JUnit.
pub const CALL_REPORT: &str = "report.xml";
/// pytest exits so if it has found no test, which another call may make up for.
const PYTEST_FOUND_NONE: i32 = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool: Tool,
    pub folder: PathBuf,
    /// The import path of a Go test binary's package.
    pub package: String,
    /// The pattern with which a Go test binary was told to choose tests to run.
    pub pattern: Option<String>,
    /// None until it has ended. For a signal it is 128 and the number, as in a shell.
    pub exit: Option<i32>,
    /// How long the audit log was when it began and when it ended.
    pub audit_from: u64,
    pub audit_to: Option<u64>,
    /// The files and folders in which its own flags have it write reports.
    pub own_files: Vec<PathBuf>,
}

/// Visits each line of a file, however its text is encoded.
fn each_line(file: impl BufRead, mut visit: impl FnMut(&str)) {
    for line in file.split(b'\n').map_while(Result::ok) {
        visit(&String::from_utf8_lossy(&line));
    }
}

impl ToolCall {
    fn output_file(&self) -> PathBuf {
        self.folder.join(CALL_OUTPUT)
    }

    /// Adds the tests of each call, and returns how many each has had.
    pub fn read_all(calls: &[Self], into: &mut Collector<'_>) -> Vec<Tally> {
        let mut tallies = Vec::new();
        for call in calls {
            let before = into.tally();
            call.read(into);
            tallies.push(into.tally().since(before));
        }
        for (call, tally) in calls.iter().zip(&tallies) {
            // The tests of `go test` are those of the binaries that it runs.
            let failed = if call.tool == Tool::Go { into.tally().failed } else { tally.failed };
            call.check_exit(failed > 0, into);
        }
        into.end_first_hand();
        tallies
    }

    /// A warning for each call that was meant to run tests and found none, which these tools take for a success.
    pub fn found_none(calls: &[Self], tallies: &[Tally]) -> Vec<String> {
        let mut warnings = Vec::new();
        // Of several packages, most may have no match.
        let mut has_match: IndexMap<&str, bool> = IndexMap::new();
        for (call, tally) in calls.iter().zip(tallies) {
            if let Some(pattern) = &call.pattern {
                *has_match.entry(pattern).or_default() |= tally.all > 0;
            } else if matches!(call.tool, Tool::Kuttl | Tool::Chainsaw) && tally.all == 0 && call.exit == Some(0) {
                warnings.push(format!("a call of {} found no test", call.tool));
            }
        }
        for (pattern, _) in has_match.iter().filter(|(_, has_match)| !**has_match) {
            warnings.push(format!("`go test -run {pattern}` found no test"));
        }
        warnings
    }

    fn read(&self, into: &mut Collector<'_>) {
        let report = self.folder.join(CALL_REPORT);
        let report_name = format!("the report of {}", self.tool);
        let output_name = format!("the output of {}", self.tool);
        match self.tool {
            Tool::Go => {}
            Tool::GoBinary => self.read_binary(&report, into),
            Tool::Pytest => {
                if let Some(events) = into.open(&self.output_file(), &output_name) {
                    pytest::read(events, into);
                }
            }
            Tool::Ginkgo if report.exists() => junit::read_file(&report, &report_name, into),
            Tool::Ginkgo | Tool::Kuttl | Tool::Chainsaw => {
                let before = into.tally();
                if report.exists() {
                    junit::read_file(&report, &report_name, into);
                }
                let reported = into.tally().since(before);
                let Some(file) = into.open(&self.output_file(), &output_name) else { return };
                let mut lines = Vec::new();
                each_line(file, |line| lines.push(line.to_owned()));
                Printed::of(lines.iter().map(String::as_str)).add_to(into, reported);
            }
        }
    }

    fn read_binary(&self, report: &Path, into: &mut Collector<'_>) {
        let package = &self.package;
        let Some(file) = into.open(&self.output_file(), &format!("the output of {package}")) else { return };
        let mut transcript = Transcript::default();
        each_line(file, |line| transcript.follow(line));
        transcript.skip_empty_parents();
        let before = into.tally();

        if let Some(bootstrap) = transcript.bootstrap.clone().filter(|_| report.exists()) {
            junit::read_specs(report, &format!("{package}/{bootstrap}"), into);
            // Its specs stand for it, unless it has failed for a reason of its own.
            let has_failed_spec = into.tally().since(before).failed > 0;
            let is_told =
                |case: &mut Case| case.name == bootstrap && (has_failed_spec || case.status != Status::Failed);
            for case in transcript.ended.extract_if(.., is_told) {
                into.witness(&case.name, case.status);
            }
        }
        let unfinished = transcript.take_unfinished();
        let is_cut_short = !unfinished.is_empty();
        for case in transcript.ended.into_iter().chain(unfinished) {
            into.add(Case { name: format!("{package}/{}", case.name), ..case });
        }
        let has_failed = self.exit.is_some_and(|code| code != 0);
        if is_cut_short {
            into.fault(format!("the package {package} ended in the middle of a test"));
        } else if has_failed && into.tally().since(before).failed == 0 {
            into.fault(format!("the package {package} failed, though none of its tests did"));
            let message = transcript.outside;
            into.add(Case { name: package.clone(), status: Status::Failed, message, ..Case::default() });
        } else if has_failed && transcript.has_panicked {
            into.fault(format!("a panic ended the package {package}, so its later tests did not run"));
        }
    }

    /// The wrapper may have swallowed the status.
    fn check_exit(&self, has_failed_test: bool, into: &mut Collector<'_>) {
        let tool = self.tool;
        match (self.exit, tool) {
            (None, _) => into.fault(format!("{tool} did not run to its end")),
            (Some(0), _) | (_, Tool::GoBinary) | (Some(PYTEST_FOUND_NONE), Tool::Pytest) => {}
            (Some(1), _) if has_failed_test => {}
            (Some(1), _) => into.fault(format!("{tool} exited with code 1, though it reported no failed test")),
            (Some(code), _) => into.fault(format!("{tool} exited with code {code}")),
        }
    }

    /// What a whole command has printed, less what came from these calls. It has no colours.
    pub fn rest_of(printed: &str, calls: &[Self], tallies: &[Tally]) -> Printed {
        let mut lines: HashSet<&str> = printed.lines().map(str::trim).collect();
        for call in calls.iter().filter(|call| call.tool != Tool::Pytest) {
            if let Ok(file) = std::fs::File::open(call.output_file()) {
                each_line(std::io::BufReader::new(file), |line| {
                    lines.remove(without_colours(line).replace(FRAME, "").trim());
                });
            }
        }
        let mut rest = Printed::of(printed.lines().filter(|line| lines.contains(line.trim())));
        for (call, tally) in calls.iter().zip(tallies) {
            match call.tool {
                Tool::GoBinary => rest.forget_package(&call.package),
                Tool::Pytest => rest.forget_pytest_run(tally.failed > 0),
                _ => {}
            }
        }
        rest
    }
}
