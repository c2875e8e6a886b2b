//! A scan's report as text or JSON.

use std::fmt::Write;

use anyhow::Result;
use indexmap::IndexMap;
use kubematrix_core::report::text::{count, one_line};
use serde::Serialize;

use super::{Finding, Report, Requested};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn render(report: &Report, format: Format) -> Result<String> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned<'a> {
        format_version: u32,
        summary: String,
        #[serde(flatten)]
        report: &'a Report,
    }
    match format {
        Format::Text => text(report),
        Format::Json => {
            Ok(serde_json::to_string_pretty(&Versioned { format_version: 1, summary: summary(report), report })? + "\n")
        }
    }
}

fn text(report: &Report) -> Result<String> {
    let (mut out, target) = (String::new(), report.target);
    let mut by_api: IndexMap<_, Vec<&Finding>> = IndexMap::new();
    report.findings.iter().for_each(|it| by_api.entry((&it.kind, &it.api_version)).or_default().push(it));
    for ((kind, api_version), findings) in by_api {
        let (kind, api_version) = (one_line(kind), one_line(api_version));
        let (instead, consequence) = match &findings[0].offered[..] {
            [] => (
                format!("it has {kind} in no other API"),
                format!("These objects will not survive: {target} cannot read them. Replace them before you upgrade."),
            ),
            offered => (
                format!("it offers {kind} in {}", offered.join(", ")),
                format!(
                    "These objects will survive the upgrade. The manifests and clients that write them will not:\n  \
                     move those to {}.",
                    offered[0]
                ),
            ),
        };
        writeln!(out, "{target} does not serve {kind} in {api_version}; {instead}.")?;
        for finding in findings {
            let place = if finding.namespace.is_empty() { String::new() } else { format!(" in {}", finding.namespace) };
            let evidence: Vec<String> = finding.evidence.iter().map(ToString::to_string).collect();
            writeln!(out, "    {}", one_line(&format!("{}{place}: {}", finding.object, evidence.join("; "))))?;
        }
        writeln!(out, "  {consequence}\n")?;
    }
    for requested in &report.requested {
        writeln!(out, "{}\n", request_text(requested, report))?;
    }
    let mut by_reason: IndexMap<_, Vec<&str>> = IndexMap::new();
    report.unseen.iter().for_each(|unseen| by_reason.entry(&unseen.reason).or_default().push(&unseen.what));
    for (reason, what) in by_reason {
        writeln!(out, "{}\n", one_line(&format!("Could not see ({reason}): {}", what.join(", "))))?;
    }
    Ok(format!("{out}{}\n", summary(report)))
}

fn request_text(requested: &Requested, report: &Report) -> String {
    let Requested { api_version, resource, reads, writes, has_readers, offered } = requested;
    let instead = offered.first().map_or("nothing replaces it".into(), |api| format!("it offers {api}"));
    let heading = one_line(&format!("{} does not serve {resource} in {api_version}; {instead}.", report.target));
    let counts = format!("{} and {}", count(*reads as usize, "read"), count(*writes as usize, "write"));
    let advice = match has_readers {
        true => "Some are of clients that only read, which no object shows. The cluster's audit log names them.",
        false => "All may be of writers, and the objects show whether those have moved on. So this is only a note.",
    };
    format!("{heading}\n    The server has counted {counts} since it started.\n  {advice}")
}

fn summary(report: &Report) -> String {
    let Report { version, target, objects, findings, requested, unseen } = report;
    let found = findings.chunk_by(|a, b| (&a.object, &a.namespace) == (&b.object, &b.namespace)).count();
    let found = match found {
        0 => "none was".into(),
        1 => "1 was".into(),
        more => format!("{more} were"),
    };
    let gaps = if unseen.is_empty() { "" } else { "; the scan is incomplete" };
    let readers = match requested.iter().filter(|requested| requested.has_readers).count() {
        0 => String::new(),
        apis => format!(", and clients read through {} that it lacks", count(apis, "API")),
    };
    let read = count(*objects, "object");
    format!("read {read} on {version}: {found} written with an API that {target} lacks{readers}{gaps}")
}
