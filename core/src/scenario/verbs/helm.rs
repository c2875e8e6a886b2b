//! `helm`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{VerbOptions, yes};
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Vars};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Helm {
    /// The chart to install or upgrade to: a path, an `oci://` reference, or a name in `repo`.
    #[schemars(with = "String")]
    pub helm: Late<Node>,
    /// The default is the chart's name.
    #[serde(default)]
    pub release: Late<Option<String>>,
    /// The URL of the repository that has the chart.
    #[serde(default)]
    pub repo: Late<Option<String>>,
    /// The version of a chart from a repository or a registry.
    #[serde(default)]
    pub version: Late<Option<String>>,
    /// A file, a map, or a list of those.
    #[serde(default)]
    values: Vec<Node>,
    /// Values by their dotted path.
    #[serde(default)]
    pub set: Late<BTreeMap<String, Node>>,
    /// More arguments for Helm.
    #[serde(default)]
    pub args: Late<Vec<String>>,
    /// False goes on before the release's workloads are ready and its Jobs are complete.
    #[serde(default = "yes")]
    pub wait: bool,
    /// Runs `helm test` afterwards, which needs containers.
    #[serde(default)]
    pub test: bool,
    /// False goes on even if a CRD that it wrote is not in force.
    #[serde(default = "yes")]
    pub wait_served: bool,
    /// Rolls the release back to a revision: its number, or `previous`.
    #[serde(default)]
    #[schemars(with = "Option<Node>")]
    pub rollback: Late<Option<Revision>>,
    /// Uninstalls the release.
    #[serde(default)]
    pub uninstall: bool,
}

/// A revision of a Helm release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Revision {
    Previous,
    Number(NonZeroU32),
}

impl TryFrom<String> for Revision {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "previous" {
            return Ok(Self::Previous);
        }
        let number =
            text.parse().map_err(|_| format!("`{text}` is not a revision; write a number from 1, or `previous`"));
        number.map(Self::Number)
    }
}

impl VerbOptions for Helm {
    const ANSWERS: &[Answer] = &[Answer::Warning, Answer::NoWarnings, Answer::Stdout, Answer::ExitCode];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        self.refuse_unused_options()?;
        step.needs().helm = true;
        step.needs().prefers_containers |= self.test;
        let chart = self.helm.so_far();
        if !self.is_remote(chart) {
            step.check_paths([chart])?;
        }
        step.check_paths(&self.values)
    }
}

impl Helm {
    pub fn is_remote(&self, chart: &Node) -> bool {
        self.repo.known().is_none_or(Option::is_some) || chart.text().is_some_and(|chart| chart.contains("://"))
    }

    /// Each file or map of values, in a running cell.
    pub fn values(&self, vars: &Vars) -> Result<Vec<Node>, InputError> {
        self.values.iter().map(|values| vars.complete(values)).collect()
    }

    fn refuse_unused_options(&self) -> Result<(), InputError> {
        let rolls_back = self.rollback.known().is_none_or(Option::is_some);
        let has_values = !self.values.is_empty() || self.set.known().is_none_or(|set| !set.is_empty());
        if rolls_back && self.uninstall {
            return Err(InputError::new("a step cannot both roll back and uninstall"));
        }
        if (rolls_back || self.uninstall) && has_values {
            return Err(InputError::new("a rollback or an uninstall takes no `values` or `set`"));
        }
        if self.uninstall && self.test {
            return Err(InputError::new("a release that is uninstalled cannot be tested"));
        }
        Ok(())
    }
}
