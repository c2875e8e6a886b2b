//! Whatever runs, edits and merges follow one another, a failure stays until its test has run again and passed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::report::support::Standing;
use crate::results::{Exit, ProjectState};

const SUBJECTS: [&str; 2] = ["pytest", "pytest --slow"];
const VERSIONS: [&str; 2] = ["1.21", "1.22"];
const TESTS: [&str; 3] = ["a", "b", "c"];

/// A test of a subject on a version, by their indices.
type Question = (usize, usize, usize);

#[derive(Clone, Debug)]
enum Action {
    Run {
        subject: usize,
        only_test: Option<usize>,
        attempts: Vec<[Attempt; 2]>,
    },
    OnlyFailed {
        subject: usize,
        attempts: Vec<[Attempt; 2]>,
    },
    Edit,
    /// Merges two folders into one, as a report in stages does.
    Merge(usize, usize),
}

/// What becomes of one attempt on one version.
#[derive(Clone, Copy, Debug)]
enum Attempt {
    /// With whether each test fails.
    Runs([bool; 3]),
    Breaks,
    IsUnavailable,
    IsNeverReached,
}

#[derive(Default)]
struct World {
    day: i64,
    edits: u32,
    folders: Vec<Results>,
    /// The tests that failed when they last ran.
    failing: BTreeSet<Question>,
    /// For each subject and version, the state of the project in which all its tests last passed in one attempt.
    passed_in: [[Option<u32>; 2]; 2],
}

fn attempts() -> impl Strategy<Value = Vec<[Attempt; 2]>> {
    let runs = prop::array::uniform3(prop::bool::weighted(0.2)).prop_map(Attempt::Runs);
    let others = prop::sample::select(vec![Attempt::Breaks, Attempt::IsUnavailable, Attempt::IsNeverReached]);
    prop::collection::vec(prop::array::uniform2(prop_oneof![4 => runs, 1 => others]), 1..=3)
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let run = (0..2usize, prop::option::of(0..3usize), attempts());
    let action = prop_oneof![
        3 => run.prop_map(|(subject, only_test, attempts)| Action::Run { subject, only_test, attempts }),
        2 => (0..2usize, attempts()).prop_map(|(subject, attempts)| Action::OnlyFailed { subject, attempts }),
        1 => Just(Action::Edit),
        1 => (0..9usize, 0..9usize).prop_map(|(one, other)| Action::Merge(one, other)),
    ];
    prop::collection::vec(action, 1..12)
}

fn merged(folders: &[Results]) -> Results {
    merge(&folders.iter().map(|results| (PathBuf::new(), results.clone())).collect::<Vec<_>>()).unwrap().results
}

impl World {
    fn planned(&mut self, subject: usize, only_test: Option<usize>) -> Results {
        self.day += 1;
        let cells = VERSIONS.map(|version| CellResult {
            subject: SUBJECTS[subject].into(),
            part: only_test.iter().map(|test| TESTS[*test].into()).collect(),
            ..CellResult::unrun("suite", version.parse().unwrap(), IndexMap::new())
        });
        let project = Some(ProjectState { sources: self.edits.to_string(), ..ProjectState::default() });
        Results { plan_id: format!("plan{subject}"), project, ..run_on_day(self.day, cells.to_vec()) }
    }

    fn attempt(&mut self, blank: &CellResult, (subject, version): (usize, usize), attempt: Attempt) -> CellResult {
        let fails = match attempt {
            Attempt::Runs(fails) => fails,
            Attempt::Breaks => return CellResult { attempts: 1, ..blank.clone() },
            Attempt::IsUnavailable => {
                return CellResult { status: Status::Unavailable, reason: Some(Reason::Version), ..blank.clone() };
            }
            Attempt::IsNeverReached => return blank.clone(),
        };
        let mut cell = CellResult { status: Status::Passed, attempts: 1, ..blank.clone() };
        for (test, name) in TESTS.into_iter().enumerate() {
            if !blank.part.is_empty() && blank.part != [name] {
                continue;
            }
            let status = if fails[test] { Status::Failed } else { Status::Passed };
            cell.tests.push(TestResult { name: name.into(), status, ..TestResult::default() });
            self.failing.remove(&(subject, version, test));
            if fails[test] {
                self.failing.insert((subject, version, test));
                (cell.status, cell.failed_suite) = (Status::Failed, Some(1));
            }
        }
        if cell.status == Status::Passed && cell.part.is_empty() {
            self.passed_in[subject][version] = Some(self.edits);
        }
        cell
    }

