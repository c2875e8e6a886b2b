use std::fs;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::release::{Assessment, Phase, PhaseResult, Verdict};
use crate::results::Status::*;
use crate::results::{ApiCall, Apis, Outage, ProbeResult};

const AWKWARD: &str = "<script>x</script> ]]> a|b \x1b[31mred\x1b[0m \0 \u{fffd} \u{ffff} \"q\" &amp;";
const CLEANED: &str = "<script>x</script> ]]> a|b red ␀ \u{fffd} \u{fffd} \"q\" &amp;";

/// Results with `text` in every field that a user or their software can fill.
fn everywhere(text: &str) -> Results {
    let text = || text.to_owned();
    let cells = [("1.20", Failed), ("1.21", KnownFailure)].map(|(kubernetes, status)| CellResult {
        scenario: text(),
        backend: Some(text()),
        message: text(),
        earlier_attempts: vec![text()],
        repro: text(),
        artifacts: Some(text()),
        steps: vec![StepResult {
            name: text(),
            status,
            seconds: 1.0,
            location: text(),
            message: text() + ".",
            diff: text(),
            output: text(),
            warnings: vec![text() + " is deprecated"],
            refusal: text(),
        }],
        tests: vec![TestResult {
            name: text(),
            status: if status == Failed { Failed } else { Passed },
            seconds: 1.0,
            message: text(),
            output: text(),
        }],
        part: vec![text()],
        probes: vec![ProbeResult {
            name: text(),
            target: text(),
            outages: vec![Outage { seconds: 0.5, message: text(), ..Outage::default() }],
            ..ProbeResult::default()
        }],
        apis: vec![Apis {
            on: kubernetes.parse().unwrap(),
            served: [text()].into(),
            called: vec![ApiCall { api: text(), by: [text()].into(), removed_in: "1.22".parse().ok() }],
        }],
        ..cell("", kubernetes, status)
    });
    let axis = CellResult { axes: [(text(), text())].into(), ..cell("a", "1.21", Passed) };
    Results { plan_id: text(), passed_over: vec![text()], ..run(cells.into_iter().chain([axis]).collect()) }
}

fn page_and_summary(results: &Results) -> (String, String) {
    let mut earlier = run_on_day(1, results.cells.clone());
    earlier.cells.iter_mut().for_each(|cell| cell.status = Passed);
    let history = [PastRun::of(&earlier)];
    let results = test_rows::expand(results, usize::MAX);
    let report = Report::new(&results, &history);
    (html::render(&report).unwrap(), markdown::render(&report))
}

fn skeleton(text: &str, markup: &str) -> String {
    text.chars().filter(|character| markup.contains(*character)).collect()
}

#[test]
fn users_text_stays_text() {
    let results = everywhere(AWKWARD);
    let xml = junit::render(&results).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert_eq!(failure.parent().unwrap().attribute("name"), Some(CLEANED));
    assert_eq!(failure.attribute("message"), Some(CLEANED));
    assert!(failure.text().unwrap().starts_with(CLEANED));

    let (page, summary) = page_and_summary(&results);
    let (plain_page, plain_summary) = page_and_summary(&everywhere("three plain words"));
    assert_eq!(skeleton(&page, "<>\"\0\x1b"), skeleton(&plain_page, "<>\"\0\x1b"));
    assert_eq!(skeleton(&summary.replace("\\|", ""), "<>|\n\0\x1b"), skeleton(&plain_summary, "<>|\n\0\x1b"));
    assert_has(
        &summary,
        "| &lt;script&gt;x&lt;/script&gt; \\]\\]&gt; a\\|b red ␀ \u{fffd} \u{fffd} \"q\" &amp;amp; | ✗ | △ |",
    );
    assert_eq!(skeleton(&console::summary(&results, "".as_ref(), false), "\0\x1b"), "");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_gives_well_formed_reports(text in r"(\]\]>|[\x00-\x7f]|\x1b\[|[\u{80}-\u{9f}\u{fffe}\u{ffff}]|\PC){0,30}") {
        let results = everywhere(&format!("<script>{text}"));
        prop_assert!(roxmltree::Document::parse(&junit::render(&results).unwrap()).is_ok());
        let (page, summary) = page_and_summary(&results);
        for rendered in [page, summary] {
            prop_assert!(!rendered.contains("<script"));
            prop_assert!(!rendered.contains(|it: char| it.is_control() && !"\n\t".contains(it)));
        }
    }
}

