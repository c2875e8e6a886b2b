//! `logs`.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Selector, Target, Text};

#[derive(Deserialize, JsonSchema)]
pub struct Logs {
    /// The name of a `start` step, or a target that has Pods.
    pub logs: Late<String>,
    /// The labels that select the objects, if the target is only a kind.
    #[serde(default)]
    pub selector: Late<Selector>,
    /// The step waits until the log has each of these texts.
    #[serde(default)]
    pub contains: Late<Vec<Text>>,
    /// No line may have one of these texts, until the last step has ended.
    #[serde(default)]
    pub lacks: Late<Vec<Text>>,
    /// Only this container's log is read.
    #[serde(default)]
    pub container: Late<Option<String>>,
    /// The name of an earlier step. Only what was written since it began counts, for a Pod by its node's clock.
    #[serde(default)]
    pub since: Late<Option<String>>,
    /// The name of this step or of a later one. `lacks` holds until that step has ended, and not until the last has.
    #[serde(default)]
    pub until: Late<Option<String>>,
    /// Each text in `contains` must be there at least this often.
    #[serde(default)]
    pub count: Late<Option<NonZeroU32>>,
}

impl VerbOptions for Logs {
    const ANSWERS: &[Answer] = &[];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        let is_empty = |texts: &Late<Vec<Text>>| texts.known().is_some_and(Vec::is_empty);
        if is_empty(&self.contains) && self.count.known().is_none_or(Option::is_some) {
            return Err(InputError::new("`count` needs `contains`, whose matches it counts"));
        } else if is_empty(&self.contains) && is_empty(&self.lacks) {
            step.warn(InputError::new("this step checks nothing in the log").help("add `contains` or `lacks`"));
        }
        if let Some(warning) = self.contains.known().into_iter().flatten().find_map(Text::warning) {
            step.warn(warning);
        }
        if let Some(warning) = self.lacks.known().into_iter().flatten().find_map(Text::warning_of_a_pattern) {
            step.warn(warning);
        }
        if let Some(Some(since)) = self.since.known() {
            step.check_step_name(since)?;
        }
        if let Some(Some(until)) = self.until.known() {
            if is_empty(&self.lacks) {
                return Err(InputError::new("`until` needs `lacks`, which it ends"));
            }
            step.awaits_step(until);
        }
        let of = match &self.logs {
            Late::Known(of) => of,
            Late::Later(node) => node.spelling().unwrap_or_default(),
        };
        let is_target = of.contains('/') || self.selector.is_given();
        if step.is_program(of) || (!is_target && (self.logs.known().is_none() || step.may_be_program(of))) {
            return Ok(());
        } else if !is_target {
            return Err(step.no_program(of));
        } else if self.logs.known().is_some() {
            Target::try_from(of.to_owned()).map_err(InputError::new)?.check(self.selector.is_given())?;
        }
        step.needs_containers("reads a Pod's log");
        Ok(())
    }
}
