use std::fs;

use super::*;
use crate::suite::tools::{Tool, go_choice};

/// A tool, what it printed, its JUnit and its exit code.
type Left<'a> = (Tool, &'a str, Option<&'a str>, Option<i32>);

fn call_of(tool: Tool) -> ToolCall {
    let (folder, package, own_files) = ("".into(), "p".into(), Vec::new());
    ToolCall { tool, folder, package, pattern: None, exit: Some(0), audit_from: 0, audit_to: None, own_files }
}

/// Reads calls as a step does, and then the JUnit and the output of the whole command.
fn read_with(left: &[Left<'_>], junit: &str, printed: &str) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let mut calls = Vec::new();
    for (index, &(tool, output, report, exit)) in left.iter().enumerate() {
        let folder = dir.path().join(index.to_string());
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join(CALL_OUTPUT), output.replace("^V", "\x16")).unwrap();
        if let Some(report) = report {
            fs::write(folder.join(CALL_REPORT), report).unwrap();
        }
        calls.push(ToolCall { folder, exit, ..call_of(tool) });
    }
    collected(|into| {
        let tallies = ToolCall::read_all(&calls, into);
        let first_hand = into.tally();
        crate::suite::junit::read("r.xml", format!("<testsuite>{junit}</testsuite>").as_bytes(), None, into);
        let reported = into.tally().since(first_hand);
        ToolCall::rest_of(printed, &calls, &tallies).add_to(into, reported);
    })
}

fn binary(output: &str, exit: i32) -> Report {
    read_with(&[(Tool::GoBinary, output, None, Some(exit))], "", "")
}

const RUN: &str = "^V=== RUN   TestA\n";
const PASS: &str = "^V--- PASS: TestA (0.10s)\n";
const FAIL: &str = "^V--- FAIL: TestA (0.10s)\n";

#[test]
fn tests_that_run_in_parallel_keep_their_own_output() {
    let output = "^V=== RUN   TestA\n^V=== RUN   TestB\n    b_test.go:3: not here\n^V=== CONT  TestA\n    \
        a_test.go:3: \x1b[31mno\x1b[0m^V--- FAIL: TestA (0.00s)\n^V--- SKIP: TestB (0.00s)\n";
    let report = binary(output, 1);
    assert_eq!((rows(&report), report.faults.len()), (vec!["p/TestA failed".into(), "p/TestB skipped".into()], 0));
    assert_eq!([&report.tests[0].message, &report.tests[1].message], ["a_test.go:3: no", "b_test.go:3: not here"]);
}

#[test]
fn what_a_test_prints_is_not_taken_for_a_result() {
    let quoted = "=== RUN   TestInner\n--- FAIL: TestInner (0.00s)\n";
    let output = format!("{RUN}{quoted}{PASS}");
    let report = read_with(&[(Tool::GoBinary, &output, None, Some(0))], "", &format!("{quoted}ok  \tp\t0.1s\n"));
    assert_eq!((rows(&report), report.faults.len()), (vec!["p/TestA passed".into()], 0));
}

#[test]
fn a_package_that_did_not_end_well_has_a_fault() {
    for (output, exit, fault, last) in [
        (format!("{RUN}{PASS}"), 1, "failed, though none of its tests did", "p failed"),
        (RUN.into(), 0, "ended in the middle of a test", "p/TestA failed"),
        (format!("{RUN}{FAIL}panic: x\n"), 2, "a panic ended", "p/TestA failed"),
    ] {
        let report = binary(&output, exit);
        assert_has(&report.faults.concat(), fault);
        assert_eq!(rows(&report).last().unwrap(), last);
    }
}

#[test]
fn a_test_none_of_whose_subtests_ran_has_not_run() {
    assert_eq!(rows(&binary(&format!("{RUN}{PASS}testing: warning: no tests to run\n"), 0)), ["p/TestA skipped"]);
    // Before Go 1.20 there are no frames, and a parent's result comes first.
    let unframed = "=== RUN   TestA\n=== RUN   TestA/x\n=== RUN   TestA/x/y\n--- PASS: TestA (0.00s)\n    \
        --- PASS: TestA/x (0.00s)\n        --- SKIP: TestA/x/y (0.00s)\n";
    assert_eq!(rows(&binary(unframed, 0)), ["p/TestA skipped", "p/TestA/x skipped", "p/TestA/x/y skipped"]);
}

#[test]
fn ginkgos_specs_stand_for_the_go_test_that_runs_them() {
    let (output, xml) = (recording("ginkgo-failed.txt"), recording("ginkgo-failed.xml"));
    let report = read_with(&[(Tool::GoBinary, &output, Some(&xml), Some(1))], "", &without_colours(&output));
    let specs = ["core passed", "apps [slow] passed", "ingress failed"];
    assert_eq!(rows(&report), specs.map(|spec| format!("p/TestE2E/[It] the cluster serves {spec}")));
    assert_eq!(report.faults, [""; 0]);
    assert!(report.tests[2].message.starts_with("no v1 Ingress\nIn [It] at: "), "{}", report.tests[2].message);
    // Ginkgo 1 writes no report.
    assert_eq!(rows(&binary(&recording("ginkgo-skipped.txt"), 0)), ["p/TestE2E skipped"]);
}

