//! What a command's output shows of tools that gave us no report, as one that a Makefile calls by its path.

use std::sync::LazyLock;

use regex::Regex;

use super::collect::{Case, Collector, Tally, without_colours};
use super::go::Transcript;
use super::harness;
use crate::results::Status;

/// KUTTL and Chainsaw run their tests as subtests of these.
const HARNESSES: [&str; 3] = ["kuttl/harness", "kuttl", "chainsaw"];

/// Also as `go test -json` quotes it.
static UNBUILT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"FAIL(?:\t|\\t)(\S+ \[(?:build|setup) failed\])").expect("it is valid"));
static GO_PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(ok  |FAIL)\t(\S+)\t(\(cached\)|[0-9.]+s)").expect("it is valid"));
static PYTEST_TALLY: LazyLock<Regex> = LazyLock::new(|| {
    let count = r"\d+ (?:subtests )?(?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun)";
    let tally = format!(r"(?:no tests ran|{count}(?:, {count})*)");
    Regex::new(&format!(r"^(?:=+ )?({tally}) in \d+\.\d\ds(?: \(.*\))?(?: =+)?$")).expect("it is valid")
});

/// How Python's unittest, TAP and `cargo test` say that a test has failed.
static OTHER_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(FAILED \((failures|errors)=\d+.*\)|not ok \d+ [^#]*|test result: FAILED\. .*)$")
        .expect("it is valid")
});

/// The tests, packages and suites whose results some output gives.
#[derive(Default)]
pub struct Printed {
    cases: Vec<Case>,
    /// Those of KUTTL and Chainsaw.
    harness_tests: Vec<Case>,
    /// The names of the failed `cases` that are Go's own tests, and run no Ginkgo suite.
    failed_go_tests: Vec<String>,
    /// The packages whose line `go test` has printed.
    packages: Vec<Case>,
    pytest_runs: Vec<Case>,
    faults: Vec<String>,
    shows_a_tool: bool,
    has_bare_pass: bool,
    has_bare_fail: bool,
    /// Its last line says so, also of a suite that did not compile.
    has_ginkgo_failed: bool,
}

