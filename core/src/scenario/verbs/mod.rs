//! The verbs: each one's options, and what can be told of a step before it runs.

mod apply;
mod assert;
mod check;
mod check_apis;
mod delete;
mod exec;
mod helm;
mod http;
mod include;
mod logs;
mod nodes;
mod patch;
mod probe;
mod run;
mod scale;
mod settles;
mod start;
mod suite;
mod upgrade;
mod wait;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

pub use self::apply::{Apply, Mode};
use super::Answer;
use super::compile::Planning;
use crate::diagnostic::InputError;
use crate::yaml::{self, Node};

pub use self::assert::Assert;
pub use self::check::{Check, Method};
pub use self::check_apis::CheckApis;

pub use self::delete::Delete;
pub use self::exec::Exec;
pub use self::helm::{Helm, Revision};
pub use self::http::{Http, Scheme};
pub use self::include::Include;
pub use self::logs::Logs;
pub use self::nodes::{Drain, StartNode, StopNode, Uncordon};
pub use self::patch::{Patch, PatchKind};
pub use self::probe::{Probe, ProbeScheme};
pub use self::run::Run;
pub use self::scale::Scale;
pub use self::settles::Settles;
pub use self::start::{Forbidden, Start, Stop};
pub use self::suite::Suite;
pub use self::upgrade::UpgradeCluster;
pub use self::wait::{Goal, Wait};

/// The options of one verb. The first field is the verb's own key.
pub(super) trait VerbOptions: DeserializeOwned + JsonSchema {
    /// What `expect` can ask of it beyond `error`.
    const ANSWERS: &[Answer];
    /// Whether its output may hold a Secret that the harness has not seen.
    const SHOWS_SECRETS: bool;
    /// The key whose text goes to a shell, and in which variables are therefore not expanded.
    const SHELL_TEXT: Option<&str>;

    /// Says what a step that may run needs, and finds the mistakes that show without a cluster.
    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError>;
}

macro_rules! verbs {
    ($($verb:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Verb {
            $($verb,)*
        }

        /// A verb with its options.
        pub enum Action {
            $($verb($verb),)*
        }

        impl Verb {
            pub(super) const ALL: &[Self] = &[$(Self::$verb),*];

            /// The verb's own key, and then those of its options.
            pub(super) fn keys(self) -> &'static [&'static str] {
                match self { $(Self::$verb => yaml::keys_of::<$verb>(),)* }
            }

            pub(super) fn answers(self) -> &'static [Answer] {
                match self { $(Self::$verb => $verb::ANSWERS,)* }
            }

            pub fn shows_secrets(self) -> bool {
                match self { $(Self::$verb => $verb::SHOWS_SECRETS,)* }
            }

            pub(super) fn shell_text(self) -> Option<&'static str> {
                match self { $(Self::$verb => $verb::SHELL_TEXT,)* }
            }

            pub(super) fn schema(self, generator: &mut SchemaGenerator) -> Schema {
                match self { $(Self::$verb => $verb::json_schema(generator),)* }
            }

            /// Reads a step that also holds the keys `others`.
            pub(super) fn read(self, step: &Node, others: &[&str]) -> Result<Action, InputError> {
                match self { $(Self::$verb => step.read_beside(others).map(Action::$verb),)* }
            }
        }

        impl Action {
            pub(super) fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
                match self { $(Self::$verb(options) => options.plan(step),)* }
            }
        }
    };
}

verbs! {
    Apply, Assert, Helm, Wait, Scale, Patch, Delete, Run, Include, Start, Stop, Logs, Exec, Http, Probe, Settles, UpgradeCluster,
    Drain, Uncordon, StopNode, StartNode, CheckApis, Suite, Check,
}

impl Verb {
    pub(super) fn key(self) -> &'static str {
        self.keys()[0]
    }
}

fn yes() -> bool {
    true
}