#[test]
fn a_wrappers_own_junit_does_not_make_skipped_specs_a_pass() {
    let (output, xml) = (recording("ginkgo-skipped.txt"), recording("ginkgo-skipped.xml"));
    let junit = "<testcase classname='p' name='TestE2E'/><testcase name='other'><failure/></testcase>";
    let report = read_with(&[(Tool::GoBinary, &output, Some(&xml), Some(0))], junit, "");
    assert_eq!(rows(&report)[2..], ["p/TestE2E/[It] the cluster serves ingress skipped", "other failed"]);
}

#[test]
fn a_swallowed_status_that_no_failed_test_explains_is_a_fault() {
    let begun = r#"{"event": "begun", "name": "a"}"#;
    for (left, fault) in [
        ((Tool::Go, "", None, Some(1)), "`go test` exited with code 1, though it reported no failed test"),
        ((Tool::Kuttl, "", Some("<testsuites/>"), Some(255)), "KUTTL exited with code 255"),
        ((Tool::Pytest, "", None, Some(4)), "pytest exited with code 4"),
        ((Tool::Pytest, begun, None, None), "pytest did not run to its end"),
        ((Tool::Pytest, "", None, Some(5)), ""),
    ] {
        assert_eq!(read_with(&[left], "", "").faults.concat(), fault);
    }
}

/// What KUTTL prints of tests that end so.
fn kuttl_output(endings: &[(&str, &str)]) -> String {
    let mut output = String::from("=== RUN   kuttl\n=== RUN   kuttl/harness\n");
    for (name, _) in endings {
        output += &format!("=== RUN   kuttl/harness/{name}\n    case.go:1: the log of {name}\n");
    }
    output += "--- FAIL: kuttl (1.00s)\n    --- FAIL: kuttl/harness (0.00s)\n";
    for (name, ending) in endings {
        output += &format!("        --- {ending}: kuttl/harness/{name} (0.10s)\n");
    }
    output
}

fn read_kuttl(endings: &[(&str, &str)], cases: &str) -> Report {
    let xml = format!("<testsuite>{cases}</testsuite>");
    read_with(&[(Tool::Kuttl, &kuttl_output(endings), Some(&xml), Some(1))], "", "")
}

const BAD: &str = "<testcase classname='t' name='bad'><failure message='in step 0'/></testcase>";

#[test]
fn a_failure_that_kuttl_only_prints_gets_its_row() {
    let endings = [("bad", "FAIL"), ("stuck_cleanup", "FAIL"), ("good", "PASS"), ("unloadable", "FAIL")];
    let cases = format!("{BAD}<testcase classname='t' name='stuck cleanup'/><testcase classname='t' name='good'/>");
    let expected = ["t/bad failed", "t/stuck cleanup failed", "t/good passed", "unloadable failed"];
    let report = read_kuttl(&endings, &cases);
    assert_eq!((rows(&report), report.faults.len()), (expected.map(String::from).to_vec(), 0));
    assert_eq!([&report.tests[0].message, &report.tests[0].output], ["in step 0", "case.go:1: the log of bad"]);
    assert_has(&report.tests[1].message, "the log of stuck_cleanup");
    assert_eq!(report.tests[2].output, "case.go:1: the log of good");
    // Called by its path, with a report of its own.
    assert_eq!(rows(&read_with(&[], &cases, &kuttl_output(&endings))), expected);
}

#[test]
fn kuttls_twins_get_another_row_only_for_a_failure_that_the_report_lacks() {
    let cases = format!("<testcase classname='a' name='bad'/>{BAD}");
    assert_eq!(rows(&read_kuttl(&[("bad", "FAIL"), ("bad#01", "PASS")], &cases)), ["a/bad passed", "t/bad failed"]);
    let both = read_kuttl(&[("bad", "FAIL"), ("bad#01", "FAIL")], &cases);
    assert_eq!(rows(&both), ["a/bad passed", "t/bad failed", "bad#01 failed"]);
    assert_eq!(rows(&read_kuttl(&[("t[bad]", "FAIL")], BAD)), ["t/bad failed"]);
}

#[test]
fn a_call_that_finds_no_test_is_warned_of() {
    let go = |words: &[&str]| {
        let args = Flags(words.iter().map(|word| word.to_string()).collect());
        ToolCall { pattern: go_choice(&args), ..call_of(Tool::GoBinary) }
    };
    let (none, one) = (Tally::default(), Tally { all: 1, ran: 1, failed: 0 });
    let (calls, tallies): (Vec<_>, Vec<_>) = [
        (go(&["-test.run=A"]), none),
        (go(&["-test.run=A"]), one),
        (go(&["-test.run=B"]), none),
        (go(&["-test.run=^$"]), none),
        (go(&["-test.run=NONE", "-test.bench=."]), none),
        (call_of(Tool::Kuttl), none),
        (call_of(Tool::Chainsaw), one),
    ]
    .into_iter()
    .unzip();
    let expected = ["a call of KUTTL found no test", "`go test -run B` found no test"];
    assert_eq!(ToolCall::found_none(&calls, &tallies), expected);
}
