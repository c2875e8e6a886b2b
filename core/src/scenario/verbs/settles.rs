//! `settles`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Seconds, Target};

#[derive(Deserialize, JsonSchema)]
pub struct Settles {
    /// Who must stop writing to the cluster: the name of a `start` step, or `serviceaccount/NAME`.
    pub settles: Late<String>,
    /// For this long it must write nothing but leases and events. The default is 5s.
    pub quiet: Option<Seconds>,
}

impl Settles {
    pub const USUAL_QUIET: Duration = Duration::from_secs(5);

    pub fn quiet(&self) -> Duration {
        self.quiet.map_or(Self::USUAL_QUIET, |quiet| quiet.0)
    }

    /// The name in `serviceaccount/NAME`.
    pub fn account_in(who: &str) -> Option<String> {
        let target = Target::try_from(who.to_owned()).ok()?;
        let is_account = target.is_one_of(&["serviceaccount", "serviceaccounts", "sa"]) && !target.name.is_empty();
        is_account.then_some(target.name)
    }
}

impl VerbOptions for Settles {
    const ANSWERS: &[Answer] = &[];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        step.needs_own_cluster("reads the audit log");
        if let Some(Some(timeout)) = step.options.timeout.known()
            && timeout.0 <= self.quiet()
        {
            return Err(InputError::new("`timeout` must be longer than `quiet`, whose default is 5s"));
        }
        match self.settles.known() {
            Some(who) if Self::account_in(who).is_some() || step.may_be_program(who) => Ok(()),
            Some(who) if who.contains('/') => {
                Err(InputError::new("`settles` takes the name of a `start` step, or serviceaccount/NAME"))
            }
            Some(who) => Err(step.no_program(who)),
            None => Ok(()),
        }
    }
}
