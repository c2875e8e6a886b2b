//! What one version makes of one release. It is stored in `results.json`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::{Finding, FindingType, Phase, Verdict};
use crate::results::{Status, StepResult};
use crate::text::head_and_tail;

/// Some refusals quote the whole of a schema.
const MESSAGE_LIMIT: usize = 700;
const VALUE_LIMIT: usize = 250;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    pub verdict: Verdict,
    /// How many objects the input has for this version.
    pub objects: usize,
    /// What limits the answer without being a finding in the input.
    pub notes: Vec<String>,
    /// What stood in for the real thing.
    pub caveats: Vec<String>,
    pub findings: Vec<Finding>,
    /// The phases that applied to the release.
    pub phases: Vec<PhaseResult>,
    /// The inputs that were downloaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fetched: Vec<Fetched>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseResult {
    pub phase: Phase,
    pub verdict: Verdict,
    /// Why it could not be run, although it applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unrun: Option<String>,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fetched {
    /// As it was named.
    pub source: String,
    /// `sha256:` and the digest of what came.
    pub digest: String,
}

impl Assessment {
    pub fn add_caveat(&mut self, caveat: &str) {
        if !self.caveats.iter().any(|known| known == caveat) {
            self.caveats.push(caveat.into());
        }
    }

    /// Gives each phase and the whole their verdicts, once all findings are in.
    pub fn conclude(&mut self, allowed: &[FindingType]) {
        for finding in &mut self.findings {
            finding.allowed = allowed.contains(&finding.kind);
            finding.message = head_and_tail(&without_long_values(&finding.message), MESSAGE_LIMIT);
        }
        for why in self.phases.iter_mut().filter_map(|result| result.unrun.as_mut()) {
            *why = head_and_tail(why, MESSAGE_LIMIT);
        }
        self.findings.sort_by(|a, b| (a.kind, &a.file, a.line).cmp(&(b.kind, &b.file, b.line)));
        self.findings.dedup();
        // That the upgrade deleted what a Pod needs says more than the warning that it is absent.
        let deleted: Vec<Finding> =
            self.findings.iter().filter(|it| it.kind == FindingType::Deleted).cloned().collect();
        let is_explained = |finding: &Finding| finding.field.is_some() && deleted.iter().any(|it| it.is_at(finding));
        self.findings.retain(|finding| finding.kind != FindingType::Warning || !is_explained(finding));
        for result in &mut self.phases {
            let floor = if result.unrun.is_some() { Verdict::Unknown } else { Verdict::Works };
            let own = self.findings.iter().filter(|finding| finding.phase == result.phase);
            result.verdict = own.map(Finding::verdict).fold(floor, Verdict::max);
        }
        // Without a phase nothing was shown.
        self.verdict = self.phases.iter().map(|result| result.verdict).max().unwrap_or(Verdict::Unknown);
    }

    /// Why the release does not work, with what decided the verdict first. It is empty if it works.
    pub fn causes(&self) -> Vec<String> {
        let mut grave: Vec<&Finding> = self.findings.iter().filter(|it| it.verdict() != Verdict::Works).collect();
        grave.sort_by_key(|finding| std::cmp::Reverse(finding.verdict()));
        let mut causes: Vec<String> = grave.iter().map(|finding| finding.summary()).collect();
        causes.extend(unrun_phases(self.verdict, &self.phases));
        causes
    }

    /// A step for each phase, and after it one for each of its findings that counts against the release.
    pub fn steps(&self) -> Vec<StepResult> {
        let mut steps = Vec::new();
        for result in &self.phases {
            let is_moot = result.unrun.is_some() && self.verdict == Verdict::Fails;
            steps.push(StepResult {
                name: format!("phase {}", result.phase.name()),
                status: if is_moot { Status::Skipped } else { status_of(result.verdict) },
                seconds: result.seconds,
                message: result.unrun.clone().unwrap_or_default(),
                ..StepResult::default()
            });
            for finding in &self.findings {
                if finding.phase == result.phase && finding.verdict() != Verdict::Works {
                    steps.push(StepResult {
                        name: format!("{}: {}", finding.label(), finding.subject()),
                        status: status_of(finding.verdict()),
                        location: finding.place(),
                        message: finding.message.clone(),
                        ..StepResult::default()
                    });
                }
            }
        }
        steps
    }
}

/// A line for each phase that could not be run. That goes without saying of a release that fails.
pub(super) fn unrun_phases(verdict: Verdict, phases: &[PhaseResult]) -> Vec<String> {
    let mut lines = Vec::new();
    for result in phases.iter().filter(|_| verdict != Verdict::Fails) {
        if let Some(why) = &result.unrun {
            lines.push(format!("the phase `{}` could not be run: {why}", result.phase.name()));
        }
    }
    lines
}

/// A server that refuses a change to a Job's template quotes all of it, which buries the field and the reason.
fn without_long_values(message: &str) -> Cow<'_, str> {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"Invalid value: [\w.&*\[\]]*\{.*?\}: ").expect("it is valid"));
    QUOTED.replace_all(message, |quoted: &Captures| match &quoted[0] {
        short if short.len() <= VALUE_LIMIT => short.to_owned(),
        _ => "Invalid value: {…}: ".to_owned(),
    })
}

fn status_of(verdict: Verdict) -> Status {
    match verdict {
        Verdict::Works => Status::Passed,
        Verdict::Unknown => Status::Error,
        Verdict::Degraded | Verdict::Fails => Status::Failed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_value_gives_way_to_the_field_and_the_reason() {
        let selector = r#"spec.selector: Invalid value: v1.LabelSelector{MatchLabels:{"a":"b"}}: field is immutable"#;
        let template = |value: &str| format!("{selector}, spec.template: Invalid value: {value}: field is immutable");
        let fields = "ObjectMeta:v1.ObjectMeta{}, ".repeat(20);
        for value in [format!("core.PodTemplateSpec{{{fields}}}"), format!("{{{fields}}}")] {
            assert_eq!(without_long_values(&template(&value)), template("{…}"));
        }
    }
}
