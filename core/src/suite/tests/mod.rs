mod calls;
mod junit;
mod ledger;
mod printed;
mod tools;

use super::*;
use crate::redact::Redactor;

fn collected(read: impl FnOnce(&mut Collector<'_>)) -> Report {
    let secrets = Redactor::default();
    secrets.learn("hunter2-hunter2");
    let mut collector = Collector::new(&secrets);
    read(&mut collector);
    collector.finish(&[])
}

/// What KUTTL 0.26, Chainsaw 0.2.15 or Ginkgo 2.22 wrote.
fn recording(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/data/reports/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn rows(report: &Report) -> Vec<String> {
    report.tests.iter().map(|test| format!("{} {}", test.name, test.status)).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
