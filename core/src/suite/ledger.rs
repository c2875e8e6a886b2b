//! The tests of one cell, and what each of its `suite` steps comes to.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Report, names};
use crate::judge::Failure;
use crate::report::text::{count, headline, some_of};
use crate::results::{CellResult, Status, TestResult};
use crate::scenario::{KnownTest, Text};

/// Which tests a cell runs. Another attempt runs the same ones: a test that passes alone says nothing of the suite.
#[derive(Clone, Debug, Default)]
pub enum Choice {
    #[default]
    All,
    /// `--test`.
    Named(Vec<String>),
}

/// How a suite's command ended.
pub enum Exited {
    Fine,
    /// As it does when a test has failed; with that in words.
    Failing(String),
    /// In any other way.
    Otherwise(String),
}

#[derive(Default)]
pub struct Ledger {
    choice: Choice,
    known: Vec<Arc<KnownTest>>,
    /// For each of those, whether a test had its name.
    found: Vec<bool>,
    /// How many `suite` steps have ended.
    steps: u32,
    tests: Vec<TestResult>,
    /// The step that failed only because some of its tests did.
    failed_step: Option<u32>,
    /// A test has passed that is declared to fail.
    is_defied: bool,
}

fn has_run(test: &TestResult) -> bool {
    test.status.ran()
}

fn has_failed(test: &TestResult) -> bool {
    test.status == Status::Failed
}

fn shows(test: &TestResult, error: &Text) -> bool {
    error.is_in(&test.message) || error.is_in(&test.output)
}

/// The first few names of the tests that have a status.
fn names_with(status: Status, tests: &[TestResult]) -> Option<String> {
    let names = tests.iter().filter(|test| test.status == status).map(|test| headline(&test.name));
    Some(some_of(names, 5, ", ")).filter(|names| !names.is_empty())
}

impl Ledger {
    pub fn new(choice: Choice, known: Vec<Arc<KnownTest>>) -> Self {
        Self { choice, found: vec![false; known.len()], known, ..Self::default() }
    }

    /// The tests that a `suite` step is to run, as its tool names them; none for all.
    pub fn wanted(&self) -> Vec<String> {
        match &self.choice {
            Choice::Named(wanted) => wanted.iter().map(|name| names::without_step(name).into()).collect(),
            Choice::All => Vec::new(),
        }
    }

    /// Whether the user has chosen tests.
    pub fn is_filtered(&self) -> bool {
        matches!(self.choice, Choice::Named(_))
    }

    /// Takes in the report of the next `suite` step. Returns what there is to say of a step that has not failed.
    pub fn record(&mut self, report: Report, step: &str, exited: &Exited) -> Result<String, Failure> {
        let Report { mut tests, mut faults } = report;
        match exited {
            Exited::Otherwise(how) => faults.push(format!("the suite {how}")),
            Exited::Failing(how) if !tests.iter().any(has_failed) && faults.is_empty() => {
                faults.push(format!("the suite {how}, though its report shows no failed test"));
            }
            _ => {}
        }
        if self.is_filtered() {
            self.keep_wanted(&mut tests);
        } else if faults.is_empty() && tests.is_empty() {
            faults.push("no test ran".into());
        } else if faults.is_empty() && !tests.iter().any(has_run) {
            faults.push(format!("no test ran: {} skipped", count(tests.len(), "test")));
        }
        self.steps += 1;
        self.name_apart(&mut tests);
        self.apply_known(&mut tests, step);
        let verdict = self.verdict(&tests, faults);
        self.tests.extend(tests);
        verdict
    }

    fn verdict(&mut self, tests: &[TestResult], mut faults: Vec<String>) -> Result<String, Failure> {
        let Some(names) = names_with(Status::Failed, tests) else {
            return if faults.is_empty() { Ok(summary(tests)) } else { Err(Failure::untried(faults.join("\n"))) };
        };
        let failed: Vec<&TestResult> = tests.iter().filter(|test| has_failed(test)).collect();
        let ran = tests.iter().filter(|test| has_run(test)).count();
        let message = format!("{} of {} failed: {names}", failed.len(), count(ran, "test"));
        if !faults.is_empty() {
            faults.push(message);
            return Err(Failure::untried(faults.join("\n")));
        }
        self.failed_step = (!self.is_defied).then_some(self.steps);
        let said = failed.iter().flat_map(|test| [test.message.clone(), test.output.clone()]).collect();
        Err(Failure { said, ..Failure::new(message) })
    }

    fn keep_wanted(&self, tests: &mut Vec<TestResult>) {
        let mut chosen: HashSet<String> = HashSet::new();
        for wanted in self.wanted() {
            // A whole name means that test, and not the others that end in it.
            let is_whole = tests.iter().any(|test| test.name == wanted);
            let matches = if is_whole { names::is_within } else { names::is_named };
            chosen.extend(tests.iter().filter(|test| matches(&test.name, &wanted)).map(|test| test.name.clone()));
        }
        // If they did not run, what failed instead says why.
        let has_any_run = tests.iter().any(|test| has_run(test) && chosen.contains(&test.name));
        let is_in_the_way = |test: &TestResult| !has_any_run && has_failed(test) && is_scaffold(&test.name);
        tests.retain(|test| chosen.contains(&test.name) || is_in_the_way(test));
    }

