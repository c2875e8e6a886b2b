//! What `check` prints for a person.

use std::fmt::{self, Write};

use console::Style;

use super::{Entry, across_versions, caveats, sentence, simulation};
use crate::release::{Fetched, Finding, Verdict};
use crate::report::console::{WIDTH, wrapped};
use crate::report::text::{clean, one_line};
use crate::version::Wanted;

const INDENT: &str = "    ";

pub fn write(entries: &[Entry], colour: bool) -> Result<String, fmt::Error> {
    let mut out = String::new();
    let findings = across_versions(entries);
    for (at, (finding, versions)) in findings.iter().enumerate() {
        let heading = format!("{} on {versions}", finding.label());
        let heading = style(finding.verdict().max(Verdict::Unknown), colour).apply_to(heading);
        writeln!(out, "{}: {heading}: {}", one_line(&finding.place()), one_line(&finding.subject()))?;
        // Neighbours with one message share it.
        let says_the_same =
            |(next, _): &(&Finding, String)| next.kind == finding.kind && next.message == finding.message;
        if finding.example.is_some() || !findings.get(at + 1).is_some_and(says_the_same) {
            writeln!(out, "    {}", indented(&finding.message))?;
        }
        for line in finding.example.iter().flat_map(|example| example.lines()) {
            writeln!(out, "        {}", clean(line))?;
        }
    }
    if !out.is_empty() {
        out.push('\n');
    }
    for row in entries.chunk_by(|a, b| a.row() == b.row()) {
        let name = row[0].row();
        if !name.is_empty() {
            writeln!(out, "{}", one_line(&name))?;
        }
        for entry in row {
            let version = entry.version.map_or(entry.kubernetes, Wanted::from);
            let verdict = style(entry.verdict, colour).apply_to(format!("{:8}", entry.verdict.name()));
            writeln!(out, "{version:8} {verdict}  {}{}", indented(&entry.tally()), phases(entry))?;
            for remark in entry.remarks() {
                writeln!(out, "    {}", indented(&format!("note: {remark}")))?;
            }
        }
    }
    for Fetched { source, digest } in fetched(entries) {
        writeln!(out, "fetched: {} ({digest})", one_line(source))?;
    }
    for caveat in caveats(entries) {
        writeln!(out, "caveat: {}", one_line(caveat))?;
    }
    if let Some(limit) = simulation(entries) {
        writeln!(out, "{limit}")?;
    }
    Ok(format!("{out}\n{}\n", sentence(entries)))
}

/// The phases that were run, so that `works` says how much was tried.
fn phases(entry: &Entry) -> String {
    let run = entry.phases.iter().filter(|result| result.unrun.is_none());
    let names: Vec<String> = run.map(|result| result.phase.name()).collect();
    if names.is_empty() { String::new() } else { format!("; phases: {}", names.join(", ")) }
}

/// Each download once.
fn fetched(entries: &[Entry]) -> Vec<&Fetched> {
    let mut all = Vec::new();
    for fetched in entries.iter().flat_map(|entry| &entry.fetched) {
        if !all.contains(&fetched) {
            all.push(fetched);
        }
    }
    all
}

fn style(verdict: Verdict, colour: bool) -> Style {
    let style = Style::new().force_styling(colour);
    match verdict {
        Verdict::Works => style.green(),
        Verdict::Unknown => style.dim(),
        Verdict::Degraded => style.yellow(),
        Verdict::Fails => style.red(),
    }
}

fn indented(text: &str) -> String {
    let lines: Vec<String> = clean(text).lines().flat_map(|line| wrapped(line, WIDTH - INDENT.len())).collect();
    lines.join(&format!("\n{INDENT}"))
}
