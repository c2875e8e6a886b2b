use std::sync::Arc;

use super::*;
use crate::diagnostic::Source;
use crate::results::Status::{self, *};
use crate::results::{CellResult, TestResult};
use crate::yaml;

fn tests(all: &[(&str, Status)]) -> Vec<TestResult> {
    let message = |status| if status == Failed { "boom".into() } else { String::new() };
    all.iter()
        .map(|&(name, status)| TestResult { name: name.into(), status, message: message(status), ..Default::default() })
        .collect()
}

/// Runs a cell of one step, whose tool exits as its tests suggest unless `exited` says otherwise.
fn cell(mut ledger: Ledger, all: &[(&str, Status)], exited: Option<Exited>) -> CellResult {
    let any_failed = all.iter().any(|(_, status)| *status == Failed);
    let exited = exited.unwrap_or(if any_failed { Exited::Failing("exited with 1".into()) } else { Exited::Fine });
    let recorded = ledger.record(Report { tests: tests(all), faults: Vec::new() }, "s", &exited);
    let failure = recorded.err().map(|failure| failure.message).or_else(|| ledger.unmet());
    let mut cell = CellResult::unrun("a", "1.22".parse().unwrap(), Default::default());
    cell.status = if failure.is_some() { Failed } else { Passed };
    cell.message = failure.unwrap_or_default();
    ledger.enter_into(&mut cell);
    cell
}

fn knowing(declared: serde_json::Value) -> Ledger {
    let nodes = yaml::parse(&Source::new("known.yaml", declared.to_string())).unwrap();
    Ledger::new(Choice::All, vec![Arc::new(nodes[0].read().unwrap())])
}

#[track_caller]
fn assert_is(cell: &CellResult, status: Status, message: &str) {
    assert_eq!(cell.status, status, "{}", cell.message);
    assert_has(&cell.message, message);
}

#[test]
fn a_suite_passes_only_if_a_test_ran_and_the_tool_agrees() {
    let plain = |all, exited| cell(Ledger::default(), all, exited);
    assert_is(&plain(&[("a", Passed), ("b", Skipped)], None), Passed, "");
    assert_is(&plain(&[], None), Failed, "no test ran");
    assert_is(&plain(&[("a", Skipped)], None), Failed, "no test ran: 1 test skipped");
    assert_is(&plain(&[("a", Passed)], Some(Exited::Failing("exited with 1".into()))), Failed, "shows no failed test");
    assert_is(&plain(&[("a", Passed)], Some(Exited::Otherwise("was killed".into()))), Failed, "was killed");
    assert_is(&plain(&[("a", Failed), ("b", Passed)], Some(Exited::Fine)), Failed, "1 of 2 tests failed: a");
    assert_is(&plain(&[("a", Flaky)], None), Flaky, "own retries");
}

#[test]
fn a_known_failure_excuses_just_its_tests_and_has_to_happen() {
    let known = || knowing(serde_json::json!({"test": "TestIn*", "reason": "old API"}));
    assert_is(&cell(known(), &[("p/TestIngress", Failed), ("p/TestB", Passed)], None), KnownFailure, "p/TestIngress");
    assert_is(&cell(known(), &[("p/TestIngress", Failed), ("p/TestB", Failed)], None), Failed, "failed: p/TestB");
    assert_is(&cell(known(), &[("p/TestB", Passed)], None), Failed, "no test has that name");
    assert_is(&cell(known(), &[("p/TestIngress", Failed)], Some(Exited::Otherwise("died".into()))), Failed, "died");
    let mended = cell(known(), &[("p/TestIngress", Passed)], None);
    assert!(mended.status == Failed && mended.defies_declaration && mended.failed_suite.is_none());
    for (error, status) in [("boom", KnownFailure), ("bang", Failed)] {
        let known = knowing(serde_json::json!({"test": "a", "reason": "r", "error": error}));
        assert_eq!(cell(known, &[("a", Failed)], None).status, status);
    }
}

#[test]
fn a_named_test_has_to_run_and_is_all_that_counts() {
    let named = || Ledger::new(Choice::Named(vec!["TestA".into()]), Vec::new());
    let alone = cell(named(), &[("p/TestA", Passed), ("p/TestAB", Failed)], None);
    assert_eq!((alone.status, alone.tests.len()), (Passed, 1));
    assert_is(&cell(named(), &[("p/TestAB", Passed)], None), Failed, "no test of the name `TestA` ran");
    assert_is(&cell(named(), &[("p/TestA", Skipped)], None), Failed, "no test of the name `TestA` ran");
}

#[test]
fn a_whole_name_leaves_out_the_tests_whose_names_end_in_it() {
    let named = Ledger::new(Choice::Named(vec!["a/x".into()]), Vec::new());
    assert_is(&cell(named, &[("a/x", Passed), ("b/a/x", Failed)], None), Passed, "");
}