    fn name_apart(&self, tests: &mut [TestResult]) {
        let taken: HashSet<&str> = self.tests.iter().map(|test| test.name.as_str()).collect();
        for test in tests.iter_mut().filter(|test| taken.contains(test.name.as_str())) {
            test.name = names::in_step(&test.name, self.steps);
        }
    }

    fn apply_known(&mut self, tests: &mut [TestResult], step: &str) {
        let before: Vec<Status> = tests.iter().map(|test| test.status).collect();
        let is_partial = self.is_filtered();
        let mut passed = Vec::new();
        for (known, found) in self.known.iter().zip(&mut self.found) {
            let applies = known.step.as_ref().is_none_or(|own| own == step);
            let Some(pattern) = names::matcher(&known.test).filter(|_| applies) else { continue };
            let named: Vec<usize> = (0..tests.len()).filter(|at| pattern.is_match(&tests[*at].name)).collect();
            *found |= !named.is_empty();
            for &at in &named {
                let test = &mut tests[at];
                if has_failed(test) && known.error.as_ref().is_none_or(|error| shows(test, error)) {
                    test.status = Status::KnownFailure;
                    test.message = format!("{}\n{}", known.reason, test.message);
                }
            }
            // In a part of the suite, the test that fails may be among the others.
            if !is_partial && !named.iter().any(|at| before[*at] == Status::Failed) {
                passed.extend(named.into_iter().filter(|at| before[*at].ran()).map(|at| (at, &known.reason)));
            }
        }
        for (at, reason) in &passed {
            tests[*at].status = Status::Failed;
            tests[*at].message = format!("it passed, but is declared to fail: {reason}");
        }
        excuse_parents(tests);
        self.is_defied |= !passed.is_empty();
    }

    /// What is wrong with a cell whose steps have all passed.
    pub fn unmet(&self) -> Option<String> {
        match &self.choice {
            Choice::Named(wanted) => {
                let ran =
                    |name: &&String| self.tests.iter().any(|test| has_run(test) && names::is_named(&test.name, name));
                wanted.iter().find(|name| !ran(name)).map(|name| format!("no test of the name `{name}` ran"))
            }
            Choice::All => {
                let unfound = self.known.iter().zip(&self.found).find(|(_, found)| !**found);
                unfound.map(|(known, _)| format!("`knownFailure` names `{}`, and no test has that name", known.test))
            }
        }
    }

    /// Whether a known failure of a whole step, with this error, accounts for each failed test.
    pub fn all_failures_show(&self, error: &Text) -> bool {
        self.tests.iter().filter(|test| has_failed(test)).all(|test| shows(test, error))
    }

    /// Gives a cell that has its status its tests.
    pub fn enter_into(self, cell: &mut CellResult) {
        let mut tests = self.tests;
        // Under a cluster that broke, a test's failure says nothing of the software.
        if matches!(cell.status, Status::KnownFailure | Status::Error) {
            for test in tests.iter_mut().filter(|test| has_failed(test)) {
                test.status = cell.status;
            }
        }
        if cell.status == Status::Passed {
            if let Some(names) = names_with(Status::Flaky, &tests) {
                cell.status = Status::Flaky;
                cell.message = format!("the suite's own retries passed {names}");
            } else if let Some(names) = names_with(Status::KnownFailure, &tests) {
                cell.status = Status::KnownFailure;
                cell.message = format!("only tests that `knownFailure` names have failed: {names}");
            }
        }
        cell.failed_suite = self.failed_step.filter(|_| cell.status == Status::Failed);
        cell.defies_declaration |= self.is_defied;
        cell.tests = tests;
    }
}

/// Whether a row is one of Ginkgo's nodes that set a suite up, such as `[BeforeSuite]`.
fn is_scaffold(name: &str) -> bool {
    names::last_part(name).contains("BeforeSuite]")
}

/// A test that says nothing itself fails because its subtests do, so it is known to fail if they all are.
fn excuse_parents(tests: &mut [TestResult]) {
    if !tests.iter().any(|test| test.status == Status::KnownFailure) {
        return;
    }
    let mut silent: Vec<usize> = (0..tests.len()).filter(|at| has_failed(&tests[*at])).collect();
    silent.retain(|at| tests[*at].message.is_empty());
    silent.sort_by_key(|at| std::cmp::Reverse(tests[*at].name.len()));
    for at in silent {
        let prefix = format!("{}/", names::without_step(&tests[at].name));
        let has = |status| tests.iter().any(|test| test.status == status && test.name.starts_with(&prefix));
        if has(Status::KnownFailure) && !has(Status::Failed) {
            tests[at].status = Status::KnownFailure;
        }
    }
}

/// Such as `3 passed, 1 skipped`.
fn summary(tests: &[TestResult]) -> String {
    let mut parts = Vec::new();
    for status in [Status::Passed, Status::Flaky, Status::KnownFailure, Status::Skipped] {
        let count = tests.iter().filter(|test| test.status == status).count();
        if count > 0 {
            parts.push(format!("{count} {status}"));
        }
    }
    parts.join(", ")
}
