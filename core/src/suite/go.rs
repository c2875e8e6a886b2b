//! Reads what Go's `testing` package prints: in a test binary, and in KUTTL and Chainsaw, which are built on it.

use std::collections::HashMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::collect::{Case, append, without_colours};
use super::ginkgo::Banners;
use crate::results::Status;

/// Under `-test.v=test2json` this begins each line of the package's own, which no test's output can then be taken for.
pub(super) const FRAME: char = '\x16';
/// How much of the output of passed tests is held until all have ended.
const HELD_LIMIT: usize = 32 << 20;

static ENDING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"--- (PASS|FAIL|SKIP): (\S+) \(([0-9.]+)s\)$").expect("it is valid"));

/// The tests in some output.
#[derive(Default)]
pub(super) struct Transcript {
    pub ended: Vec<Case>,
    /// The output so far of each test that has not ended.
    pub running: IndexMap<String, String>,
    /// What was printed outside any test.
    pub outside: String,
    pub has_panicked: bool,
    /// The test that called Ginkgo's `RunSpecs`.
    pub bootstrap: Option<String>,
    /// The Ginkgo suites that ran outside any test that is shown.
    pub suites: Vec<Case>,
    current: String,
    is_framed: bool,
    banners: Banners,
    has_no_spec_run: bool,
    held: usize,
    /// The indent and the place in `ended` of the tests whose last lines may still have output under them.
    headings: Vec<(usize, usize)>,
}

impl Transcript {
    pub(super) fn follow(&mut self, line: &str) {
        let line = without_colours(line.trim_end());
        // A test may have printed half a line.
        if let Some((printed, frame)) = line.split_once(FRAME) {
            self.is_framed = true;
            if !printed.trim().is_empty() {
                self.note_output(printed);
            }
            self.follow_frame(frame);
        } else if self.is_framed || !self.follow_frame(&line) {
            self.note_output(&line);
        }
    }

    /// Returns whether the line is one of the package's own.
    fn follow_frame(&mut self, line: &str) -> bool {
        if let Some(event) = line.strip_prefix("=== ") {
            let (action, name) = event.split_once(' ').unwrap_or((event, ""));
            if !["RUN", "PAUSE", "CONT", "NAME"].contains(&action) {
                return false;
            }
            self.current = name.trim().into();
            self.headings.clear();
            // Nothing ends a benchmark.
            if action == "RUN" && !self.current.starts_with("Benchmark") {
                self.running.entry(self.current.clone()).or_default();
            }
            return true;
        }
        let Some(ending) = line.contains("--- ").then(|| ENDING.captures(line)).flatten() else { return false };
        if !line.trim_start().starts_with("--- ") && !self.running.contains_key(&ending[2]) {
            return false;
        }
        let status = match &ending[1] {
            "PASS" => Status::Passed,
            "FAIL" => Status::Failed,
            _ => Status::Skipped,
        };
        self.end(&ending[2], status, ending[3].parse().unwrap_or_default());
        if !self.is_framed {
            let indent = self.leave_headings(line);
            self.headings.push((indent, self.ended.len() - 1));
        }
        true
    }

    /// Forgets the headings that a line is not under, and returns its indent.
    fn leave_headings(&mut self, line: &str) -> usize {
        let indent = line.len() - line.trim_start_matches(' ').len();
        self.headings.retain(|(own, _)| *own < indent);
        indent
    }

    /// Without `-v`, what a test has logged comes after its `--- FAIL` line, indented.
    fn note_reason(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        self.leave_headings(line);
        let Some(&(_, at)) = self.headings.last() else { return };
        let case = &mut self.ended[at];
        if case.status != Status::Passed {
            append(&mut case.message, &format!("{}\n", line.trim_start()));
        }
    }

    fn note_output(&mut self, line: &str) {
        self.note_reason(line);
        self.has_panicked |= line.starts_with("panic: ");
        let suite = self.banners.follow(line);
        let line = format!("{}\n", line.strip_prefix("    ").unwrap_or(line));
        let Some(output) = self.running.get_mut(&self.current) else {
            self.suites.extend(suite);
            return append(&mut self.outside, &line);
        };
        append(output, &line);
        if suite.is_some() || self.banners.is_open() {
            self.bootstrap = Some(self.current.clone());
        }
        self.has_no_spec_run |= suite.is_some_and(|suite| suite.status == Status::Skipped);
    }

    fn end(&mut self, name: &str, status: Status, seconds: f64) {
        let words = self.running.swap_remove(name).unwrap_or_default();
        let mut case = Case { name: name.into(), status, seconds, ..Case::default() };
        if status != Status::Passed {
            case.message = words;
        } else if self.has_no_spec_run && self.bootstrap.as_deref() == Some(name) {
            case.status = Status::Skipped;
            case.message = "no spec ran".into();
        } else if self.held < HELD_LIMIT {
            self.held += words.len();
            case.output = words;
        }
        self.ended.push(case);
    }

    /// A test whose subtests were all skipped has tested nothing, nor has one that was only entered in search of a
    /// subtest.
    pub(super) fn skip_empty_parents(&mut self) {
        let has_found_none = self.outside.contains("testing: warning: no tests to run");
        let mut deepest_first: Vec<&mut Case> = self.ended.iter_mut().collect();
        deepest_first.sort_by_cached_key(|case| std::cmp::Reverse(case.name.matches('/').count()));
        let mut has_subtest_run: HashMap<String, bool> = HashMap::new();
        for case in deepest_first {
            let is_empty = has_subtest_run.get(&case.name) == Some(&false) || (has_found_none && self.is_framed);
            if case.status == Status::Passed && is_empty {
                case.status = Status::Skipped;
                case.message = "none of its subtests ran".into();
            }
            if let Some((parent, _)) = case.name.rsplit_once('/') {
                *has_subtest_run.entry(parent.into()).or_default() |= case.status.ran();
            }
        }
    }

    /// The tests that have not ended, as failed ones.
    pub(super) fn take_unfinished(&mut self) -> Vec<Case> {
        let mut cases = Vec::new();
        for (name, output) in self.running.drain(..) {
            let message = format!("it did not finish\n{output}");
            cases.push(Case { name, status: Status::Failed, message, output: self.outside.clone(), ..Case::default() });
        }
        cases
    }
}
