use super::*;

fn read(output: &str) -> Report {
    collected(|into| Printed::of(output.lines()).add_to(into, Tally::default()))
}

#[test]
fn a_tool_that_was_not_met_is_judged_by_what_it_printed() {
    let kuttl = "--- FAIL: kuttl (1.00s)\n    --- FAIL: kuttl/harness (0.00s)\n        \
        --- PASS: kuttl/harness/a (0.10s)\n        --- FAIL: kuttl/harness/b (0.10s)\n";
    let ginkgo = "Running Suite: e2e - /src\n";
    for (output, expected) in [
        (kuttl, &["a passed", "b failed"][..]),
        ("--- PASS: kuttl (1.00s)\n    --- PASS: kuttl/harness (0.00s)\n", &[]),
        ("--- FAIL: chainsaw (0.00s)\n", &["chainsaw failed"]),
        (&format!("{ginkgo}\x1b[1mFAIL!\x1b[0m -- 2 Passed | 1 Failed |\nTest Suite Failed"), &["e2e failed"]),
        (&format!("{ginkgo}SUCCESS! -- 0 Passed | 0 Failed | 0 Pending | 2 Skipped"), &["e2e skipped"]),
        ("[1] a - 3/3 specs ••• SUCCESS! 1ms PASS\n[1] b - 2/2 specs SS SUCCESS! 1ms PASS", &["a passed", "b skipped"]),
        ("Failed to compile e2e:\nTest Suite Failed", &["Ginkgo failed"]),
        ("ok  \ta\t0.1s\nok  \tb\t0.1s [no tests to run]\nFAIL\tc\t0.1s", &["a passed", "b skipped", "c failed"]),
        ("===== 1 failed, 2 passed in 0.12s =====", &["pytest failed"]),
        ("Ran 2 tests in 0.1s\n\nFAILED (failures=1)", &["output failed"]),
        ("2 skipped, 1 warning in 61.00s (0:01:01)", &["pytest skipped"]),
    ] {
        assert_eq!(rows(&read(output)), expected, "{output}");
        assert!(Printed::of(output.lines()).shows_a_tool());
    }
    assert_has(&read("--- PASS: TestC (0.00s)\nFAIL").faults.concat(), "printed FAIL");
    assert_has(&read("ok  \ta\t(cached)").faults.concat(), "from its cache");
    assert_has(&read(r#"{"Output":"FAIL\ta [build failed]\n"}"#).faults.concat(), "a package did not run: a");
}

#[test]
fn ordinary_output_shows_no_tool() {
    let output = "FAIL\nok\n--- a/file\n=== RUN it\n3 failed in the end\n[1] 4711\nSUCCESS!\nnot ok 1 a # TODO\n";
    assert!(!Printed::of(output.lines()).shows_a_tool());
}

#[test]
fn a_go_test_has_the_reason_that_is_printed_under_it() {
    let output = "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (0.00s)\n        a_test.go:5: inner\n    \
        a_test.go:9: outer\nFAIL\n    unrelated\n";
    let messages: Vec<String> = read(output).tests.into_iter().map(|test| test.message).collect();
    assert_eq!(messages, ["a_test.go:9: outer", "a_test.go:5: inner"]);
}

#[test]
fn the_closing_line_of_a_stopped_pytest_is_no_test() {
    let mut printed = Printed::of(["=== 1 passed in 0.12s ==="]);
    printed.forget_pytest_run(true);
    assert!(collected(|into| printed.add_to(into, Tally::default())).tests.is_empty());
}

#[test]
fn a_missing_tool_is_a_fault_unless_it_may_have_been_a_probe() {
    let counts = |output: &str, has_tests: bool| {
        let unstarted = Unstarted::of(output, has_tests);
        (unstarted.faults.len(), unstarted.warnings.len())
    };
    for line in [
        "/usr/bin/python3.11: No module named pytest",
        "/bin/sh: 1: pytest: not found",
        "./e2e.sh: line 3: bin/ginkgo: No such file or directory",
        "bash: chainsaw: command not found",
        "make[1]: ./e2e.test: No such file or directory",
        "timeout: failed to run command ‘tox’: No such file or directory",
    ] {
        assert_eq!(counts(line, false), (1, 0), "{line}");
        assert_eq!(counts(&format!("1 passed in 0.12s\n{line}"), true), (1, 0), "{line}");
        assert_eq!(counts(&format!("{line}\n1 passed in 0.12s"), true), (0, 1), "{line}");
        assert_eq!(counts(line, true), (0, 1), "{line}");
    }
    assert_eq!(counts("/bin/sh: 1: cd: can't cd to e2e", true), (0, 1));
    assert_eq!(counts("./test.sh: line 4: cd: e2e: No such file or directory", true), (0, 1));
    assert_eq!(counts("make: go: No such file or directory", false), (0, 1));
    assert_eq!(counts("sh: 1: cargo: not found\nrm: e2e.test: No such file or directory", false), (0, 0));
}
