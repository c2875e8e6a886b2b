//! `patch`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Selector, Target};
use crate::yaml::{Kind, Node};

#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    /// The target to patch.
    pub patch: Late<Target>,
    /// The labels that select the objects, if the target is only a kind.
    #[serde(default)]
    pub selector: Late<Selector>,
    /// The patch itself.
    pub with: Late<Node>,
    /// The type of the patch. The default is `merge`.
    #[serde(default, rename = "type")]
    pub kind: PatchKind,
    /// The subresource to patch, such as `status`.
    pub subresource: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchKind {
    #[default]
    Merge,
    Json,
    Strategic,
}

impl VerbOptions for Patch {
    const ANSWERS: &[Answer] = &[Answer::Warning, Answer::NoWarnings, Answer::Status, Answer::Body, Answer::Dropped];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, _: &mut Planning<'_, '_>) -> Result<(), InputError> {
        self.patch.check(&self.selector)?;
        let with = self.with.so_far();
        match (&with.kind, self.kind == PatchKind::Json) {
            (Kind::List(_), true) | (Kind::Map(_), false) => with.check_json(),
            (_, true) => Err(with.span.error("a JSON patch is a list of operations")),
            (_, false) => Err(with.span.error("this patch must be a map").help("a list needs `type: json`")),
        }
    }
}
