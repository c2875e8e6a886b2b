//! `exec`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, CommandLine, Late, Selector, Target};

#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    /// A Pod, or a target that has Pods.
    pub exec: Late<Target>,
    /// The labels that select the objects, if the target is only a kind.
    #[serde(default)]
    pub selector: Late<Selector>,
    /// Text for `sh -e`, or a list of arguments.
    pub command: Late<CommandLine>,
    /// The container, if the Pod has several.
    #[serde(default)]
    pub container: Late<Option<String>>,
}

impl VerbOptions for Exec {
    const ANSWERS: &[Answer] = &[Answer::Stdout, Answer::ExitCode];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = Some("command");

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        step.needs_containers("runs a command in a Pod");
        self.exec.check(&self.selector)
    }
}