    /// Runs the planned cells for which `runs` is true, and retries those that go wrong.
    fn carry_out(&mut self, mut planned: Results, subject: usize, runs: &[bool], attempts: &[[Attempt; 2]]) -> Results {
        for (version, blank) in std::mem::take(&mut planned.cells).iter().enumerate().filter(|(at, _)| runs[*at]) {
            let mut cell = self.attempt(blank, (subject, version), attempts[0][version]);
            for retry in &attempts[1..] {
                if cell.attempts > 0 && cell.exit(false) != Exit::Fine {
                    cell = cell.retried_as(self.attempt(blank, (subject, version), retry[version]));
                }
            }
            planned.cells.push(cell);
        }
        planned
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Run { subject, only_test, attempts } => {
                let planned = self.planned(subject, only_test);
                let results = self.carry_out(planned, subject, &[true; 2], &attempts);
                self.folders.push(results);
            }
            Action::OnlyFailed { subject, attempts } if !self.folders.is_empty() => {
                let earlier = merged(&self.folders);
                let planned = self.planned(subject, None);
                let now =
                    Circumstances { has_project_changed: earlier.project != planned.project, is_whole_matrix: true };
                let resumed = resume(earlier, &planned, now).unwrap();
                let later = self.carry_out(planned, subject, &resumed.runs, &attempts);
                self.folders.push(rerun(&resumed.kept, &later));
            }
            Action::Merge(one, other) if one < other && other < self.folders.len() => {
                let both = merged(&[self.folders[one].clone(), self.folders[other].clone()]);
                self.folders.push(both);
            }
            Action::Edit => self.edits += 1,
            Action::OnlyFailed { .. } | Action::Merge(..) => {}
        }
    }

    fn check(&self) -> Result<(), TestCaseError> {
        let all = merged(&self.folders);
        let cell_of = |subject: usize, version: usize| {
            let is_it = |cell: &&CellResult| {
                cell.subject == SUBJECTS[subject] && cell.kubernetes.to_string() == VERSIONS[version]
            };
            all.cells.iter().find(is_it)
        };
        for &(subject, version, test) in &self.failing {
            let cell = cell_of(subject, version).unwrap();
            let is_shown = cell.tests.iter().any(|it| it.name == TESTS[test] && it.status == Status::Failed);
            prop_assert!(cell.status == Status::Failed && is_shown, "{} is lost from {cell:#?}", TESTS[test]);
            prop_assert_eq!(all.exit(), Exit::Failed);
        }
        let tested_state = all.project.as_ref().and_then(|project| project.sources.parse().ok());
        for (kubernetes, verdict) in Report::new(&all, &[]).support.verdicts {
            let version = VERSIONS.iter().position(|it| *it == kubernetes.to_string()).unwrap();
            for subject in (0..2).filter(|it| verdict == Standing::Supported && cell_of(*it, version).is_some()) {
                prop_assert_eq!(
                    self.passed_in[subject][version],
                    tested_state,
                    "support for {} is unearned",
                    kubernetes
                );
            }
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_failure_goes_only_when_it_was_asked_again_and_support_needs_a_whole_and_current_pass(actions in actions()) {
        let mut world = World::default();
        for action in actions {
            world.act(action);
            if !world.folders.is_empty() {
                world.check()?;
            }
        }
    }
}
