use std::fs;
use std::path::Path;

use super::*;
use crate::suite::tools::{self, GoBinary, Invocation, Request, Tool, ToolVersion};

type Arrange = fn(Flags, &Request<'_>) -> Invocation;

fn flags(line: &str) -> Flags {
    Flags(shlex::split(line).unwrap())
}

fn invoked(arrange: Arrange, line: &str, version: Option<ToolVersion>, wanted: &[&str], dir: &Path) -> Invocation {
    let wanted: Vec<String> = wanted.iter().map(|name| name.to_string()).collect();
    arrange(flags(line), &Request { folder: "/C".as_ref(), dir, version, wanted: &wanted, envtest: false })
}

#[test]
fn each_version_of_a_tool_gets_only_the_flags_that_it_has() {
    let kuttl = "test --report=xml --artifacts-dir=/C";
    let no_cluster = "--start-kind=false --start-control-plane=false";
    let cases: [(Arrange, &str, &str, String); 8] = [
        (tools::ginkgo, "Ginkgo Version 2.22.0", "run a", "run --keep-going --junit-report=kubematrix-C.xml a".into()),
        (tools::ginkgo, "Ginkgo Version 1.16.5", "-r", "-keepGoing -r".into()),
        (tools::kuttl, r#"{GitVersion:"0.26.0""#, "test", format!("{kuttl} --report-granularity=test {no_cluster}")),
        (tools::kuttl, r#"{GitVersion:"0.15.0""#, "test --kind-config k.yaml", format!("{kuttl} {no_cluster}")),
        (tools::kuttl, r#"{GitVersion:"dev", GoVersion:"go1.22.1"}"#, "test", format!("{kuttl} {no_cluster}")),
        (tools::chainsaw, "Version: 0.2.9", "test", "test --report-format=XML --report-path=/C".into()),
        (tools::chainsaw, "Version: (devel)", "test", "test --report-format=XML --report-path=/C".into()),
        (tools::chainsaw, "Version: v0.1.7", "test", "test".into()),
    ];
    for (arrange, version, line, expected) in cases {
        assert_eq!(invoked(arrange, line, tools::version_in(version), &[], "/D".as_ref()).args.0.join(" "), expected);
    }
}

#[test]
fn a_tools_own_report_stays_where_its_flags_or_its_configuration_put_it() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("k.yaml"), "{kind: TestSuite, reportFormat: XML, artifactsDir: out}").unwrap();
    fs::write(dir.path().join(".chainsaw.yaml"), "spec: {report: {format: JUNIT-TEST, name: c}}").unwrap();
    let cases: [(Arrange, &str, &str, bool); 5] = [
        (tools::ginkgo, "--junit-report r.xml --output-dir=out", "out/r.xml", true),
        (tools::kuttl, "test --config k.yaml", "out/kuttl-report.xml", true),
        (tools::kuttl, "test --report JSON --report-name r", "r.json", false),
        (tools::chainsaw, "test", "c.xml", true),
        (tools::chainsaw, "test --report-format JSON --report-path out", "out/c.json", false),
    ];
    for (arrange, line, file, is_read) in cases {
        let invocation = invoked(arrange, line, None, &[], dir.path());
        let file = dir.path().join(file);
        assert!(invocation.own_files.contains(&file), "{line}");
        assert_eq!(invocation.report, is_read.then_some(file));
        assert!(!invocation.args.0.iter().any(|word| word.contains("/C") || word.contains("kubematrix")));
    }
}

#[test]
fn a_filter_names_just_the_wanted_tests() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir_all(dir.path().join("e2e/b")).unwrap();
    let cases: [(Arrange, &[&str], &str); 4] = [
        (tools::kuttl, &["tests/a.b", "tests/c"], r"--test=^(a\.b|c)(#\d+)?$"),
        (tools::chainsaw, &["a"], r"--full-name=false --include-test-regex=chainsaw/^(a)(#\d+)?$"),
        (tools::chainsaw, &["e2e/b/x"], r"=true --include-test-regex=chainsaw/^(e2e)(#\d+)?$/^(b\[x\])(#\d+)?$"),
        (tools::ginkgo, &["E2E/[It] a (b) [slow]"], r"--focus= a \(b\)( \[.*\])*$"),
    ];
    for (arrange, wanted, filter) in cases {
        assert_has(&invoked(arrange, "test", None, wanted, dir.path()).args.0.join(" "), filter);
    }
}

#[test]
fn a_twin_that_ran_alone_keeps_its_name() {
    let secrets = Redactor::default();
    let mut collector = Collector::new(&secrets);
    let xml = "<testsuite name='e2e/b'><testcase name='x'/></testsuite>";
    crate::suite::junit::read("r.xml", xml.as_bytes(), None, &mut collector);
    assert_eq!(rows(&collector.finish(&["e2e/b/x".into()])), ["e2e/b/x passed"]);
}

#[test]
fn a_go_binary_runs_only_its_own_share_of_the_wanted_tests() {
    let args = |wanted: &str, has_ginkgo_2| {
        let binary = GoBinary { package: "example.com/p", can_frame: true, has_ginkgo_2 };
        let wanted = [wanted.to_owned()];
        let request =
            Request { folder: "/C".as_ref(), dir: "/D".as_ref(), version: None, wanted: &wanted, envtest: false };
        let invocation = tools::go_binary(flags("-test.v=true -test.run=Own"), &binary, &request);
        invocation.map(|invocation| invocation.args.0[1..].join(" "))
    };
    assert_eq!(args("example.com/p/TestA/case_1", false).unwrap(), "-test.run=^(TestA)$/^(case_1)$");
    assert_eq!(args("TestA", false).unwrap(), "-test.run=^(TestA)$");
    assert_eq!(args("case_1", false).unwrap(), "-test.run=Own");
    assert_eq!(args("example.com/other/TestA", false), None);
    let spec = r"-test.run=^(TestE2E)$ -ginkgo.focus= a/b( \[.*\])*$ -ginkgo.junit-report=/C/report.xml";
    assert_eq!(args("p/TestE2E/[It] a/b", true).unwrap(), spec);
}

#[test]
fn only_a_run_of_tests_is_met() {
    for (line, is_testing) in [
        ("bin/ginkgo-v2.1.4 -r", true),
        ("ginkgo build", false),
        ("go -C e2e test", true),
        ("go vet test", false),
        ("kubectl-kuttl test --help", false),
        ("chainsaw version", false),
    ] {
        let (program, args) = line.split_once(' ').unwrap();
        assert_eq!(Tool::of(program).unwrap().is_testing(&flags(args)), is_testing, "{line}");
    }
}
