//! The findings of `check` as JUnit.

use anyhow::Result;
use indexmap::IndexMap;

use super::{Entry, in_rows, sentence};
use crate::release::{Finding, Verdict};
use crate::report::junit_xml::{self, Case, Conclusion, Problem, Suite};
use crate::results::{Exit, NodeKind};
use crate::version::Wanted;

/// A suite for each version: a case for each row's verdict, and one for each object that counts against it.
pub fn write(entries: &[Entry], started_at: jiff::Timestamp) -> Result<String> {
    let mut suites: IndexMap<Wanted, Suite> = IndexMap::new();
    for entry in entries {
        let node = if entry.node == Some(NodeKind::Simulated) { " (simulated node)" } else { "" };
        let name = format!("Kubernetes {}{node}", entry.kubernetes);
        let suite = suites.entry(entry.kubernetes).or_insert(Suite { name, cases: Vec::new(), problem: None });
        let class = junit_xml::class("kubematrix.check", entry.kubernetes);
        suite.cases.push(whole_case(entry, &class));
        suite.cases.extend(object_cases(entry, &class));
    }
    junit_xml::write(suites.into_values().collect(), started_at)
}

fn whole_case(entry: &Entry, class: &str) -> Case {
    let mut output = String::new();
    for remark in entry.remarks().iter().chain(&entry.caveats) {
        output += &format!("{remark}\n");
    }
    for finding in entry.findings.iter().filter(|finding| finding.verdict() == Verdict::Works) {
        output += &line(finding);
    }
    let summary = sentence(std::slice::from_ref(entry));
    let name = format!("all objects{}", in_rows(vec![entry.row()]));
    Case { output, ..Case::new(&name, class, conclusion(entry.exit, entry.verdict, &summary, entry.tally())) }
}

fn object_cases(entry: &Entry, class: &str) -> Vec<Case> {
    let row = in_rows(vec![entry.row()]);
    let mut by_object: IndexMap<String, Vec<&Finding>> = IndexMap::new();
    for finding in entry.findings.iter().filter(|finding| finding.verdict() != Verdict::Works) {
        let place = if finding.namespace.is_empty() { String::new() } else { format!(" in {}", finding.namespace) };
        by_object.entry(format!("{}{place}{row}", finding.object)).or_default().push(finding);
    }
    let mut cases = Vec::new();
    for (name, findings) in by_object {
        let verdict = findings.iter().map(|finding| finding.verdict()).fold(Verdict::Unknown, Verdict::max);
        let exit = match verdict {
            Verdict::Unknown if entry.optional => Exit::Fine,
            Verdict::Unknown => Exit::Broken,
            _ => Exit::Failed,
        };
        let details = findings.iter().map(|finding| line(finding)).collect();
        let case = Case::new(&name, class, conclusion(exit, verdict, &findings[0].message, details));
        cases.push(Case { file: Some(findings[0].file.clone()), ..case });
    }
    cases
}

fn conclusion(exit: Exit, verdict: Verdict, message: &str, details: String) -> Conclusion {
    if verdict == Verdict::Works {
        return Conclusion::Passed;
    }
    Conclusion::of(exit, Problem { kind: verdict.name().into(), message: message.into(), details: Some(details) })
}

fn line(finding: &Finding) -> String {
    format!("{}: {}\n{}", finding.place(), finding.summary(), finding.example.as_deref().unwrap_or_default())
}
