//! `delete`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Files, Late, Selector, Target};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
pub struct Delete {
    /// A target, or a file, a folder or an object.
    pub delete: Late<Node>,
    /// The labels that select the objects, if the target is only a kind.
    #[serde(default)]
    pub selector: Late<Selector>,
    /// What becomes of dependents. The default is `background`.
    #[serde(default)]
    pub cascade: Cascade,
    /// Whether a folder's subfolders count. It must be set if one of them holds manifests.
    pub recursive: Option<bool>,
    /// `true` expands variables in the files.
    #[serde(default)]
    pub template: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cascade {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl VerbOptions for Delete {
    const ANSWERS: &[Answer] = &[Answer::Warning, Answer::NoWarnings, Answer::Status];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        let value = self.delete.so_far();
        if step.names_later_files(value) {
            return Ok(());
        }
        if let Some(target) = self.target(value, step.files())? {
            return target.check(self.selector.is_given());
        }
        let objects = step.files().all_objects(value, self.recursive, self.template.then_some(step.vars()))?;
        if let Some(repeated) = objects.iter().find_map(Node::repeated_key) {
            step.warn(repeated);
        }
        match objects.iter().find(|object| crate::manifest::name(object).is_none()) {
            Some(nameless) => Err(nameless.span.error("an object to delete needs `metadata.name`")),
            None => Ok(()),
        }
    }
}

impl Delete {
    /// The target in the step's value, unless that names manifests.
    pub fn target(&self, value: &Node, files: &Files) -> Result<Option<Target>, InputError> {
        let is_path = |text: &str| {
            text.ends_with('/') || text.starts_with(['.', '/']) || crate::manifest::has_manifest_ending(text.as_ref())
        };
        match value.text() {
            Some(text) if !is_path(text) && (self.selector.is_given() || files.find_folder(value).is_err()) => {
                value.read().map(Some)
            }
            _ => Ok(None),
        }
    }
}
