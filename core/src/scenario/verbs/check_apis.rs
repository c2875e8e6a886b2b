//! `checkApis`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Skew};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckApis {
    /// The version that must serve every API that the scenario has used, or `next`.
    pub check_apis: Skew,
}

impl VerbOptions for CheckApis {
    const ANSWERS: &[Answer] = &[Answer::Stdout];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        if step.options.retry.known() != Some(&false) {
            return Err(InputError::new("`checkApis` takes no `retry`: a request that was made stays made"));
        }
        let target = step.kubernetes().map(|from| self.check_apis.from(from.minor));
        step.needs().consulted.extend(target);
        Ok(())
    }
}
