//! `wait`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Selector, Target};

#[derive(Deserialize, JsonSchema)]
pub struct Wait {
    /// The target to wait for.
    pub wait: Late<Target>,
    /// The labels that select the objects, if the target is only a kind.
    #[serde(default)]
    pub selector: Late<Selector>,
    /// `rollout`, which is the default, `delete`, `condition=Ready` or `condition=Ready=False`.
    #[serde(default, rename = "for")]
    #[schemars(with = "Option<String>")]
    pub goal: Late<Goal>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Goal {
    #[default]
    Rollout,
    Delete,
    Condition {
        kind: String,
        status: String,
    },
}

impl TryFrom<String> for Goal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let condition = |kind: &str, status: &str| Self::Condition { kind: kind.into(), status: status.into() };
        match text.split('=').collect::<Vec<_>>()[..] {
            ["rollout"] => Ok(Self::Rollout),
            ["delete"] => Ok(Self::Delete),
            ["condition", kind] if !kind.is_empty() => Ok(condition(kind, "True")),
            ["condition", kind, status] if !kind.is_empty() => Ok(condition(kind, status)),
            _ => Err(format!("cannot wait for `{text}`; expected rollout, delete or condition=NAME")),
        }
    }
}

impl VerbOptions for Wait {
    const ANSWERS: &[Answer] = &[];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        self.wait.check(&self.selector)?;
        let is_job = self.wait.so_far().is_some_and(|target| target.is_one_of(&["job", "jobs"]));
        if is_job && self.goal.known() != Some(&Goal::Delete) {
            step.needs_jobs();
        }
        Ok(())
    }
}