impl Printed {
    pub fn of<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        let mut printed = Self::default();
        let mut transcript = Transcript::default();
        for line in lines {
            transcript.follow(line);
            printed.follow(without_colours(line).trim_end());
        }
        transcript.skip_empty_parents();
        let has_found_none = transcript.outside.contains("testing: warning: no tests to run");
        printed.has_bare_pass &= !has_found_none && transcript.ended.is_empty() && transcript.suites.is_empty();
        printed.shows_a_tool |= has_found_none || !transcript.ended.is_empty() || !transcript.suites.is_empty();
        let has_go_tests = !transcript.ended.is_empty();
        let has_ginkgo = transcript.bootstrap.is_some() || !transcript.suites.is_empty();
        printed.cases.append(&mut transcript.suites);
        printed.add_go_tests(transcript.ended);
        if has_ginkgo {
            printed.failed_go_tests.clear();
        }
        if has_go_tests && printed.has_bare_fail && printed.first_failure().is_none() {
            printed.faults.push("a Go test binary printed FAIL, though the output shows no failed test".into());
        }
        printed
    }

    fn follow(&mut self, line: &str) {
        self.has_bare_pass |= line == "PASS";
        self.has_bare_fail |= line == "FAIL";
        if line == "Test Suite Failed" {
            self.has_ginkgo_failed = true;
        } else if let Some(unbuilt) = line.contains(" failed]").then(|| UNBUILT.captures(line)).flatten() {
            self.faults.push(format!("a package did not run: {}", &unbuilt[1]));
        } else if let Some(package) = GO_PACKAGE.captures(line) {
            if &package[3] == "(cached)" {
                self.faults.push(format!("Go replayed an earlier result of {} from its cache", &package[2]));
            }
            let status = verdict(&package[1] == "FAIL", !line.contains("[no tests to run]"));
            self.packages.push(Case { name: package[2].into(), status, ..Case::default() });
        } else if let Some(tally) = PYTEST_TALLY.captures(line) {
            let has_failed = tally[1].contains(" failed") || tally[1].contains(" error");
            let status = verdict(has_failed, tally[1].contains("passed"));
            self.pytest_runs.push(Case { name: "pytest".into(), status, message: tally[1].into(), ..Case::default() });
        } else if OTHER_FAILURE.is_match(line) {
            self.cases.push(Case {
                name: "output".into(),
                status: Status::Failed,
                message: line.into(),
                ..Case::default()
            });
        } else {
            return;
        }
        self.shows_a_tool = true;
    }

    fn add_go_tests(&mut self, ended: Vec<Case>) {
        let is_harness = |case: &Case| HARNESSES.contains(&case.name.as_str());
        let has_failed_test = ended.iter().any(|case| case.status == Status::Failed && !is_harness(case));
        for case in ended {
            if is_harness(&case) && (case.status != Status::Failed || has_failed_test) {
                continue;
            }
            let own_name = HARNESSES.iter().find_map(|harness| case.name.strip_prefix(harness)?.strip_prefix('/'));
            match own_name {
                Some(name) => self.harness_tests.push(Case { name: name.into(), ..case }),
                None => {
                    self.failed_go_tests.extend((case.status == Status::Failed).then(|| case.name.clone()));
                    self.cases.push(case);
                }
            }
        }
    }

    /// The name of a test, a package or a run that has failed.
    fn first_failure(&self) -> Option<&str> {
        let mut all = self.harness_tests.iter().chain(&self.cases).chain(&self.packages).chain(&self.pytest_runs);
        all.find(|case| case.status == Status::Failed).map(|case| case.name.as_str())
    }

    /// The name of a failure that is not among the collector's. Ginkgo, pytest and a Go package name a failure in
    /// another way than their reports do, so theirs count only if the collector has none at all.
    pub fn failure_beyond(&self, known: &Collector<'_>) -> Option<&str> {
        if known.tally().failed == 0 {
            return self.first_failure();
        }
        let mut failed = self.harness_tests.iter().filter(|case| case.status == Status::Failed);
        let of_harness = failed.find(|case| !known.has_failure_of(&case.name)).map(|case| &case.name);
        of_harness.or(self.failed_go_tests.iter().find(|name| !known.has_failure_of(name))).map(String::as_str)
    }

    /// Whether a test tool has run, with or without tests.
    pub fn shows_a_tool(&self) -> bool {
        self.shows_a_tool
    }

    /// Whether a Go test binary has passed without naming its tests.
    pub fn has_bare_pass(&self) -> bool {
        self.has_bare_pass
    }

    /// Leaves out what `go test` has said of a package whose tests are known, under whichever name it passed.
    pub(super) fn forget_package(&mut self, name: &str) {
        self.packages.retain(|package| package.status == Status::Failed && package.name != name);
    }

    /// pytest's closing line does not say which run it closes.
    pub(super) fn forget_pytest_run(&mut self, has_failed: bool) {
        let own = self.pytest_runs.iter().position(|run| (run.status == Status::Failed) == has_failed);
        // A run that is stopped does not count the test that it was in, which we take for failed.
        let stopped = (has_failed && !self.pytest_runs.is_empty()).then_some(0);
        if let Some(at) = own.or(stopped) {
            self.pytest_runs.remove(at);
        }
    }

    /// `reported` are the tests in JUnit that the same tools may have written, which says more than their output.
    pub fn add_to(mut self, into: &mut Collector<'_>, reported: Tally) {
        let harness_tests = std::mem::take(&mut self.harness_tests);
        if reported.all == 0 {
            self.cases.extend(harness_tests);
        } else {
            harness::complete(harness_tests, reported.failed, into);
        }
        if self.has_ginkgo_failed && !self.cases.iter().any(|case| case.status == Status::Failed) {
            self.cases.push(Case { name: "Ginkgo".into(), status: Status::Failed, ..Case::default() });
        }
        // A package passes although its tests were all skipped, so it says less than they do.
        if !self.cases.is_empty() {
            self.packages.retain(|package| package.status == Status::Failed);
        }
        for case in self.cases.into_iter().chain(self.packages).chain(self.pytest_runs) {
            if reported.all == 0 || (case.status == Status::Failed && reported.failed == 0) {
                into.add(case);
            }
        }
        for fault in self.faults {
            into.fault(fault);
        }
    }
}

fn verdict(has_failed: bool, has_passed: bool) -> Status {
    match (has_failed, has_passed) {
        (true, _) => Status::Failed,
        (false, true) => Status::Passed,
        (false, false) => Status::Skipped,
    }
}
