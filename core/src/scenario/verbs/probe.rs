//! `probe`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Seconds, Target};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// `service/NAME`. It is asked from inside the cluster several times a second, from its first good answer until
    /// `stop` names this step, or else until the last step has ended.
    pub probe: Late<Target>,
    /// A number or a name. The default is the Service's first port.
    #[serde(default)]
    #[schemars(with = "Option<Node>")]
    pub port: Late<Option<String>>,
    /// The path to get. The default is `/`.
    #[serde(default)]
    pub path: Late<Option<String>>,
    /// `tcp` only connects, for a Service that does not speak plain HTTP. The default is `http`.
    #[serde(default)]
    pub scheme: ProbeScheme,
    /// The longest that one outage may last. The default is 0s, which allows no failed request.
    #[serde(default)]
    #[schemars(with = "Option<Node>")]
    pub max_outage: Late<MaxOutage>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProbeScheme {
    #[default]
    Http,
    Tcp,
}

/// A duration that may be zero.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct MaxOutage(pub Duration);

impl TryFrom<String> for MaxOutage {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if humantime::parse_duration(&text).is_ok_and(|duration| duration.is_zero()) {
            return Ok(Self(Duration::ZERO));
        }
        Seconds::try_from(text).map(|seconds| Self(seconds.0))
    }
}

impl VerbOptions for Probe {
    const ANSWERS: &[Answer] = &[Answer::Status, Answer::Body];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        let is_service = |target: Target| !target.name.is_empty() && target.is_one_of(&["service", "services", "svc"]);
        if !self.probe.so_far().is_none_or(is_service) {
            return Err(InputError::new("`probe` takes service/NAME"));
        }
        let asks_for_http = self.path.known().is_none_or(Option::is_some) || !step.options.expect.0.is_empty();
        if self.scheme == ProbeScheme::Tcp && asks_for_http {
            return Err(InputError::new("with `scheme: tcp` there is no `path`, and no answer to `expect`"));
        }
        step.starts_something_to_stop();
        Ok(())
    }
}
