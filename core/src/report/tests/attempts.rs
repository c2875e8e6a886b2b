use super::*;
use crate::results::Status::*;
use crate::results::{Exit, Succession, succession};

fn attempt(status: Status, test: Option<Status>) -> CellResult {
    let tests = test.map(|status| TestResult { name: "t".into(), status, ..TestResult::default() });
    CellResult { tests: Vec::from_iter(tests), ..cell("a", "1.20", status) }
}

#[test]
fn a_retry_is_flaky_only_if_it_mends_the_cell() {
    for (status, test, expected) in [
        (Passed, None, Flaky),
        (Failed, None, Failed),
        (Error, None, Failed),
        (Skipped, None, Failed),
        (KnownFailure, None, KnownFailure),
        (KnownFailure, Some(Passed), Flaky),
        (Failed, Some(Passed), Failed),
        (Failed, Some(Failed), Failed),
    ] {
        let earlier = CellResult { attempts: 2, ..attempt(Failed, Some(Failed)) };
        let later = earlier.retried_as(CellResult { attempts: 1, ..attempt(status, test) });
        assert_eq!((later.status, later.attempts), (expected, 3), "{status} with the test {test:?}");
    }
}

#[test]
fn what_went_wrong_outlives_a_run_that_did_not_try_it() {
    let untried = CellResult { attempts: 0, ..attempt(Error, None) };
    let unable = attempt(Unavailable, None);
    for (earlier, later, stands) in [
        (attempt(Error, None), &untried, true),
        (attempt(Error, None), &unable, true),
        (attempt(Error, None), &attempt(Passed, None), false),
        (untried.clone(), &unable, false),
        (attempt(Flaky, None), &unable, true),
        (attempt(Flaky, None), &untried, false),
        (attempt(Passed, None), &unable, false),
    ] {
        let expected = if stands { earlier.status } else { later.status };
        let results = rerun(&run(vec![earlier.clone()]), &run(vec![later.clone()]));
        assert_eq!(results.cells[0].status, expected, "{earlier:?} and then {later:?}");
    }
}

#[test]
fn a_rerun_keeps_the_other_cells_and_shows_what_it_mended() {
    let retried = CellResult { earlier_attempts: vec!["first".into()], ..cell("a", "1.20", Failed) };
    let untried = CellResult { attempts: 0, ..cell("c", "1.20", Error) };
    let earlier = run(vec![retried, cell("b", "1.20", Failed), untried]);
    let results = rerun(&earlier, &run(vec![cell("a", "1.20", Passed), cell("c", "1.20", Passed)]));
    let seen: Vec<_> = results.cells.iter().map(|cell| (cell.status, cell.earlier_attempts.join("; "))).collect();
    assert_eq!(seen, [(Passed, "first; it was failed".into()), (Failed, String::new()), (Passed, String::new())]);
    assert_eq!(results.exit(), Exit::Failed);
}

#[test]
fn a_failure_gives_way_only_to_a_run_that_asks_as_much() {
    let real = |status| CellResult { node: Some(NodeKind::Real), ..attempt(status, None) };
    let hopping = |status| CellResult { hop: "1.21".parse().ok(), ..attempt(status, None) };
    for (earlier, later, expected) in [
        (real(Failed), attempt(Passed, None), Succession::Stands),
        (attempt(Failed, None), real(Passed), Succession::Replaced),
        (hopping(Failed), attempt(Passed, None), Succession::Stands),
        (hopping(Failed), hopping(Passed), Succession::Replaced),
        (attempt(Failed, None), CellResult { subject: "--from=old".into(), ..real(Passed) }, Succession::Apart),
    ] {
        assert_eq!(succession(&earlier, &later), expected, "{earlier:?} and then {later:?}");
    }
    assert!(hopping(Passed).stands_for(&attempt(Error, None), false));
    assert!(!attempt(Passed, None).stands_for(&hopping(Error), false));
}

#[test]
fn a_rerun_stays_filtered_unless_it_plans_all_that_it_keeps() {
    let earlier = Results { filtered: true, ..run(vec![cell("a", "1.20", Passed), cell("a", "1.21", Passed)]) };
    let is_filtered_after = |planned: Vec<CellResult>| {
        let now = Circumstances { has_project_changed: false, is_whole_matrix: false };
        let later = run(planned);
        rerun(&resume(earlier.clone(), &later, now).unwrap().kept, &later).filtered
    };
    assert!(is_filtered_after(vec![cell("a", "1.20", Passed), cell("b", "1.20", Passed)]));
    assert!(!is_filtered_after(earlier.cells.clone()));
}
