//! The findings of `check` as annotations in GitHub Actions.

use std::fmt::{self, Write};
use std::path::Path;

use super::{Entry, across_versions, caveats, in_rows, sentence, simulation};
use crate::release::Verdict;
use crate::report::text::clean;
use crate::results::Exit;

pub fn write(entries: &[Entry]) -> Result<String, fmt::Error> {
    let mut out = String::new();
    for (finding, versions) in across_versions(entries) {
        let level = if finding.verdict() == Verdict::Works { "warning" } else { "error" };
        let file = property(&from_repository(&finding.file));
        let title = property(&format!("{} on Kubernetes {versions}", finding.label()));
        let example = finding.example.as_ref().map(|example| format!("\n\n{}", example.trim_end())).unwrap_or_default();
        let message = data(&format!("{}: {}{example}", finding.subject(), finding.message));
        writeln!(out, "::{level} file={file},line={},title={title}::{message}", finding.line)?;
    }
    for entry in entries {
        let title = property(&format!("Kubernetes {}{}", entry.kubernetes, in_rows(vec![entry.row()])));
        let level = if entry.exit == Exit::Broken { "error" } else { "warning" };
        for why in entry.error.iter().chain(&entry.unavailable) {
            writeln!(out, "::{level} title={title}::{}", data(why))?;
        }
        for remark in entry.remarks() {
            writeln!(out, "::notice title={title}::{}", data(&remark))?;
        }
    }
    for caveat in caveats(entries) {
        writeln!(out, "::notice title=Caveat::{}", data(caveat))?;
    }
    if let Some(limit) = simulation(entries) {
        writeln!(out, "::notice title=Caveat::{limit}")?;
    }
    Ok(format!("{out}{}\n", sentence(entries)))
}

/// GitHub finds a file only by its path from the repository's root, wherever the command ran.
fn from_repository(file: &str) -> String {
    let Ok(path) = Path::new(file).canonicalize() else { return file.into() };
    let root = path.ancestors().find(|folder| folder.join(".git").exists());
    match root.and_then(|root| path.strip_prefix(root).ok()) {
        Some(below) => below.display().to_string(),
        None => file.into(),
    }
}

fn data(text: &str) -> String {
    clean(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
