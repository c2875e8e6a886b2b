//! `start` and `stop`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, CommandLine, Late, Name, Text};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    /// The program, as text for `bash -euo pipefail` or as a list of arguments.
    pub start: Late<CommandLine>,
    /// The ServiceAccount, as `[namespace/]name`, whose rights it has in place of the administrator's.
    #[serde(default)]
    pub service_account: Late<Option<String>>,
    /// More environment variables for the command.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub env: Late<BTreeMap<String, String>>,
    /// The working directory. The default is the scenario's folder.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub dir: Late<Option<Node>>,
    /// The step waits for this text in the log.
    #[serde(default)]
    pub ready: Late<Option<Text>>,
    /// Names of variables that each get a free port.
    #[serde(default)]
    pub ports: Vec<Name>,
    /// Sends the webhook calls for a `service` to the program. It may also name that Service's `namespace`, and a fixed
    /// `port` on which the program listens.
    pub serve: Option<Serve>,
    /// What follows if the ServiceAccount is denied a request. Unless this is set, the cell fails if such a request is
    /// never allowed afterwards.
    pub forbidden: Option<Forbidden>,
}

/// What follows if the program's ServiceAccount is denied a request.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Forbidden {
    /// Every denial is only a warning.
    Warn,
    /// Any denial fails the cell.
    Fail,
}

/// Routes a Service's webhook calls to the program.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Serve {
    pub service: Late<String>,
    #[serde(default)]
    pub namespace: Late<Option<String>>,
    /// The port that the program listens on. The default is a free one, given as `SERVE_PORT`.
    #[serde(default)]
    pub port: Late<Option<u16>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Stop {
    /// The name of a `start` step, whose program is ended, or of a `probe` step, which is ended and judged.
    pub stop: Late<String>,
}

impl VerbOptions for Start {
    const ANSWERS: &[Answer] = &[Answer::Stdout, Answer::ExitCode];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = Some("start");

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        step.starts_program();
        if let Some(serve) = &self.serve {
            step.needs_own_cluster("routes webhooks to this host");
            step.needs().fixed_ports.extend(serve.port.known().copied().flatten());
        }
        if self.forbidden == Some(Forbidden::Fail) {
            if self.service_account.known().is_some_and(Option::is_none) {
                return Err(InputError::new(
                    "`forbidden: fail` needs `serviceAccount`: the administrator is denied nothing",
                ));
            }
            step.needs_own_cluster("reads the audit log");
        }
        step.runs_command(&self.start, &self.dir)
    }
}

impl VerbOptions for Stop {
    const ANSWERS: &[Answer] = &[Answer::Stdout, Answer::ExitCode];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        match self.stop.known() {
            Some(name) if !step.may_be_program(name) => Err(step.no_program(name)),
            _ => Ok(()),
        }
    }
}
