use std::fs;
use std::path::PathBuf;

use super::*;
use crate::results::Status::*;
use crate::results::{Exit, ProjectState};

fn shard(shard: &str, cells: Vec<CellResult>) -> Results {
    Results { shard: Some(shard.parse().unwrap()), ..run(cells) }
}

fn merged(inputs: &[&Results]) -> Result<Results, String> {
    let named = inputs.iter().enumerate().map(|(at, it)| (PathBuf::from(format!("{at}.json")), (*it).clone()));
    merge(&named.collect::<Vec<_>>()).map(|merged| merged.results).map_err(|error| error.to_string())
}

#[test]
fn shards_merge_alike_in_any_order_and_in_stages() {
    let one = shard("1/3", vec![cell("b", "1.20", Passed), cell("a", "1.20", Passed)]);
    let two = shard("2/3", vec![cell("a", "1.21", Passed)]);
    let empty = shard("3/3", Vec::new());
    let whole = merged(&[&one, &two, &empty]).unwrap();
    assert_eq!((whole.exit(), whole.cells.len(), whole.shard), (Exit::Fine, 3, None));
    assert_eq!(merged(&[&empty, &two, &one]).unwrap(), whole);

    let partial = merged(&[&one, &empty]).unwrap();
    assert_eq!((partial.exit(), text::problem(&partial).unwrap()), (Exit::Broken, "shard 2/3 is missing".into()));
    assert_eq!(merged(&[&partial]).unwrap().exit(), Exit::Broken);
    assert_has(&junit::render(&partial).unwrap(), "<testcase name=\"shard 2/3\"");
    assert_eq!(merged(&[&partial, &two]).unwrap(), whole);
}

#[test]
fn the_whole_is_judged_as_one_run_would_be() {
    let skipped = shard("1/2", vec![cell("a", "1.20", Skipped)]);
    let other = shard("2/2", vec![cell("a", "1.21", Flaky)]);
    let exit = |other: Results| merged(&[&skipped, &other]).unwrap().exit();
    assert_eq!(exit(other.clone()), Exit::Fine);
    assert_eq!(exit(shard("2/2", Vec::new())), Exit::Broken);
    assert_eq!(exit(Results { strict: true, ..other.clone() }), Exit::Failed);
    assert_eq!(exit(Results { complete: false, ..other }), Exit::Broken);
}

#[test]
fn a_shard_that_ran_again_replaces_its_first_try() {
    let first = Results { complete: false, ..shard("1/1", vec![cell("a", "1.20", Error)]) };
    let second = Results { shard: first.shard, ..run_on_day(101, vec![cell("a", "1.20", Passed)]) };
    let results = merged(&[&second, &first]).unwrap();
    assert_eq!((results.exit(), results.cells[0].status), (Exit::Fine, Passed));
}

#[test]
fn a_failure_is_mended_only_by_running_it_again() {
    let failed = run(vec![cell("a", "1.20", Failed)]);
    let after = |later: CellResult| merged(&[&failed, &run_on_day(101, vec![later])]).unwrap().cells[0].status;
    assert_eq!(after(CellResult { reason: Some(Reason::NeedsContainers), ..cell("a", "1.20", Skipped) }), Failed);
    assert_eq!(after(cell("a", "1.20", Unavailable)), Failed);
    assert_eq!(after(CellResult { attempts: 0, ..cell("a", "1.20", Error) }), Failed);
    assert_eq!([Passed, Error, Skipped].map(|status| after(cell("a", "1.20", status))), [Passed, Failed, Failed]);
    assert_eq!(after(CellResult { content_id: Some("edited".into()), ..cell("a", "1.20", Skipped) }), Skipped);
}

#[test]
fn the_only_shard_is_the_whole_plan() {
    let skipped = |part| shard(part, vec![cell("a", "1.20", Skipped)]).exit();
    assert_eq!((skipped("1/1"), skipped("1/2")), (Exit::Broken, Exit::Fine));
}

#[test]
fn results_that_do_not_belong_together_are_refused() {
    let one = shard("1/2", Vec::new());
    let foreign = Results { plan_id: "other".into(), ..shard("2/2", Vec::new()) };
    let refusal = |inputs: &[&Results]| merged(inputs).unwrap_err();
    assert_has(&refusal(&[&one, &foreign]), "0.json (plan plan) and 1.json (plan other) come from different plans");
    assert_has(&refusal(&[&one, &shard("2/3", Vec::new())]), "into 2 shards, but 1.json into 3");
    assert_has(&refusal(&[&shard("1/4000000000", Vec::new())]), "the limit is 100000");
}

