//! `include`.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Name, Vars};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
pub struct Include {
    /// A file that holds a list of steps, or a map with `steps`.
    #[schemars(with = "String")]
    pub include: Late<Node>,
    /// Variables that hold inside the file.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Node>")]
    vars: IndexMap<Name, Node>,
}

impl VerbOptions for Include {
    const ANSWERS: &[Answer] = &[];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        if step.options.retry.known() != Some(&false) || !step.options.expect.0.is_empty() {
            return Err(InputError::new("`include` takes no `expect` or `retry`").help("put it on a step in the file"));
        }
        step.include(self.include.so_far(), &self.vars)
    }
}

impl Include {
    /// The variables that hold inside the file, in a running cell.
    pub fn vars(&self, outer: &Vars) -> Result<IndexMap<Name, Node>, InputError> {
        self.vars.iter().map(|(name, value)| Ok((name.clone(), outer.complete(value)?))).collect()
    }
}
