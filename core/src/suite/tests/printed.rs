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
    assert_has(&read("ok  \ta\t(cached)").faults.concat(), "from its cache");
    assert_has(&read(r#"{"Output":"FAIL\ta [build failed]\n"}"#).faults.concat(), "a package did not run: a");
}

#[test]
fn ordinary_output_shows_no_tool() {
    let output = "FAIL\nok\n--- a/file\n=== RUN it\n3 failed in the end\n[1] 4711\nSUCCESS!\nnot ok 1 a # TODO\n";
    assert!(!Printed::of(output.lines()).shows_a_tool());
}
