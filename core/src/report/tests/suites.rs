use super::*;
use crate::results::Status::*;
use crate::results::{ApiCall, Apis};

fn suite(kubernetes: &str, tests: &[(&str, Status)]) -> CellResult {
    let has_failed = tests.iter().any(|(_, status)| *status == Failed);
    let test = |&(name, status): &(&str, Status)| TestResult { name: name.into(), status, ..TestResult::default() };
    CellResult {
        tests: tests.iter().map(test).collect(),
        failed_suite: has_failed.then_some(1),
        repro: format!("kubematrix suite --k8s {kubernetes} -- pytest"),
        ..cell("suite", kubernetes, if has_failed { Failed } else { Passed })
    }
}

fn three_versions() -> Results {
    run(vec![
        suite("1.20", &[("same", Passed), ("ingress", Passed), ("old", Passed)]),
        suite("1.21", &[("same", Passed), ("ingress", Passed)]),
        suite("1.22", &[("same", Passed), ("ingress", Failed)]),
    ])
}

fn differences(results: &Results) -> Vec<String> {
    let results = test_rows::expand(results, usize::MAX);
    let line = |it: &differences::Difference| format!("{} from {}: {}", it.subject, it.from, it.course());
    Report::new(&results, &[]).differences.iter().map(line).collect()
}

#[test]
fn a_test_that_differs_or_is_missing_is_named_with_the_version_from_which_it_does() {
    let expected = [
        "ingress from 1.22: passed on 1.20–1.21; failed on 1.22",
        "old from 1.21: passed on 1.20; not run on 1.21–1.22",
    ];
    assert_eq!(differences(&three_versions()), expected);
}

#[test]
fn a_green_row_differs_where_a_step_is_refused_or_warned_of() {
    let with = |kubernetes, warning: Option<&str>, refusal: &str| {
        let warnings = warning.into_iter().map(String::from).collect();
        let step = StepResult {
            name: "apply".into(),
            status: Passed,
            warnings,
            refusal: refusal.into(),
            ..Default::default()
        };
        CellResult { steps: vec![step], ..cell("quirk", kubernetes, Passed) }
    };
    let results = run(vec![with("1.18", None, ""), with("1.21", Some("old"), ""), with("1.22", None, "no matches")]);
    assert_eq!(differences(&results), ["quirk: apply from 1.21: passed on 1.18; warned of on 1.21; refused on 1.22"]);
    assert!(differences(&run(vec![with("1.21", None, "no"), with("1.22", None, "never")])).is_empty());
}

#[test]
fn each_test_is_a_row_of_every_report() {
    let (results, out) = (three_versions(), tempfile::tempdir().unwrap());
    write(&results, out.path()).unwrap();
    let file = |name: &str| std::fs::read_to_string(out.path().join(name)).unwrap();
    let repro = "kubematrix suite --test=ingress --k8s 1.22 -- pytest";
    let summary = file("summary.md");
    assert!(summary.find("What differs").unwrap() < summary.find("| same | ✓ | ✓ | ✓ |").unwrap(), "{summary}");
    assert_has(&file("index.html"), "not run");
    assert_has(&console::summary(&results, out.path(), false), repro);

    let xml = file("junit.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let outcomes = |name: &str| -> Vec<&str> {
        let cases = document.descendants().filter(|node| node.attribute("name") == Some(name));
        cases.map(|case| case.first_element_child().map_or("", |child| child.tag_name().name())).collect()
    };
    assert_eq!(outcomes("ingress")[2], "failure");
    assert_eq!(outcomes("old")[1..], ["skipped", "skipped"]);
    assert_eq!(PastRun::of(&results).row("ingress"), [Some(Passed), Some(Passed), Some(Failed)]);
    assert_eq!(read(&out.path().join("results.json")).unwrap(), results);
}

