//! `http`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Target};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
pub struct Http {
    /// `service/NAME` or `pod/NAME`.
    pub http: Late<Target>,
    /// A port's number or name. The default is the first port.
    #[serde(default)]
    #[schemars(with = "Option<Node>")]
    pub port: Late<Option<String>>,
    /// The path to ask for. The default is `/`.
    #[serde(default)]
    pub path: Late<Option<String>>,
    /// The protocol. The default is `http`.
    #[serde(default)]
    pub scheme: Scheme,
    /// The request's headers. The API server does not pass `Authorization` on, so that one is refused.
    #[serde(default)]
    pub headers: Late<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

impl VerbOptions for Http {
    const ANSWERS: &[Answer] = &[Answer::Status, Answer::Body];
    const SHOWS_SECRETS: bool = true;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        const KINDS: [&str; 6] = ["service", "services", "svc", "pod", "pods", "po"];
        if self.http.so_far().is_some_and(|target| target.name.is_empty() || !target.is_one_of(&KINDS)) {
            return Err(InputError::new("`http` takes service/NAME or pod/NAME"));
        }
        let is_authorization = |name: &str| name.eq_ignore_ascii_case("authorization");
        let authorizes = match &self.headers {
            Late::Known(headers) => headers.keys().any(|name| is_authorization(name)),
            Late::Later(node) => node.entries().any(|(name, ..)| is_authorization(name)),
        };
        if authorizes {
            return Err(InputError::new("the API server, which relays the request, does not pass `Authorization` on"));
        }
        step.needs_containers("sends a request to a Pod");
        Ok(())
    }
}
