//! `scale`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Selector, Target};

#[derive(Deserialize, JsonSchema)]
pub struct Scale {
    /// The target to scale.
    pub scale: Late<Target>,
    /// The labels that select the objects, if the target is only a kind.
    #[serde(default)]
    pub selector: Late<Selector>,
    /// The number of replicas that it is to have.
    pub replicas: Late<u32>,
}

impl VerbOptions for Scale {
    const ANSWERS: &[Answer] = &[Answer::Warning, Answer::NoWarnings, Answer::Status];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, _: &mut Planning<'_, '_>) -> Result<(), InputError> {
        self.scale.check(&self.selector)
    }
}
