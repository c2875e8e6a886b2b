//! `run`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, CommandLine, Late, Name};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// Text for `bash -euo pipefail`, or a list of arguments.
    pub run: Late<CommandLine>,
    /// More environment variables for the command.
    #[serde(default)]
    pub env: Late<BTreeMap<String, String>>,
    /// The working directory. The default is the scenario's folder.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub dir: Late<Option<Node>>,
    /// The variable that gets the trimmed standard output.
    pub capture: Option<Name>,
}

impl VerbOptions for Run {
    const ANSWERS: &[Answer] = &[Answer::Warning, Answer::NoWarnings, Answer::Stdout, Answer::ExitCode];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = Some("run");

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        step.runs_command(&self.run, &self.dir)
    }
}
