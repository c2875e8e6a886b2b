use super::*;

fn read(xml: impl AsRef<[u8]>) -> Report {
    collected(|into| crate::suite::junit::read("r.xml", xml.as_ref(), None, into))
}

fn recorded(name: &str) -> Report {
    let report = read(recording(&format!("{name}.xml")));
    assert_eq!(report.faults, [""; 0]);
    report
}

#[test]
fn kuttls_reports_are_read() {
    let old = recorded("kuttl-1.12");
    let others = ["tests/passes passed", "tests/uses-kubectl passed"];
    assert_eq!(rows(&old), [["tests/fails failed", "tests/needs-v1-ingress failed"], others].concat());
    assert_eq!(
        rows(&recorded("kuttl-1.22")),
        [["tests/fails failed", "tests/needs-v1-ingress passed"], others].concat()
    );
    assert_has(&old.tests[0].message, "failed in step 0-make\nresource ConfigMap:");
    assert_eq!(old.tests[0].seconds, 2.12);
    assert_eq!(rows(&recorded("kuttl-by-step")), ["tests/fails failed", "tests/passes passed"]);
    assert!(recorded("kuttl-no-match").tests.is_empty());
}

#[test]
fn chainsaws_reports_are_read() {
    let old = recorded("chainsaw-1.12");
    assert_eq!(rows(&old), ["passes passed", "fails failed", "needs-v1-ingress failed", "skipped skipped"]);
    assert_has(&old.tests[1].message, "\n-  colour: blue\n+  colour: red\n");
    assert_has(&old.tests[2].message, r#"no matches for kind "Ingress""#);
    let new = ["needs-v1-ingress passed", "passes passed", "fails failed", "skipped skipped"];
    assert_eq!(rows(&recorded("chainsaw-1.22")), new);
    assert!(recorded("chainsaw-no-match").tests.is_empty());
}

#[test]
fn ginkgos_reports_give_only_the_specs_that_really_ran_as_passed() {
    let statuses = |name: &str| recorded(name).tests.iter().map(|test| test.status.name()).collect::<Vec<_>>();
    assert_eq!(statuses("ginkgo-failed"), ["passed", "passed", "failed"]);
    assert_eq!(statuses("ginkgo-flaky"), ["passed", "passed", "flaky"]);
    assert_eq!(statuses("ginkgo-skipped"), ["skipped"; 3]);
    assert_eq!(statuses("ginkgo-dry-run"), ["skipped"; 3]);
    assert_has(&recorded("ginkgo-passed").tests[0].output, "\ngreen\n");
}

#[test]
fn a_report_that_contradicts_its_cases_has_a_fault() {
    for (attributes, cases, fault) in [
        ("tests='3'", "<testcase name='a'/>", "it counts 3 tests, but has 1"),
        ("tests='0'", "<testcase name='a'/>", "it counts 0 tests, but has 1"),
        ("skipped='1'", "<testcase name='a'/>", "it counts 1 as skipped"),
        ("", "<testcase name='a' status='cancelled'/>", "`cancelled`, which is not known to be a pass"),
        (
            "",
            "<testsuite failures='1'><testcase name='a'/></testsuite><testcase name='b'><error/></testcase>",
            "failure",
        ),
        ("", "<properties><property name='SuiteSucceeded' value='false'/></properties>", "it counts a failure"),
    ] {
        assert_has(&read(format!("<testsuite {attributes}>{cases}</testsuite>")).faults.concat(), fault);
    }
    let with_subtests = read("<testsuite name='pytest' tests='4' skipped='1'><testcase name='a'/></testsuite>");
    assert_eq!(with_subtests.faults, [""; 0]);
    let cases = "<testcase name='a' status='passed'><failure/></testcase><testcase name='b' status='timedout'/>";
    assert_eq!(rows(&read(format!("<testsuite>{cases}</testsuite>"))), ["a failed", "b failed"]);
}

#[test]
fn a_report_is_read_in_the_encoding_that_it_declares() {
    let xml = "<testsuite name='é'><testcase name='café'><system-out>né</system-out></testcase></testsuite>";
    for padding in ["", &" ".repeat(80)] {
        let declared = format!("<?xml version='1.0' {padding}encoding='ISO-8859-1'?>{xml}");
        let report = read(declared.chars().map(|letter| letter as u8).collect::<Vec<u8>>());
        assert_eq!((rows(&report), &*report.tests[0].output), (vec!["café passed".to_owned()], "né"));
    }
    let declared = format!("\u{feff}<?xml version='1.0' encoding='UTF-16'?>{xml}");
    let report = read(declared.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<u8>>());
    assert_eq!(rows(&report), ["café passed"]);
}

#[test]
fn a_report_that_is_cut_anywhere_has_a_fault() {
    let whole = r#"<testsuites><testsuite name="s"><testcase name="a"/><testcase name="b"><failure>x</failure></testcase></testsuite></testsuites>"#;
    assert!(read(whole).faults.is_empty());
    for end in 0..whole.len() {
        assert_eq!(read(&whole[..end]).faults.len(), 1, "{}", &whole[..end]);
    }
}

#[test]
fn what_cannot_be_trusted_is_refused_at_its_line() {
    let deep = format!("<testsuite>{}", "<a>".repeat(200));
    for (xml, fault) in [
        ("<!DOCTYPE t [<!ENTITY a 'b'>]><testsuite/>", "r.xml:1: the report cannot be read: it declares entities"),
        ("<testsuite>\n\n<testcase name='a'>&x;</testcase></testsuite>", "r.xml:3: the report cannot be read: it uses"),
        ("<html></html>", "<html> is not JUnit"),
        ("<testsuite errors='1'><testcase name='a'/></testsuite>", "it counts a failure, but none of its cases"),
        ("<testsuite><testcase name='a'/><error>setup</error></testsuite>", "it counts a failure"),
        (&deep, "nested more than 100 deep"),
    ] {
        assert_has(&read(xml).faults.concat(), fault);
    }
}

#[test]
fn a_pass_never_hides_a_failure_of_the_same_name() {
    let (pass, fail) = ("<testcase name='a'/>", "<testcase name='a'><error/></testcase>");
    for cases in [[pass, fail], [fail, pass]] {
        assert_eq!(rows(&read(format!("<testsuite>{}</testsuite>", cases.concat()))), ["a failed"]);
    }
    let apart = format!(
        "<testsuites><testsuite name='x'>{pass}</testsuite><testsuite name='y'>{fail}</testsuite></testsuites>"
    );
    assert_eq!(rows(&read(apart)), ["x/a passed", "y/a failed"]);
}

#[test]
fn other_tools_ways_of_giving_a_status_are_read() {
    let cases = "<testcase name='a' status='failed'/><testcase name='b' status='pending'/>\
        <testcase name='c'><flakyFailure/></testcase><testcase name='d'><failure/><skipped/></testcase>";
    assert_eq!(
        rows(&read(format!("<testsuite>{cases}</testsuite>"))),
        ["a failed", "b skipped", "c flaky", "d failed"]
    );
}

#[test]
fn a_report_reads_alike_however_it_was_saved() {
    let xml = "<testsuite>\r\n<testcase name='é &lt;1&gt;'><system-out><![CDATA[<b>]]> hunter2-hunter2</system-out></testcase></testsuite>";
    let utf16: Vec<u8> = format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [xml.into(), format!("\u{feff}{xml}").into_bytes(), utf16] {
        let report = read(bytes);
        assert_eq!((rows(&report), report.faults), (vec!["é <1> passed".to_owned()], vec![]));
        assert!(report.tests[0].output.starts_with("<b> ") && !report.tests[0].output.contains("hunter2"));
    }
}

#[test]
fn a_hundred_thousand_cases_keep_their_names_and_a_bounded_amount_of_text() {
    let output = format!("<system-out>{}</system-out>", "x".repeat(300));
    let cases: String = (0..100_000).map(|at| format!("<testcase name='t{at}'>{output}</testcase>")).collect();
    let report =
        read(format!("<testsuite>{cases}<testcase name='last'><failure message='why'/></testcase></testsuite>"));
    assert_eq!((report.tests.len(), report.faults.len()), (100_001, 0));
    assert!(report.tests.iter().map(|test| test.output.len()).sum::<usize>() < 5 << 20);
    assert_eq!(report.tests[100_000].message, "why");
}
