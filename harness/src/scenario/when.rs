//! `when`: the condition on a step, an expectation, cluster settings or a known failure.

use indexmap::IndexMap;
use serde::Deserialize;

use super::Vars;
use crate::cluster::Backend;
use crate::diagnostic::InputError;
use crate::version::{Range, Wanted};
use crate::yaml::{Node, Scalar};

/// A range, or a map of `kubernetes`, `backend` and variables, all of which must hold.
#[derive(Clone, Debug, Deserialize)]
pub struct When(Node);

/// What a condition is judged against. What is not known yet counts as possibly true.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    pub kubernetes: Option<Wanted>,
    pub backend: Option<Backend>,
}

impl When {
    pub(super) fn new(node: Node) -> Self {
        Self(node)
    }

    /// Every part is checked even after one is false, so that a mistake in any of them is found.
    pub fn holds(&self, situation: Situation, vars: &Vars) -> Result<bool, InputError> {
        let version = |node: &Node| {
            let in_range = |range: Range| situation.kubernetes.is_none_or(|version| range.overlaps(version));
            if node.has_pending() { Ok(true) } else { node.read().map(in_range) }
        };
        if !self.0.is_map() {
            return version(&self.0);
        }
        self.0.read::<IndexMap<String, Node>>()?;
        let mut holds = true;
        for (name, key, wanted) in self.0.entries() {
            if wanted.items().is_empty() {
                return Err(wanted.span.error("an empty list would never match"));
            }
            holds &= match name {
                "kubernetes" => version(wanted)?,
                "backend" => {
                    let backends: Vec<Backend> = wanted.read()?;
                    situation.backend.is_none_or(|backend| backends.contains(&backend))
                }
                _ => {
                    let value = vars.get(name, &key.span)?;
                    wanted.read::<Vec<String>>()?;
                    let same_truth = |item: &Node| {
                        [true, false].map(Scalar::Bool).into_iter().any(|truth| item.is(truth) && value.is(truth))
                    };
                    let any_of = wanted.items().iter().any(|item| item.text() == value.text() || same_truth(item));
                    any_of || value.has_pending() || wanted.has_pending()
                }
            };
        }
        Ok(holds)
    }

    /// Refuses a value that an axis does not have: the condition could never hold.
    pub(super) fn check_axes(&self, axes: &IndexMap<String, Vec<Node>>) -> Result<(), InputError> {
        for (name, _, wanted) in self.0.entries() {
            let Some(values) = axes.get(name) else { continue };
            let known = || values.iter().filter_map(Node::text);
            for (item, text) in wanted.items().iter().filter_map(|item| Some((item, item.text()?))) {
                if !known().any(|value| value == text) {
                    return Err(item
                        .span
                        .error(format!("the axis `{name}` has no value `{text}`"))
                        .suggest(text, known()));
                }
            }
        }
        Ok(())
    }
}

/// An entry of a list from which the first that matches applies.
pub trait Conditional {
    fn when(&self) -> Option<&When>;
}

pub(super) fn first_match<'a, T: Conditional>(
    entries: &'a [T],
    situation: Situation,
    vars: &Vars,
) -> Result<Option<&'a T>, InputError> {
    for entry in entries {
        if entry.when().map_or(Ok(true), |when| when.holds(situation, vars))? {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}
