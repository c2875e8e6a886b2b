//! Gathers the cases of a suite's reports, in bounded memory.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::LazyLock;

use indexmap::IndexMap;
use indexmap::map::Entry;
use regex::Regex;

use super::names::{last_part, printed_key};
use crate::redact::Redactor;
use crate::results::{Status, TestResult};
use crate::text;

/// The size limit of one report.
const REPORT_LIMIT: u64 = 256 << 20;
const CASE_LIMIT: usize = 500_000;
const NAME_LIMIT: usize = 1 << 10;
/// What a failed test keeps of its message, however many have failed.
const LEAST_MESSAGE: usize = 200;
/// How much of one text is held until its case has ended.
const RAW_LIMIT: usize = 256 << 10;

/// What a suite's reports say.
#[derive(Debug, Default)]
pub struct Report {
    pub tests: Vec<TestResult>,
    /// Why they cannot be taken for the whole truth.
    pub faults: Vec<String>,
}

/// One case, as a report has it.
#[derive(Default)]
pub(super) struct Case {
    pub name: String,
    /// The name of the group that it is in, where `name` has no class in it.
    pub group: String,
    pub status: Status,
    pub seconds: f64,
    pub message: String,
    pub output: String,
}

/// How many cases have been added so far.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub all: usize,
    /// Those that were not skipped.
    pub ran: usize,
    pub failed: usize,
}

pub struct Collector<'a> {
    secrets: &'a Redactor,
    /// By name and group.
    cases: IndexMap<(String, String), TestResult>,
    faults: Vec<String>,
    tally: Tally,
    /// By the last part of its name, whether a test of a tool that we met has failed.
    first_hand: HashMap<String, bool>,
    is_second_hand: bool,
    failing: Allowance,
    others: Allowance,
}

/// How much text tests may keep.
struct Allowance {
    each: usize,
    left: usize,
}

impl Allowance {
    /// Once the allowance is used up, a text keeps `least` bytes.
    fn keep(&mut self, text: &str, least: usize, secrets: &Redactor) -> String {
        let limit = self.each.min(self.left).max(least);
        if limit == 0 || text.trim().is_empty() {
            return String::new();
        }
        // Redacted first: a cut could leave half a secret.
        let redacted = secrets.redact(&without_colours(text));
        let kept = text::head_and_tail(redacted.trim_end(), limit);
        self.left = self.left.saturating_sub(kept.len());
        kept
    }
}

/// XML cannot hold the escape character, so Go writes U+FFFD in its place and pytest `#x1B`.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\x1b+|\x{FFFD}|#x1B)\[[0-9;]*[mK]").expect("it is valid"));
    COLOUR.replace_all(text, "")
}

/// Adds to a text, and leaves whole lines out of its middle if it grows too long.
pub(super) fn append(text: &mut String, more: &str) {
    text.push_str(more);
    if text.len() > 2 * RAW_LIMIT {
        let head = text[..text.floor_char_boundary(RAW_LIMIT / 2)].rfind('\n').unwrap_or(0);
        let from = text.ceil_char_boundary(text.len() - RAW_LIMIT / 2);
        let tail = text[from..].find('\n').map_or(text.len(), |at| from + at);
        *text = format!("{}\n… left out …{}", &text[..head], &text[tail..]);
    }
}

/// Of two cases with one name, the more severe counts.
fn severity(status: Status) -> u8 {
    match status {
        Status::Skipped => 0,
        Status::Passed => 1,
        Status::Flaky => 2,
        _ => 3,
    }
}

impl Tally {
    pub(super) fn count(&mut self, status: Status) {
        self.all += 1;
        self.ran += usize::from(status.ran());
        self.failed += usize::from(status == Status::Failed);
    }

    pub fn since(self, earlier: Self) -> Self {
        Self { all: self.all - earlier.all, ran: self.ran - earlier.ran, failed: self.failed - earlier.failed }
    }
}

impl<'a> Collector<'a> {
    pub fn new(secrets: &'a Redactor) -> Self {
        Self {
            secrets,
            cases: IndexMap::new(),
            faults: Vec::new(),
            tally: Tally::default(),
            first_hand: HashMap::new(),
            is_second_hand: false,
            failing: Allowance { each: 16 << 10, left: 16 << 20 },
            others: Allowance { each: 2 << 10, left: 4 << 20 },
        }
    }

