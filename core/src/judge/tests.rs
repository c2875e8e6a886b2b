use super::*;
use crate::diagnostic::Source;
use crate::scenario::{Expect, Text};
use crate::yaml;

fn read<T: serde::de::DeserializeOwned>(text: &str) -> T {
    yaml::parse(&Source::new("a.yaml", text)).unwrap()[0].read().unwrap()
}

fn meets(outcome: &Outcome, expect: &str) -> bool {
    outcome.judge(&read::<Expect>(expect)).is_ok()
}

fn shows(failure: &Failure, error: &str) -> bool {
    failure.shows(&read::<Text>(error))
}

fn refused(words: &str) -> Outcome {
    Outcome {
        refusal: Some(words.into()),
        ending: Some("it exited".into()),
        note: "a note".into(),
        exit_code: Some(1),
        ..Outcome::default()
    }
}

#[track_caller]
fn assert_meets(outcome: &Outcome, met: &[&str], unmet: &[&str]) {
    met.iter().for_each(|expect| assert!(meets(outcome, expect), "{expect} is not met"));
    unmet.iter().for_each(|expect| assert!(!meets(outcome, expect), "{expect} is met"));
}

#[test]
fn every_part_of_an_expectation_can_fail() {
    let warnings = vec!["old".into()];
    let fine =
        Outcome { warnings, exit_code: Some(0), status: Some(200), body: "page".into(), ..Outcome::said("printed") };
    assert_meets(
        &fine,
        &["{}", "{exitCode: 0, status: 200, warning: old, stdout: printed, body: page}"],
        &[
            "error: printed",
            "exitCode: 1",
            "status: 201",
            "noWarnings: true",
            "warning: [old, new]",
            "stdout: page",
            "body: printed",
        ],
    );
    assert_meets(&Outcome::default(), &["noWarnings: true"], &["exitCode: 0", "status: 200"]);
    assert_meets(
        &refused("denied"),
        &["error: denied", "exitCode: 1"],
        &["{}", "exitCode: 0", "{error: denied, exitCode: 2}", "error: other"],
    );
}

#[test]
fn what_came_earlier_in_a_step_still_counts() {
    let earlier = Outcome { warnings: vec!["old".into()], ..Outcome::said("one ") };
    let both = Outcome { warnings: vec!["new".into()], ..Outcome::said("two") }.after(earlier);
    assert_meets(&both, &["{stdout: one two, warning: [old, new]}"], &["noWarnings: true"]);
    assert_eq!(both.output, "one two");
    assert_meets(&refused("denied").after(Outcome::default()), &[], &["{}"]);
}

#[test]
fn our_words_and_the_names_of_files_are_no_error() {
    let outcome = Outcome { files: vec!["dir/immutable.yaml".into()], ..refused("dir/immutable.yaml: bad") };
    assert_meets(
        &outcome,
        &["error: bad", "error: 'immutable.yaml: bad'"],
        &["error: exited", "error: note", "error: immutable"],
    );
    let failure = outcome.judge(&read("error: quota")).unwrap_err();
    assert!(
        shows(&failure, "bad")
            && !["quota", "expected", "exited", "note", "immutable"].iter().any(|it| shows(&failure, it))
    );
}

#[test]
fn a_command_that_did_not_run_meets_nothing_that_does_not_say_so() {
    let complaint = "bash: line 1: kubctl: command not found";
    let missing = |code| Outcome {
        unrun: Some(complaint.into()),
        exit_code: Some(code),
        crashed: code == 127,
        ..refused(complaint)
    };
    assert_meets(&missing(1), &[], &["error: not found", "exitCode: 1"]);
    assert_meets(&missing(127), &["exitCode: 127"], &["error: not found"]);
    assert_meets(&Outcome { unrun: Some(complaint.into()), ..Outcome::default() }, &[], &["{}"]);
    assert_meets(
        &Outcome { crashed: true, exit_code: Some(137), ..refused("denied") },
        &["exitCode: 137"],
        &["error: denied"],
    );
    let failure = missing(1).judge(&Expect::default()).unwrap_err();
    assert!(!shows(&failure, "not found") && !shows(&failure.after("1s"), "timed out"));
}

