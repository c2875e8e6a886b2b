//! When one result may stand for another. Merging, retries and `--only-failed` all ask here.
//!
//! A result answers a question: a row on a version, as a whole or in part, on some kind of node and perhaps with a hop.
//! A failure gives way only to a verdict on a question that asks at least as much.

use std::collections::{HashMap, HashSet};

use super::{CellResult, Exit, NodeKind, Reason, Status, TestResult};

/// What a later result means for an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Succession {
    /// They are of different cells, and both count.
    Apart,
    /// The later one does not answer what the earlier one found.
    Stands,
    Replaced,
    /// The later one ran only some tests, and replaces only those.
    PartReplaced,
}

pub fn succession(earlier: &CellResult, later: &CellResult) -> Succession {
    match by_question(earlier, later) {
        Succession::Replaced if leaves_out_a_failed_test(later, earlier) => Succession::PartReplaced,
        other => other,
    }
}

/// Whether the same sources gave fewer tests, as when the environment filters them, and a failed one is not among them.
fn leaves_out_a_failed_test(later: &CellResult, earlier: &CellResult) -> bool {
    let ran = |cell: &CellResult| -> HashSet<String> {
        cell.tests.iter().filter(|test| test.status.ran()).map(|test| test.name.clone()).collect()
    };
    let (before, now) = (ran(earlier), ran(later));
    let has_same_sources = earlier.stale == later.stale && earlier.content_id == later.content_id;
    if !has_same_sources || now.is_empty() || !now.is_subset(&before) {
        return false;
    }
    // A package has a row of its own only while it fails.
    let mut asked: HashSet<&str> = now.iter().map(String::as_str).collect();
    for name in &now {
        asked.extend(name.match_indices('/').map(|(at, _)| &name[..at]));
    }
    earlier.tests.iter().any(|test| test.status == Status::Failed && !asked.contains(test.name.as_str()))
}

/// Judges by what the two were asked to run.
fn by_question(earlier: &CellResult, later: &CellResult) -> Succession {
    if earlier.key() != later.key() {
        return Succession::Apart;
    }
    let is_excused = later.reason == Some(Reason::NotApplicable);
    let is_unable = later.reason.is_some() && !is_excused && later.attempts == 0;
    let gives_way = match earlier.status {
        Status::Failed if later.status.ran() => asks_as_much(later, earlier),
        // Only an edit can show that the scenario is no longer meant for this version.
        Status::Failed => is_excused && later.part.is_empty() && later.content_id != earlier.content_id,
        Status::Error if earlier.attempts > 0 => later.status.ran() || later.attempts > 0 || is_excused,
        Status::Flaky => !is_unable,
        _ => true,
    };
    let has_answered = earlier.status.ran() || (earlier.status == Status::Error && earlier.attempts > 0);
    if !gives_way {
        Succession::Stands
    } else if has_every_test(later, earlier) || !has_answered {
        Succession::Replaced
    } else if later.status.ran() {
        Succession::PartReplaced
    } else {
        Succession::Stands
    }
}

/// A simulated node starts no container, and a check with no hop leaves the cluster's upgrade out.
fn asks_as_much(one: &CellResult, other: &CellResult) -> bool {
    let lacks_containers =
        matches!(one.node, Some(NodeKind::Simulated | NodeKind::Absent)) && other.node == Some(NodeKind::Real);
    !lacks_containers && (other.hop.is_none() || one.hop == other.hop)
}

fn has_every_test(one: &CellResult, other: &CellResult) -> bool {
    one.part.is_empty() || (!other.part.is_empty() && other.part.iter().all(|name| one.part.contains(name)))
}

impl CellResult {
    /// Whether this is a good answer to a planned cell, so that the cell need not run.
    pub fn stands_for(&self, planned: &Self, strict: bool) -> bool {
        self.key() == planned.key()
            && self.exit(strict) == Exit::Fine
            && has_every_test(self, planned)
            && asks_as_much(self, planned)
            && self.content_id == planned.content_id
    }

