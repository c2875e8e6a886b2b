//! The last line of `check`: on which versions a release works, and what the others do.

use indexmap::{IndexMap, IndexSet};

use super::{Entry, in_rows};
use crate::release::{FindingType, Verdict};
use crate::report::text::{one_line, ranges, some_of};
use crate::version::Wanted;

/// What a version does on which the release does not work.
#[derive(PartialEq, Eq, Hash)]
struct Clause {
    verb_of_one: &'static str,
    verb_of_many: &'static str,
    rest: String,
}

/// Such as `works on 1.20–1.22; 1.18 rejects Service/dex`. Rows that differ get a line each, the worst last.
pub fn sentence(entries: &[Entry]) -> String {
    if entries.is_empty() {
        return "there is nothing to check".into();
    }
    let mut rows_by_sentence: IndexMap<String, Vec<String>> = IndexMap::new();
    let mut rows: Vec<&[Entry]> = entries.chunk_by(|a, b| a.row() == b.row()).collect();
    rows.sort_by_key(|row| row.iter().map(|entry| entry.verdict).max());
    for row in rows {
        rows_by_sentence.entry(sentence_of_row(row)).or_default().push(row[0].row());
    }
    let mut lines = Vec::new();
    for (sentence, rows) in rows_by_sentence {
        lines.push(sentence + &in_rows(rows));
    }
    lines.join("\n")
}

fn sentence_of_row(entries: &[Entry]) -> String {
    let mut working = Vec::new();
    let mut others: IndexMap<Clause, Vec<Wanted>> = IndexMap::new();
    for entry in entries {
        match clause(entry) {
            Some(clause) => others.entry(clause).or_default().push(entry.kubernetes),
            None => working.push(entry.kubernetes),
        }
    }
    let mut parts = Vec::new();
    if !working.is_empty() {
        parts.push(format!("works on {}", ranges(working)));
    }
    for (clause, versions) in others {
        let verb = if versions.len() == 1 { clause.verb_of_one } else { clause.verb_of_many };
        parts.push(format!("{} {verb} {}", ranges(versions), clause.rest));
    }
    parts.extend(misdeclared(entries));
    one_line(&parts.join("; "))
}

/// Where the chart's `kubeVersion` and the verdicts disagree.
fn misdeclared(entries: &[Entry]) -> Vec<String> {
    let mut allowed_in_vain = Vec::new();
    let mut left_out = Vec::new();
    for entry in entries {
        match (entry.declared, entry.verdict) {
            (Some(true), Verdict::Fails | Verdict::Degraded) => allowed_in_vain.push(entry.kubernetes),
            (Some(false), Verdict::Works) => left_out.push(entry.kubernetes),
            _ => {}
        }
    }
    let mut parts = Vec::new();
    if !allowed_in_vain.is_empty() {
        parts.push(format!("kubeVersion is too wide: it allows {}", ranges(allowed_in_vain)));
    }
    if !left_out.is_empty() {
        parts.push(format!("kubeVersion is too narrow: it leaves out {}", ranges(left_out)));
    }
    parts
}

/// None if the release works.
fn clause(entry: &Entry) -> Option<Clause> {
    let of = |verb_of_one, verb_of_many, rest: String| Some(Clause { verb_of_one, verb_of_many, rest });
    if entry.error.is_some() {
        return of("was", "were", "not checked".into());
    }
    if entry.unavailable.is_some() {
        return of("is", "are", "unavailable".into());
    }
    if entry.verdict == Verdict::Works {
        return None;
    }
    let Some(first) = entry.findings.iter().find(|finding| finding.verdict() == entry.verdict) else {
        let unrun = entry.phases.iter().filter(|result| result.unrun.is_some());
        let phases: Vec<String> = unrun.map(|result| result.phase.name()).collect();
        return of("was", "were", format!("not checked for {}", phases.join(", ")));
    };
    let mut objects = IndexSet::new();
    for finding in &entry.findings {
        if finding.kind == first.kind && finding.verdict() == entry.verdict {
            objects.insert(finding.object.clone());
        }
    }
    let objects = some_of(objects, 2, ", ");
    match first.kind {
        FindingType::PodRefused => of("refuses", "refuse", format!("the Pods of {objects}")),
        FindingType::MissingKey => of("lacks", "lack", format!("a key for the Pods of {objects}")),
        FindingType::Deleted if first.field.is_some() => {
            of("loses", "lose", format!("what {objects} needs in the upgrade"))
        }
        FindingType::Deleted => of("loses", "lose", format!("{objects} in the upgrade")),
        FindingType::MissingDependency => of("needs", "need", format!("more for the Pods of {objects}")),
        FindingType::DependencyRefused => of("cannot install", "cannot install", format!("the dependency {objects}")),
        FindingType::FieldDropped
            if entry.findings.iter().any(|it| it.kind == FindingType::ClientValidation && !it.allowed) =>
        {
            of("drops", "drop", format!("fields of {objects}, and kubectl refuses the input"))
        }
        FindingType::FieldDropped => of("drops", "drop", format!("fields of {objects}")),
        FindingType::ClientValidation => of("refuses", "refuse", format!("{objects} in kubectl's validation")),
        FindingType::CrdCondition => of("never establishes", "never establish", objects),
        FindingType::MissingCrd => of("needs", "need", format!("the CRD of {objects}")),
        FindingType::UpgradeUnchecked => of("cannot install", "cannot install", format!("the previous {objects}")),
        FindingType::BreaksCluster => of("is", "are", format!("broken by {objects}")),
        FindingType::PodFailed if entry.verdict == Verdict::Unknown => of("cannot", "cannot", format!("try {objects}")),
        FindingType::PodFailed => of("cannot", "cannot", format!("run {objects}")),
        FindingType::ApiGone => of("lacks", "lack", format!("an API that {objects} keeps asking for")),
        FindingType::Stuck => of("gets", "get", format!("stuck on {objects} in the phase {}", first.phase.name())),
        FindingType::Regenerated => of("regenerates", "regenerate", objects),
        FindingType::CrdIncompatible => of("breaks", "break", format!("the stored objects of {objects}")),
        FindingType::Dangling => of("has", "have", format!("nothing behind {objects}")),
        FindingType::Unschedulable => of("has", "have", format!("no node for {objects}")),
        FindingType::BlocksDrain => of("cannot", "cannot", format!("drain a node under {objects}")),
        FindingType::Helm4 if entry.verdict == Verdict::Unknown => of("was", "were", "not checked with Helm 4".into()),
        FindingType::Helm4 => of("refuses", "refuse", format!("{objects} under Helm 4")),
        FindingType::Rejected | FindingType::Deprecated | FindingType::Warning => of("rejects", "reject", objects),
    }
}
