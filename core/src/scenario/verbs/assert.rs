//! `assert`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::{InputError, Span};
use crate::matcher::{Expression, Lists};
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Seconds};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
pub struct Assert {
    /// A file, a folder, a partial object, or a list of those.
    pub assert: Late<Node>,
    /// How a list in a document is compared. The default is `subset`.
    #[serde(default)]
    pub lists: Lists,
    /// Exactly this many objects must match the whole document.
    #[serde(default)]
    pub count: Late<Option<u32>>,
    /// The documents must go on matching for this long, and the server must still answer at the end.
    pub holds: Option<Seconds>,
    /// CEL expressions that must be true of the object, `self`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub cel: Late<Vec<Expression>>,
    /// Whether a folder's subfolders count. It must be set if one of them holds manifests.
    pub recursive: Option<bool>,
    /// `true` expands variables in the files.
    #[serde(default)]
    pub template: bool,
}

impl VerbOptions for Assert {
    const ANSWERS: &[Answer] = &[];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        if let (Some(holds), Some(Some(timeout))) = (self.holds, step.options.timeout.known())
            && timeout.0 <= holds.0
        {
            return Err(InputError::new("`holds` must be shorter than `timeout`"));
        }
        let value = self.assert.so_far();
        if step.names_later_files(value) {
            return Ok(());
        }
        let documents = step.files().all_objects(value, self.recursive, self.template.then_some(step.vars()))?;
        // With `count: 0`, a document that nothing could ever match would pass.
        let must_be_literal = !self.template && self.count.known() == Some(&Some(0)) && !value.is_map();
        for document in &documents {
            if let Some(repeated) = document.repeated_key() {
                return Err(repeated);
            }
            crate::manifest::name(document).map(Node::read::<Late<String>>).transpose()?;
            if let Some(variable) = unexpanded(document).filter(|_| must_be_literal) {
                return Err(variable.error("this variable is not expanded").help("add `template: true` to the step"));
            }
        }
        if documents.iter().any(|document| self.waits_for_a_job(document)) {
            step.needs_jobs();
        }
        Ok(())
    }
}

impl Assert {
    fn waits_for_a_job(&self, document: &Node) -> bool {
        let ends = document.get("status").is_some_and(|status| status.entries().any(|(name, ..)| name != "active"));
        let reads_status = match &self.cel {
            Late::Known(expressions) => expressions.iter().any(|expression| expression.source.contains("status")),
            Late::Later(node) => node.items().iter().filter_map(Node::spelling).any(|text| text.contains("status")),
        };
        document.get("kind").and_then(Node::text) == Some("Job") && (ends || reads_status)
    }
}

fn unexpanded(node: &Node) -> Option<&Span> {
    node.scalars().find(|scalar| scalar.text().is_some_and(|text| text.contains("${"))).map(|scalar| &scalar.span)
}