    /// What counts once the same cell has had a result in a later run.
    pub fn followed_by(&self, later: &Self) -> Self {
        match succession(self, later) {
            Succession::Replaced => later.clone(),
            Succession::PartReplaced => self.with_part(later),
            Succession::Stands | Succession::Apart => {
                let mut kept = self.clone();
                let warning = "a later run asked less, as on a simulated node, so this failure stands".to_owned();
                if later.status.ran() && !kept.warnings.contains(&warning) {
                    kept.warnings.push(warning);
                }
                kept
            }
        }
    }

    /// What counts once the cell has been tried again in the same run.
    pub fn retried_as(mut self, mut retry: Self) -> Self {
        let attempts = self.attempts + retry.attempts;
        if by_question(&self, &retry) != Succession::Replaced {
            self.warnings.push(format!("attempt {attempts} gave no verdict: {}", retry.message));
            return Self { attempts, ..self };
        }
        let has_mended_a_test = mark_flaky(&mut retry.tests, &self.tests);
        retry.attempts = attempts;
        retry.earlier_attempts = self.earlier_attempts;
        retry.earlier_attempts.push(self.message);
        retry.artifacts = retry.artifacts.or(self.artifacts);
        if retry.status == Status::Passed || (has_mended_a_test && retry.exit(false) == Exit::Fine) {
            retry.status = Status::Flaky;
            retry.message = format!("passed on attempt {attempts}");
        }
        retry
    }

    fn with_part(&self, part: &Self) -> Self {
        let tests = with_tests(&self.tests, &part.tests);
        let has_failed = self.status == Status::Failed;
        let is_mended = has_failed
            && self.failed_suite.is_some()
            && part.status != Status::Failed
            && tests.iter().all(|test| test.status != Status::Failed);
        let is_newly_failed = !has_failed && part.status == Status::Failed;
        let mut joined = if is_mended || is_newly_failed { part.clone() } else { self.clone() };
        joined.tests = tests;
        joined.stale = self.stale || self.content_id != part.content_id;
        // That a test passes alone does not show that the whole suite does.
        joined.part.clone_from(&self.part);
        if is_mended || !self.part.is_empty() {
            joined.part.extend(part.part.iter().filter(|name| !self.part.contains(name)).cloned());
        }
        if is_mended {
            joined.earlier_attempts.insert(0, self.message.clone());
        }
        if part.status == Status::Failed {
            joined.ran_at = part.ran_at;
        }
        // What went wrong outside the tests is not mended by running some of them.
        let went_wrong_otherwise =
            |cell: &Self| matches!(cell.status, Status::Failed | Status::Error) && cell.failed_suite.is_none();
        if went_wrong_otherwise(self) || went_wrong_otherwise(part) {
            joined.failed_suite = None;
        }
        joined
    }
}

/// The earlier tests, with those that have run again in their place.
fn with_tests(earlier: &[TestResult], later: &[TestResult]) -> Vec<TestResult> {
    let places: HashMap<&str, usize> = earlier.iter().map(|test| test.name.as_str()).zip(0..).collect();
    let mut tests = earlier.to_vec();
    for test in later {
        match places.get(test.name.as_str()) {
            Some(&at) if test.status.ran() => tests[at] = test.clone(),
            Some(_) => {}
            None => tests.push(test.clone()),
        }
    }
    tests
}

/// Returns whether any test has passed that had failed.
fn mark_flaky(tests: &mut [TestResult], earlier: &[TestResult]) -> bool {
    let unsteady = earlier.iter().filter(|test| matches!(test.status, Status::Failed | Status::Flaky));
    let messages: HashMap<&str, &String> = unsteady.map(|test| (test.name.as_str(), &test.message)).collect();
    let mut any = false;
    for test in tests.iter_mut().filter(|test| test.status == Status::Passed) {
        if let Some(message) = messages.get(test.name.as_str()) {
            test.status = Status::Flaky;
            test.message.clone_from(message);
            any = true;
        }
    }
    any
}