#[test]
fn a_large_page_keeps_every_step_but_only_the_output_of_failures() {
    let step = StepResult { name: "a step".into(), status: Passed, output: "chatter".into(), ..StepResult::default() };
    for (passes, outputs) in [(1, 1), (1000, 0)] {
        let cells =
            (0..passes).map(|at| CellResult { steps: vec![step.clone()], ..cell(&at.to_string(), "1.20", Passed) });
        let page = html::render(&Report::new(&run(cells.chain([failure("a", "1.20", "no")]).collect()), &[])).unwrap();
        let found = ["a step", "chatter", "what it printed"].map(|text| page.matches(text).count());
        assert_eq!(found, [passes, outputs, 1]);
    }
}

#[test]
fn junit_shows_each_status_as_documented() {
    let statuses = [Passed, Flaky, Failed, KnownFailure, Skipped, Unavailable, Error];
    let mut results = run(statuses.map(|status| cell(status.name(), "1.22", status)).to_vec());
    results.cells[1].earlier_attempts = vec!["timed out".into()];
    for (strict, expected) in [
        (false, ["", "", "failure", "skipped", "skipped", "skipped", "error"]),
        (true, ["", "failure", "failure", "skipped", "skipped", "error", "error"]),
    ] {
        let xml = junit::render(&Results { strict, ..results.clone() }).unwrap();
        let document = roxmltree::Document::parse(&xml).unwrap();
        let suite = document.root_element().first_child().unwrap();
        assert_eq!(suite.attribute("name"), Some("Kubernetes 1.22 (process, simulated node)"));
        let outcomes = suite.children().map(|case| {
            assert_eq!(case.attribute("classname"), Some("kubematrix.v1_22"));
            case.children().map(|node| node.tag_name().name()).find(|name| *name != "system-out").unwrap_or("")
        });
        assert_eq!(outcomes.collect::<Vec<_>>(), expected);
        assert_has(&xml, "attempt 1: timed out");
    }
    assert_has(&junit::render(&Results { complete: false, ..results }).unwrap(), "the run is incomplete");
}

#[test]
fn the_console_explains_a_failure_once() {
    let results = run(vec![
        cell("install", "1.19", Unavailable),
        failure("install", "1.20", "no match\nin two lines"),
        failure("install", "1.21", "no match\nin two lines"),
        cell("install", "1.22", Passed),
    ]);
    let expected = "\
scenario  1.19         1.20    1.21    1.22
                       1.20.2  1.21.2  1.22.2
install   unavailable  FAILED  FAILED  passed

FAILED install on 1.20–1.21
  step `check` (scenarios/install/scenario.yaml:3): no match
  in two lines
  diff:
    - replicas: 3
    + replicas: 2
  output:
    what it printed
  artifacts: reports/artifacts/install/1.20
  reproduce: kubematrix run install --k8s 1.20

1.20–1.22: process, simulated node
1.19: unavailable (optional): it was unavailable

1 passed, 2 failed, 1 unavailable in 12.0 s; simulated node on 1.20–1.22
";
    assert_eq!(console::summary(&results, "reports".as_ref(), false), expected);
    assert_ne!(console::summary(&results, "reports".as_ref(), true), expected);
    assert_eq!(text::clean(&console::summary(&results, "reports".as_ref(), true)), expected);
}

#[test]
fn the_console_shows_both_ends_of_a_long_traceback() {
    let traceback: String = (1..=300).map(|number| format!("frame {number}\n")).collect();
    let summary = console::summary(&run(vec![failure("a", "1.20", &traceback)]), "".as_ref(), false);
    assert_has(&summary, "  frame 20\n  … 260 more lines are in index.html …\n  frame 281\n");
}

#[test]
fn the_console_grid_fits_120_columns() {
    let long = "incidents/downscale-quorum[store=7.0.0, to=1]";
    let cells = (12..=36).flat_map(|minor| {
        let kubernetes = format!("1.{minor}");
        [(long, Unavailable), ("b", KnownFailure), ("c", Skipped)].map(|(name, status)| cell(name, &kubernetes, status))
    });
    let summary = console::summary(&run(cells.collect()), "".as_ref(), false);
    assert!(summary.lines().all(|line| line.chars().count() <= 120), "{summary}");
    assert_eq!(summary.matches("skipped").count(), 25 + 1, "{summary}");
    assert_has(&summary, "1.12–1.36: unavailable (optional)");
}

#[test]
fn the_console_counts_the_cells_that_share_a_caveat() {
    let mut cells = Vec::new();
    for number in 0..40 {
        let (name, own) = (format!("scenario-{number}"), format!("reason {number}"));
        cells.push(CellResult {
            caveats: vec!["Jobs are simulated".into(), own.clone()],
            ..cell(&name, "1.20", Passed)
        });
        cells.push(CellResult { message: own.clone(), ..cell(&name, "1.21", KnownFailure) });
        cells.push(CellResult { message: own, reason: Some(Reason::NeedsContainers), ..cell(&name, "1.22", Skipped) });
    }
    let expected = "
1.20–1.21: process, simulated node
40 scenarios on 1.21: known-failure: see index.html
40 scenarios on 1.22: skipped: it needs containers, and the node is simulated
40 scenarios on 1.20: caveat: Jobs are simulated
scenario-0 on 1.20: caveat: reason 0
39 scenarios on 1.20: caveat: see index.html

";
    assert_has(&console::summary(&run(cells), "".as_ref(), false), expected);
}