#[test]
fn a_webhook_that_was_not_reached_has_refused_nothing() {
    for ours in [NOBODY_SERVES, NOT_LISTENING] {
        let outcome = refused(&format!("failed calling webhook \"a.example.com\": {ours}"));
        assert_meets(&outcome, &[], &["{}", "error: a.example.com", "error: failed calling", "exitCode: 1"]);
        assert!(!shows(&outcome.judge(&Expect::default()).unwrap_err(), "webhook"));
        // Unless the scenario is about just that, and has stopped the program itself.
        let stopped = Outcome { webhook_was_stopped: true, ..outcome };
        assert_meets(
            &stopped,
            &["error: failed calling"],
            &["error: a.example.com", "error: {matches: 'failed.*serves'}"],
        );
    }
}

#[test]
fn only_a_timeout_of_something_that_was_tried_is_known_as_one() {
    let late = Failure::new("Pod/a does not exist").after("3s");
    assert!(late.is_timeout() && shows(&late, "timed out") && shows(&late, "timed out after 3s"));
    assert!(!["out", "does not exist", "timed in", "{matches: '.'}"].iter().any(|it| shows(&late, it)));
    assert!(!Failure::new("a").is_timeout() && !shows(&Failure::new("timed out: a"), "timed out"));
    let unknown_kind = refused("no matches for kind \"Depolyment\"").judge(&Expect::default()).unwrap_err();
    for untried in [
        unknown_kind,
        Failure::absent("a"),
        Failure::untried("a"),
        Failure::all(vec![Failure::new("a"), Failure::untried("b")]),
    ] {
        assert!(!shows(&untried.after("3s"), "timed out"));
    }
    let both = Failure::all(vec![Failure::new("a").saying("one"), Failure::new("b").saying("two")]).after("3s");
    assert!(shows(&both, "timed out") && shows(&both, "two") && both.message.ends_with("a\nb"));
}

#[test]
fn warnings_and_a_shells_complaints_are_told_from_other_lines() {
    assert_eq!(
        ["Warning: old", "W0101 1 warnings.go:70] old", "a Warning: old"].map(is_warning),
        [Some("old"), Some("old"), None]
    );
    for line in [
        "bash: line 2: x: command not found",
        "/bin/sh: 1: x: not found",
        "./a.sh: line 3: b: No such file or directory",
    ] {
        assert!(is_shell_complaint(line), "{line}");
    }
    for line in [
        "Error from server (NotFound): pods \"a\" not found",
        "cat: a: No such file or directory",
        "error: a: not found",
    ] {
        assert!(!is_shell_complaint(line), "{line}");
    }
}

#[test]
fn a_dead_programs_own_timeout_is_known_only_by_its_own_words() {
    let died = Failure::untried("it exited").saying("lease timed out");
    assert!(!shows(&died, "timed out") && shows(&died, "lease timed out"));
    let missing = refused("Error from server (NotFound): pods \"a\" not found").judge(&Expect::default()).unwrap_err();
    assert!(shows(&missing, "not found") && !shows(&missing.after("3s"), "timed out"));
}

#[test]
fn a_dropped_field_fails_unless_it_is_expected() {
    let dropped = |warning: &str| Outcome {
        dropped: vec!["spec.typo".into()],
        warnings: vec![warning.into()],
        status: Some(200),
        ..Outcome::default()
    };
    let unmet = ["{}", "status: 200", "dropped: spec.other", "dropped: [spec.typo, spec.other]", "warning: is old"];
    assert_meets(&dropped("it is old"), &["dropped: spec.typo"], &unmet);
    assert_meets(&dropped("unknown field \"spec.typo\""), &["warning: unknown field"], &["{}"]);
    assert_meets(&Outcome::default(), &[], &["dropped: spec.typo"]);
}

#[test]
fn an_overloaded_server_is_told_from_a_slow_webhook_and_a_budget() {
    for words in [
        "Error from server (Timeout): error when creating \"a\": Timeout: request did not complete within 34s",
        "etcdserver: request timed out",
        "the server was unable to return a response in the time allotted, but may still be processing the request",
        "Too many requests, please try again later.",
        "Get \"https://a/openapi/v2?timeout=32s\": net/http: request canceled (Client.Timeout exceeded while awaiting",
    ] {
        assert!(is_overload(words), "{words}");
    }
    for words in [
        "Internal error occurred: failed calling webhook \"a\": context deadline exceeded",
        "Cannot evict pod as it would violate the pod's disruption budget.",
        "error: timed out waiting for the condition",
        "admission webhook \"a\" denied the request: etcdserver: request timed out",
    ] {
        assert!(!is_overload(words), "{words}");
    }
}
