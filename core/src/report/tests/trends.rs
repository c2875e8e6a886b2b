use std::fs;

use super::*;
use crate::report::trend::Change::{self, Fixed, NewlyFailing, NoLongerRun};
use crate::results::Status::*;

#[test]
fn a_change_is_judged_against_the_last_run_that_says_something() {
    let cases: [(&[Status], &[Change]); 15] = [
        (&[Passed, Passed], &[]),
        (&[Passed, Failed], &[NewlyFailing]),
        (&[Failed], &[NewlyFailing]),
        (&[Failed, Failed], &[]),
        (&[Passed, Error, Failed], &[NewlyFailing]),
        (&[Failed, Unavailable, Failed], &[]),
        (&[Passed, Error], &[NewlyFailing]),
        (&[Error, Error], &[]),
        (&[Passed, KnownFailure], &[NewlyFailing]),
        (&[Passed, Failed, Passed], &[Fixed]),
        (&[Failed, Skipped], &[NoLongerRun]),
        (&[Unavailable, Passed], &[]),
        (&[Passed, Flaky], &[Change::Flaky]),
        (&[Failed, Passed, Failed, Passed], &[Fixed, Change::Flaky]),
        (&[Passed, Failed, Passed, Failed], &[NewlyFailing, Change::Flaky]),
    ];
    for (statuses, changes) in cases {
        let (now, earlier) = statuses.split_last().unwrap();
        let earlier: Vec<_> = earlier.iter().copied().map(Some).chain([None]).collect();
        assert_eq!(Change::between(&earlier, *now), changes, "{statuses:?}");
    }
}

#[test]
fn a_cell_keeps_its_last_30_runs_and_none_that_came_later() {
    let on = |day| run_on_day(day, vec![cell("a", "1.20", if day == 39 { Failed } else { Passed })]);
    let history: Vec<PastRun> = (0..50).rev().map(|day| PastRun::of(&on(day))).collect();
    let results = on(40);
    let trend = Report::new(&results, &history).trend.unwrap();
    assert_eq!(trend.runs, (11..=40).map(|day| on(day).started_at).collect::<Vec<_>>());
    assert_eq!(trend.cells[0].statuses[27..], [Some(Passed), Some(Failed), Some(Passed)]);
    assert_eq!(trend.cells[0].changes, [Fixed]);
}

#[test]
fn the_summary_says_what_changed_and_why() {
    let before = run_on_day(1, vec![cell("a", "1.20", Failed), cell("a", "1.21", Passed)]);
    let regression = CellResult { version: "1.21.9".parse().ok(), ..failure("a", "1.21", "refused") };
    let now = run_on_day(2, vec![cell("a", "1.19", Passed), cell("a", "1.20", Passed), regression]);
    assert_has(
        &markdown::render(&Report::new(&now, &[PastRun::of(&before)])),
        "- **newly failing** a on 1.21: step \\`check\\` (scenarios/a/scenario.yaml:3): refused\n\
         - **fixed** a on 1.20\n\n\
         No longer supported: 1.21. Newly supported: 1.19–1.20. \
         1.21 is now 1.21.9 on process, simulated node; it was 1.21.2 on process, simulated node.",
    );
}

#[test]
fn a_damaged_file_is_skipped_and_survives_even_its_own_run() {
    let dir = tempfile::tempdir().unwrap();
    let recorded = PastRun::of(&run(vec![cell("a", "1.20", Passed)]));
    for _ in 0..2 {
        HistoryFolder::read(dir.path()).unwrap().record(&recorded).unwrap();
    }
    let files: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
    let [file] = &files[..] else { panic!("one run is one file, not {files:?}") };
    let sound = fs::read_to_string(file).unwrap();

    for damaged in ["", &sound[..sound.len() / 2], &sound.replace("\"p\"", "\"pp\""), &sound.replace("\"p\"", "\"?\"")]
    {
        fs::write(file, damaged).unwrap();
        HistoryFolder::read(dir.path()).unwrap().record(&recorded).unwrap();
        let folder = HistoryFolder::read(dir.path()).unwrap();
        assert_eq!((&folder.runs[..], folder.damaged.len()), (std::slice::from_ref(&recorded), 1));
        assert_has(&folder.damaged[0].1.to_string(), file.to_str().unwrap());
        assert_eq!(fs::read_to_string(file).unwrap(), damaged);
    }
}
