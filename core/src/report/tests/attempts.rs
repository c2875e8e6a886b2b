use super::*;
use crate::results::Exit;
use crate::results::Status::*;

fn attempt(status: Status, test: Option<Status>) -> CellResult {
    let tests = test.map(|status| TestResult { name: "t".into(), status, ..TestResult::default() });
    CellResult { tests: Vec::from_iter(tests), ..cell("a", "1.20", status) }
}

#[test]
fn a_retry_is_flaky_only_if_it_mends_the_cell() {
    for (status, test, expected) in [
        (Passed, None, Flaky),
        (Failed, None, Failed),
        (Error, None, Error),
        (KnownFailure, None, KnownFailure),
        (KnownFailure, Some(Passed), Flaky),
        (Failed, Some(Passed), Failed),
        (Failed, Some(Failed), Failed),
    ] {
        let mut later = attempt(status, test);
        later.follow(CellResult { attempts: 2, ..attempt(Failed, Some(Failed)) });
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
fn a_rerun_keeps_the_earlier_plan_and_is_filtered_only_if_both_runs_were() {
    let whole = run(vec![cell("a", "1.20", Passed)]);
    let shard = "1/2".parse().unwrap();
    let part = Results {
        plan_id: "earlier".into(),
        shard: Some(shard),
        missing_shards: vec![shard],
        passed_over: vec!["kind".into()],
        ..whole.clone()
    };
    assert_eq!(rerun(&part, &whole), part);

    let filtered = Results { filtered: true, ..whole.clone() };
    let pairs = [(&filtered, &filtered), (&whole, &filtered), (&filtered, &whole)];
    assert_eq!(pairs.map(|(earlier, later)| rerun(earlier, later).filtered), [true, false, false]);
}