#[test]
fn an_outage_is_charged_to_each_step_that_it_lasted_through() {
    let step = |name: &str| StepResult { name: name.into(), status: Passed, seconds: 4.0, ..StepResult::default() };
    let outage = Outage { step: 1, offset: 3.0, seconds: 3.5, message: "refused".into() };
    let probe = ProbeResult { target: "service/web".into(), last_step: 2, outages: vec![outage], ..Default::default() };
    let steps = ["probe", "drain", "upgrade", "cleanup"].map(step).to_vec();
    let (page, summary) =
        page_and_summary(&run(vec![CellResult { steps, probes: vec![probe], ..cell("a", "1.20", Passed) }]));
    assert_has(&page, r#"title="drain took 4.0 s, with 1.0 s of outage"><i style="left:75%;width:25%">"#);
    assert_has(&page, r#"title="upgrade took 4.0 s, with 2.5 s of outage"><i style="left:0%;width:62%">"#);
    assert!(!page.contains("cleanup took"));
    assert_has(&summary, "service/web was out for 3.5 s, beginning in drain: refused");
}

#[test]
fn a_releases_phases_are_rows_under_it() {
    let checked = |kubernetes, phases: &[(Phase, Verdict)]| {
        let phases = phases.iter().map(|&(phase, verdict)| PhaseResult { phase, verdict, ..Default::default() });
        let checks = vec![Assessment { phases: phases.collect(), ..Assessment::default() }];
        CellResult { checks, ..cell("web", kubernetes, Passed) }
    };
    let results = run(vec![
        checked("1.21", &[(Phase::Install, Verdict::Works), (Phase::ClusterUpgrade, Verdict::Degraded)]),
        checked("1.22", &[(Phase::Install, Verdict::Fails)]),
    ]);
    let page = html::render(&Report::new(&results, &[])).unwrap();
    let rows = page.lines().filter(|line| line.starts_with("<tr class=\"phase\">"));
    let tags = regex::Regex::new("<[^>]*>").unwrap();
    let shown: Vec<String> = rows.map(|row| tags.replace_all(&row.replace("<td>", "|"), "").into_owned()).collect();
    assert_eq!(shown, ["install|✓|fails", "cluster-upgrade|degraded|"]);
}

#[test]
fn what_is_written_reads_back_and_other_files_stay() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("notes.txt"), "mine").unwrap();
    for results in [everywhere(AWKWARD), run(Vec::new())] {
        write(&results, dir.path()).unwrap();
        assert_eq!(read(&dir.path().join("results.json")).unwrap(), results);
    }
    let mut names: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["badge.svg", "index.html", "junit.xml", "notes.txt", "results.json", "summary.md"]);
    let mode = |name| fs::metadata(dir.path().join(name)).unwrap().permissions().mode();
    assert_eq!(mode("index.html"), mode("notes.txt"));
}

#[test]
fn an_unreadable_results_file_is_explained() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("results.json");
    for (text, expected) in [
        (r#"{"cells": 7, "formatVersion": 2}"#, "has formatVersion 2, but this release reads up to 1"),
        ("{\n\"formatVersion\": 1,\n\"cells\": 7}", "results.json:3: this is not a results file: invalid type"),
        ("", "results.json:1: this is not a results file"),
    ] {
        fs::write(&path, text).unwrap();
        assert_has(&read(&path).unwrap_err().to_string(), expected);
    }
}

#[test]
fn every_report_names_a_kubelet_that_is_not_the_versions_own() {
    let skewed =
        |scenario, kubernetes| CellResult { kubelet: "1.20.3".parse().ok(), ..failure(scenario, kubernetes, "no") };
    let results = run(vec![skewed("a", "1.16"), skewed("a", "1.21"), cell("b", "1.21", Passed)]);
    let (page, summary) = page_and_summary(&results);
    for report in [page, summary, console::summary(&results, "".as_ref(), false)] {
        assert_eq!(report.matches(", kubelet 1.20.3").count(), 2, "{report}");
        assert_eq!(report.matches(", kubelet 1.20.3 in some cells").count(), 1, "{report}");
    }
    assert_eq!(junit::render(&results).unwrap().matches("kubelet 1.20.3").count(), 2);
}