    pub fn fault(&mut self, why: String) {
        if !self.faults.contains(&why) {
            self.faults.push(why);
        }
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Opens a report. One that cannot be read is a fault, which calls it `name`.
    pub(super) fn open(&mut self, path: &Path, name: &str) -> Option<BufReader<File>> {
        if path.metadata().is_ok_and(|data| data.len() > REPORT_LIMIT) {
            self.fault(format!("{name} is larger than the limit of {} MiB", REPORT_LIMIT >> 20));
            return None;
        }
        match File::open(path) {
            Ok(file) => Some(BufReader::new(file)),
            Err(error) => {
                self.fault(format!("cannot read {name}: {error}"));
                None
            }
        }
    }

    /// What is added from now on may only repeat a tool that we met, as gotestsum's JUnit does. That is left out.
    pub fn end_first_hand(&mut self) {
        self.is_second_hand = true;
    }

    /// Notes a test that we saw, whether or not it gets a row.
    pub(super) fn witness(&mut self, name: &str, status: Status) {
        if !self.is_second_hand {
            *self.first_hand.entry(last_part(name).into()).or_default() |= status == Status::Failed;
        }
    }

    fn is_repeated(&self, case: &Case) -> bool {
        match self.first_hand.get(last_part(&case.name)) {
            Some(has_failed) if self.is_second_hand => *has_failed || case.status != Status::Failed,
            _ => false,
        }
    }

    /// A case that passed or failed as the whole of a command did.
    pub fn add_command(&mut self, name: &str, failure: Option<String>, seconds: f64, output: String) {
        let status = if failure.is_some() { Status::Failed } else { Status::Passed };
        let message = failure.unwrap_or_default();
        self.add(Case { name: name.into(), status, seconds, message, output, group: String::new() });
    }

    pub(super) fn add(&mut self, case: Case) {
        if self.cases.len() == CASE_LIMIT {
            return self.fault(format!("the report has more than the limit of {CASE_LIMIT} cases"));
        }
        if self.is_repeated(&case) {
            return;
        }
        self.witness(&case.name, case.status);
        self.tally.count(case.status);
        let has_failed = case.status == Status::Failed;
        let allowance = if has_failed { &mut self.failing } else { &mut self.others };
        let mut name = self.secrets.redact(&case.name);
        if name.len() > NAME_LIMIT {
            name = format!("{}… {}", &name[..name.floor_char_boundary(NAME_LIMIT)], text::digest(&name, 8));
        }
        let test = TestResult {
            status: case.status,
            seconds: if case.seconds.is_finite() { case.seconds.max(0.0) } else { 0.0 },
            message: allowance.keep(&case.message, if has_failed { LEAST_MESSAGE } else { 0 }, self.secrets),
            output: allowance.keep(&case.output, 0, self.secrets),
            ..TestResult::default()
        };
        let group = text::head_and_tail(&self.secrets.redact(&case.group), NAME_LIMIT);
        match self.cases.entry((name, group)) {
            Entry::Occupied(mut known) if severity(test.status) > severity(known.get().status) => {
                known.insert(test);
            }
            Entry::Occupied(_) => {}
            Entry::Vacant(place) => {
                place.insert(test);
            }
        }
    }

    /// The name and the status of each row so far.
    pub(super) fn rows(&self) -> impl Iterator<Item = (&str, Status)> {
        self.cases.iter().map(|((name, _), test)| (name.as_str(), test.status))
    }

    /// Whether the test that Go prints under this name is known to have failed, itself or in a part.
    pub(super) fn has_failure_of(&self, name: &str) -> bool {
        let key = printed_key(name);
        let is_its_row = |row: &str| row.split('/').any(|part| printed_key(part) == key);
        self.first_hand.get(last_part(name)) == Some(&true)
            || self.rows().any(|(row, status)| status == Status::Failed && is_its_row(row))
    }

    pub(super) fn fail_row(&mut self, at: usize, message: &str) {
        let test = &mut self.cases[at];
        self.tally.ran += usize::from(!test.status.ran());
        self.tally.failed += 1;
        test.status = Status::Failed;
        test.message = self.failing.keep(message, LEAST_MESSAGE, self.secrets);
    }

    /// A row that has an output keeps it.
    pub(super) fn give_output(&mut self, at: usize, output: &str) {
        let test = &mut self.cases[at];
        if test.output.is_empty() {
            let allowance = if test.status == Status::Failed { &mut self.failing } else { &mut self.others };
            test.output = allowance.keep(output, 0, self.secrets);
        }
    }

    /// A name that several groups have gets the group's name in front. So does one that is `wanted` in that form,
    /// since its twin has not run.
    pub fn finish(self, wanted: &[String]) -> Report {
        let mut groups: HashMap<String, usize> = HashMap::new();
        for (name, _) in self.cases.keys() {
            *groups.entry(name.clone()).or_default() += 1;
        }
        let mut tests = Vec::new();
        for ((name, group), test) in self.cases {
            let long_name = format!("{group}/{name}");
            let needs_group = !group.is_empty() && (groups[&name] > 1 || wanted.contains(&long_name));
            tests.push(TestResult { name: if needs_group { long_name } else { name }, ..test });
        }
        Report { tests, faults: self.faults }
    }
}
