//! `check`: takes a release through its life on the cell's cluster, and reports all that it finds.

mod helm;
mod install;
mod kubectl;
mod phases;
mod pods;
mod provider;
mod stored;
mod trial;
mod write;

use std::sync::Arc;

use kubematrix_core::diagnostic::InputError;
use kubematrix_core::release::{Assessment, FindingType, Location, Verdict};
use kubematrix_core::report::text::count;
use kubematrix_core::results::{Status, StepResult};
use kubematrix_core::scenario::Late;
use kubematrix_core::scenario::verbs::Check;
use kubematrix_core::version::Version;
use kubematrix_core::yaml::Node;

pub use self::pods::refusals_of;
use self::trial::Trial;
use super::{Call, Cell, Halt, Outcome, values};
use crate::release::{Parts, Shelf};

/// What a cell keeps for its `check` steps, and of them.
#[derive(Default)]
pub struct Checks {
    /// The releases that a command has opened for all of its cells. A scenario's step opens its own, since an earlier
    /// step may have written it.
    pub shelf: Option<Arc<Shelf>>,
    /// The patch of the next minor, if the cluster may be upgraded to it.
    pub hop: Option<Version>,
    pub assessments: Vec<Assessment>,
    /// The phases and findings of the step that has just ended.
    steps: Vec<StepResult>,
}

impl Checks {
    /// What a step expected to find does not count against it.
    pub fn take_steps(&mut self, has_passed: bool) -> Vec<StepResult> {
        let mut steps = std::mem::take(&mut self.steps);
        steps.retain(|step| !has_passed || step.status == Status::Passed);
        steps
    }
}

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, check: &Check) -> Result<Outcome, Halt> {
    let parts = Parts {
        release: locations(cell, &check.check)?,
        previous: locations(cell, &check.from)?,
        dependencies: locations(cell, &check.with)?,
        ignore_kube_version: check.ignore_kube_version,
    };
    let shelf = cell.checks.shelf.clone().unwrap_or_default();
    let opened = shelf.open(&parts, cell.context, &[cell.version().into()]).await.map_err(Halt::of_input)?;
    for skipped in shelf.take_skipped().await {
        cell.warn(format!("{} was skipped for having no Kubernetes object", skipped.display()));
    }
    let values = values::flags(cell, &cell.value(&check.values)?, Option::as_ref(&*cell.value(&check.set)?))?;
    let assessment = Trial::new(cell, call.namespace, check, &opened, values).await?.run().await?;

    let outcome = report(cell, &assessment);
    let verdict = assessment.verdict;
    cell.checks.steps = assessment.steps();
    cell.checks.assessments.push(assessment);
    match verdict {
        Verdict::Unknown => Err(Halt::Inconclusive(outcome.refusal.unwrap_or_default())),
        _ => Ok(outcome),
    }
}

fn locations(cell: &Cell<'_>, parts: &Late<Vec<Node>>) -> Result<Vec<Location>, InputError> {
    cell.value(parts)?.iter().map(|part| Check::locate(cell.files(), part)).collect()
}

/// Gives the cell the caveats and warnings, and returns the rest as the step's outcome.
fn report(cell: &Cell<'_>, assessment: &Assessment) -> Outcome {
    for caveat in assessment.caveats.iter().chain(&assessment.notes) {
        cell.caveat(caveat);
    }
    let mut outcome = Outcome::default();
    for finding in assessment.findings.iter().filter(|finding| finding.verdict() == Verdict::Works) {
        if finding.kind == FindingType::Deprecated {
            outcome.warnings.push(finding.message.clone());
        } else {
            cell.warn(format!("{}: {}", finding.place(), finding.summary()));
        }
    }
    let causes = assessment.causes();
    if causes.is_empty() {
        outcome.output = format!("works: {}", count(assessment.objects, "object"));
    } else {
        outcome.refusal = Some(causes[..causes.len().min(20)].join("\n"));
    }
    outcome
}
