//! `suite`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, CommandLine, Late, patterns};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
pub struct Suite {
    /// The command that runs the tests, as a list of arguments or as text for `bash -euo pipefail`.
    pub suite: Late<CommandLine>,
    /// Variables that the command gets in its environment.
    #[serde(default)]
    pub env: Late<BTreeMap<String, String>>,
    /// The working directory. The default is the scenario's folder.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub dir: Late<Option<Node>>,
    /// A glob for the JUnit that the command must write. Without it, any JUnit that it writes is read.
    #[serde(default)]
    pub junit: Late<Option<String>>,
    /// Globs for more files and folders that are kept among the cell's artifacts, whether it passes or fails.
    #[serde(default)]
    pub collect: Late<Vec<String>>,
    /// The suite has to start its own control plane. If it is the scenario's only step, no cluster is booted.
    #[serde(default)]
    pub envtest: bool,
}

impl VerbOptions for Suite {
    const ANSWERS: &[Answer] = &[];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = Some("suite");

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        if step.options.may_want_failure() {
            let error = InputError::new("a suite cannot be expected to fail as a whole");
            return Err(error.help("name its failing tests in `knownFailure`, with `test`"));
        }
        if step.options.retry.known() != Some(&false) {
            return Err(InputError::new("`suite` takes no `retry`").help("`--retries` runs the whole cell again"));
        }
        if let Some(Some(glob)) = self.junit.known() {
            patterns::matcher(glob)?;
        }
        for glob in self.collect.known().into_iter().flatten() {
            patterns::matcher(glob)?;
        }
        step.runs_suite();
        step.needs().own_control_plane |= self.envtest;
        step.runs_command(&self.suite, &self.dir)
    }
}