#[test]
fn only_whole_runs_may_differ_in_their_scenarios() {
    let of = |content: &str, results: Results| Results { content_id: Some(content.into()), ..results };
    let one = of("old", shard("1/2", vec![cell("a", "1.20", Passed)]));
    let two = |content| of(content, shard("2/2", Vec::new()));
    assert_eq!(merged(&[&one, &two("old")]).unwrap().exit(), Exit::Fine);
    assert_has(&merged(&[&one, &two("new")]).unwrap_err(), "0.json and 1.json ran scenarios whose files differ");

    let whole = |content| of(content, run(one.cells.clone()));
    assert_has(&merged(&[&merged(&[&one]).unwrap(), &whole("new")]).unwrap_err(), "files differ");
    assert_eq!(merged(&[&whole("old"), &whole("new")]).unwrap().exit(), Exit::Fine);
}

#[test]
fn shards_of_other_sources_are_refused_and_those_days_apart_are_noted() {
    let of = |sources: &str, results: Results| Results {
        project: Some(ProjectState { sources: sources.into(), ..ProjectState::default() }),
        ..results
    };
    let one = of("old", shard("1/2", vec![cell("a", "1.20", Passed)]));
    let two = shard("2/2", vec![cell("a", "1.21", Passed)]);
    assert_has(&merged(&[&one, &of("new", two.clone())]).unwrap_err(), "tested different states of the project");
    assert_eq!(merged(&[&one, &two]).unwrap().notes, [""; 0]);

    let late = merged(&[&one, &Results { shard: two.shard, ..run_on_day(190, two.cells) }]).unwrap();
    let report = Report::new(&late, &[]);
    for shown in
        [console::summary(&late, "".as_ref(), false), markdown::render(&report), html::render(&report).unwrap()]
    {
        assert_has(&shown, "The shards ran days apart");
    }
}

#[test]
fn results_with_another_subject_are_another_row_in_the_report_and_in_history() {
    let checked = |day, subject: &str, status| Results {
        plan_id: format!("plan{day}"),
        ..run_on_day(day, vec![CellResult { subject: subject.into(), ..cell("web", "1.20", status) }])
    };
    let (install, upgrade) = (checked(1, "check web", Failed), checked(2, "check web --from=old", Passed));
    let both = merged(&[&install, &upgrade]).unwrap();
    assert_eq!(both.exit(), Exit::Failed);
    let summary = markdown::render(&Report::new(&test_rows::expand(&both, 1), &[]));
    assert_has(&summary, "| web | ✗ |\n| web (--from=old) | ✓ |");

    let history = [PastRun::of(&install)];
    assert_eq!(Report::new(&upgrade, &history).trend.unwrap().cells[0].statuses, [None, Some(Passed)]);
    let mended = checked(3, "check web", Passed);
    assert_eq!(Report::new(&mended, &history).trend.unwrap().cells[0].changes, [trend::Change::Fixed]);
}

#[test]
fn superseded_results_are_kept_and_no_report_shows_their_verdict() {
    let dir = tempfile::tempdir().unwrap();
    let green = run(vec![cell("a", "1.20", Passed)]);
    write(&green, dir.path()).unwrap();
    supersede(dir.path()).unwrap();
    let marked = read(&dir.path().join("results.json")).unwrap();
    assert_eq!((&marked.cells, merged(&[&marked]).unwrap().exit()), (&green.cells, Exit::Broken));
    for name in ["index.html", "summary.md", "badge.svg", "junit.xml"] {
        let shown = fs::read_to_string(dir.path().join(name)).unwrap();
        assert!(!shown.contains("1.20") && (shown.contains("superseded") || shown.contains("unknown")), "{shown}");
    }
}

#[test]
fn artifacts_are_copied_only_from_and_to_their_own_folders() {
    let dir = tempfile::tempdir().unwrap();
    let (from, to) = (dir.path().join("from"), dir.path().join("to"));
    fs::create_dir_all(from.join("artifacts/a/logs")).unwrap();
    fs::write(from.join("artifacts/a/logs/etcd.log"), "log").unwrap();
    for target in [&to, &from] {
        copy_artifacts("artifacts/a", &from, target).unwrap();
        assert_eq!(fs::read_to_string(target.join("artifacts/a/logs/etcd.log")).unwrap(), "log");
    }
    std::os::unix::fs::symlink(&to, from.join("artifacts/link")).unwrap();
    for outside in ["artifacts/../../to", to.to_str().unwrap(), "other", "", "artifacts/link"] {
        assert!(copy_artifacts(outside, &from, &to).is_err(), "{outside}");
    }
}