#[test]
fn a_long_name_keeps_its_end_and_its_row_in_the_console() {
    let name = format!("example.com/{}TestAPIs/[It] denies a bad schedule", "folder/".repeat(30));
    let summary = console::summary(&run(vec![suite("1.22", &[(&name, Passed)])]), "".as_ref(), false);
    let row = summary.lines().find(|line| line.starts_with('…')).unwrap();
    assert!(row.ends_with("/[It] denies a bad schedule  passed") && row.chars().count() == 120, "{summary}");
}

#[test]
fn of_too_many_tests_those_that_failed_keep_their_row() {
    let names: Vec<String> = (0..500).map(|at| format!("t{at}")).collect();
    let tests: Vec<_> =
        names.iter().map(|name| (name.as_str(), if name == "t499" { Failed } else { Passed })).collect();
    let summary = console::summary(&run(vec![suite("1.22", &tests), cell("z", "1.22", Passed)]), "".as_ref(), false);
    let titles: Vec<&str> = summary.lines().skip(2).filter_map(|line| line.split(' ').next()).collect();
    assert!(titles.starts_with(&["z", "suite", "t499", "t0"]) && !summary.contains("t498"), "{summary}");
}

#[test]
fn a_test_that_a_version_lacks_is_a_caveat_and_is_the_next_to_keep_its_row() {
    let results = run(vec![suite("1.20", &[("a", Passed), ("b", Passed)]), suite("1.21", &[("a", Passed)])]);
    let expanded = test_rows::expand(&results, 1);
    let rows: Vec<_> = expanded.cells.iter().map(|cell| (cell.scenario.as_str(), cell.tests.len())).collect();
    assert_eq!(rows, [("suite", 1), ("suite", 1), ("b", 0), ("b", 0)]);
    assert_has(&Report::new(&expanded, &[]).support.caveats[0].text, "b on 1.21: other versions report this test");
}

#[test]
fn a_test_never_takes_the_row_of_a_scenario() {
    let results = run(vec![cell("a", "1.20", Failed), suite("1.20", &[("a", Passed)])]);
    let expanded = test_rows::expand(&results, usize::MAX);
    let rows: Vec<_> = expanded.cells.iter().map(|cell| (cell.scenario.as_str(), cell.status)).collect();
    assert_eq!(rows, [("a", Failed), ("suite", Passed), ("suite › a", Passed)]);
}

#[test]
fn an_api_that_was_called_is_a_deprecation_only_if_a_later_version_lacks_it() {
    let with = |kubernetes: &str, served: &[&str]| {
        let call = |api: &&str| ApiCall { api: api.to_string(), by: ["manager".into()].into(), removed_in: None };
        let apis = Apis {
            on: kubernetes.parse().unwrap(),
            served: served.iter().map(|api| api.to_string()).collect(),
            called: served.iter().map(call).collect(),
        };
        CellResult { apis: vec![apis], ..cell("suite", kubernetes, Passed) }
    };
    let results =
        run(vec![with("1.15", &["a", "b", "kept"]), with("1.16", &["b", "kept"]), with("1.22", &["kept", "new"])]);
    let removals = deprecations::by_removal(&results);
    let found: Vec<String> = removals.iter().map(|it| format!("{}: {:?}", it.heading(), it.warnings.keys())).collect();
    assert_eq!(
        found,
        [r#"Removed in 1.16: ["a was called by manager"]"#, r#"Removed by 1.22: ["b was called by manager"]"#]
    );
}

#[test]
fn a_failed_test_stays_if_the_same_sources_later_run_without_it() {
    let failed = suite("1.22", &[("pkg/a", Passed), ("pkg/b", Failed)]);
    let fewer = suite("1.22", &[("pkg/a", Passed)]);
    assert_eq!(failed.followed_by(&fewer).status, Failed);
    assert_eq!(failed.followed_by(&suite("1.22", &[("pkg/a", Passed), ("pkg/b", Skipped)])).status, Failed);
    // After an edit the test may be gone, and a package that no longer fails has no row.
    assert_eq!(CellResult { stale: true, ..failed }.followed_by(&fewer).status, Passed);
    assert_eq!(suite("1.22", &[("pkg/a", Passed), ("pkg", Failed)]).followed_by(&fewer).status, Passed);
}
