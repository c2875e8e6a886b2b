//! Writes objects as kubectl would, and keeps what the server said of each.
//!
//! kubectl does not say which object a warning or a cause belongs to, so the requests that are plain are sent from
//! here. An update by client-side apply is not plain: the version's own kubectl computes its three-way merge.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use kubematrix_core::judge::is_overload;
use kubematrix_core::object::{self, LAST_APPLIED, list, text};
use kubematrix_core::release::{Field, Manifest};
use kubematrix_core::scenario::verbs::Mode;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::kubectl::Kubectl;
use crate::api::{Api, MERGE_PATCH, Resource};
use crate::poll::{Poll, millis};

const JSON: &str = "application/json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// Refusals that may only mean that a controller or a cache is behind, and for how many seconds to try again.
const PASSING: [(&str, u64); 7] = [
    ("serviceaccount \"default\" not found", 30),
    ("No API token found", 30),
    ("status unknown for quota", 30),
    ("the object has been modified", 10),
    ("conversion webhook", 3),
    ("no PriorityClass with name", 1),
    ("pod rejected: RuntimeClass", 1),
];

const WEBHOOK_PATIENCE: Duration = Duration::from_secs(120);
const OVERLOAD_PATIENCE: Duration = Duration::from_secs(60);

/// A manifest whose kind the server serves, as it will be sent.
pub struct Target<'a> {
    pub manifest: &'a Manifest,
    pub resource: Resource,
    pub body: Value,
}

pub type Cause = (Option<Field>, String);

pub struct Written {
    /// The object as stored, or the causes of its refusal.
    pub stored: Result<Value, Vec<Cause>>,
    pub warnings: Vec<String>,
    pub code: u16,
}

pub struct Writer<'a> {
    pub api: Api,
    pub kubectl: Kubectl<'a>,
    pub mode: Mode,
    /// Whether Helm installs charts, so that their objects are only read and tried here.
    pub leaves_charts_to_helm: bool,
    /// Whether something was installed before, so that objects may exist.
    pub upgrading: bool,
    /// Until when webhooks that do not answer are waited for, from the first such refusal. Their Pods may be starting.
    pub webhook_deadline: OnceLock<Instant>,
}

impl Target<'_> {
    pub fn path(&self) -> String {
        self.resource.path_of(&self.body)
    }

    pub fn collection(&self) -> String {
        self.resource.collection(object::namespace(&self.body))
    }

    /// The body as client-side apply records it.
    fn last_applied(&self) -> Value {
        let mut body = self.body.clone();
        let mut annotations = body["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.shift_remove(LAST_APPLIED);
        body["metadata"]["annotations"] = annotations.into();
        body
    }

    /// The annotation's text, as long as Go's encoder makes it: the limit on annotations depends on that.
    fn last_applied_text(&self) -> String {
        self.last_applied().to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026") + "\n"
    }
}

impl Written {
    fn refused(causes: Vec<Cause>) -> Self {
        Self { stored: Err(causes), warnings: Vec::new(), code: 400 }
    }
}

impl Writer<'_> {
    /// The answer for each target, in order.
    pub async fn write_all(&self, targets: &[Target<'_>]) -> Result<Vec<Written>> {
        let mut answers = Vec::new();
        for target in targets {
            answers.push(self.write(target).await?);
        }
        let waiting = targets.iter().zip(&answers).filter(|(_, answer)| answer.is_none());
        let bodies: Vec<&Value> = waiting.map(|(target, _)| &target.body).collect();
        let all_applied = bodies.is_empty() || self.kubectl.apply(&bodies).await?.is_empty();
        let mut written = Vec::new();
        for (target, answer) in targets.iter().zip(answers) {
            written.push(match answer {
                Some(answer) => answer,
                None => self.after_kubectl(target, all_applied).await?,
            });
        }
        Ok(written)
    }

    /// None if the object exists and is left to `kubectl apply`.
    async fn write(&self, target: &Target<'_>) -> Result<Option<Written>> {
        let (mode, named) = (self.mode, !object::name(&target.body).is_empty());
        if matches!(mode, Mode::Client | Mode::Server)
            && !named
            && !text(&target.body["metadata"]["generateName"]).is_empty()
        {
            let cause = (Some(Field::parse("metadata.generateName")), "apply needs a name; use `--mode create`".into());
            return Ok(Some(Written::refused(vec![cause])));
        }
        if mode == Mode::Server && named {
            let path = format!("{}?fieldManager=kubectl", target.path());
            return Ok(Some(self.send(Method::PATCH, &path, APPLY_PATCH, &target.body).await?));
        }
        let exists = self.upgrading && named && self.read(&target.path()).await?.is_some();
        Ok(match mode {
            Mode::Create | Mode::Replace if exists => Some(self.replace(target).await?),
            Mode::Client if exists => None,
            Mode::Client => {
                let mut body = target.body.clone();
                if let annotations @ (Value::Null | Value::Object(_)) = &mut body["metadata"]["annotations"] {
                    annotations[LAST_APPLIED] = target.last_applied_text().into();
                }
                Some(self.send(Method::POST, &target.collection(), JSON, &body).await?).filter(|it| it.code != 409)
            }
            _ => Some(self.send(Method::POST, &target.collection(), JSON, &target.body).await?),
        })
    }

    async fn replace(&self, target: &Target<'_>) -> Result<Written> {
        self.patiently(|| async {
            let mut body = target.body.clone();
            let current = self.read(&target.path()).await?.unwrap_or_default();
            body["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
            self.send_once(Method::PUT, &target.path(), JSON, &body).await
        })
        .await
    }

    /// Learns what a batch of `kubectl apply` made of one object. If the batch left it out, it is applied alone.
    async fn after_kubectl(&self, target: &Target<'_>, all_applied: bool) -> Result<Written> {
        let mut written = self.get(&target.path()).await?;
        let is_current = |stored: &Value| {
            let recorded = serde_json::from_str::<Value>(text(&stored["metadata"]["annotations"][LAST_APPLIED]));
            recorded.is_ok_and(|recorded| recorded == target.last_applied())
        };
        if !all_applied && !written.stored.as_ref().is_ok_and(is_current) {
            written = self
                .patiently(|| async {
                    match self.kubectl.apply(&[&target.body]).await? {
                        causes if causes.is_empty() => self.get(&target.path()).await,
                        causes => Ok(Written::refused(causes)),
                    }
                })
                .await?;
        }
        // A server gives its warnings before it finds that the object exists.
        let trial = format!("{}?dryRun=All", target.collection());
        written.warnings = self.send_once(Method::POST, &trial, JSON, &target.body).await?.warnings;
        Ok(written)
    }

    /// Changes an installed object to `body`, in a way that the next release's apply undoes.
    pub async fn amend(&self, resource: &Resource, body: &Value, merge_patch: &Value) -> Result<Written> {
        let path = resource.path_of(body);
        match self.mode {
            Mode::Server => {
                self.send(Method::PATCH, &format!("{path}?fieldManager=kubectl&force=true"), APPLY_PATCH, body).await
            }
            _ => self.send(Method::PATCH, &path, MERGE_PATCH, merge_patch).await,
        }
    }

    /// Creates an object in a dry run.
    pub async fn try_create(&self, collection: &str, body: &Value) -> Result<Written> {
        self.send(Method::POST, &format!("{collection}?dryRun=All"), JSON, body).await
    }

    /// None if there is no such object. A name that no object can have is refused as a bad request.
    pub async fn read(&self, path: &str) -> Result<Option<Value>> {
        let written = self.get(path).await?;
        match written.stored {
            Ok(stored) => Ok(Some(stored)),
            Err(_) if matches!(written.code, 400 | 404) => Ok(None),
            Err(causes) => anyhow::bail!("cannot read {path}: {}", causes[0].1),
        }
    }

    async fn get(&self, path: &str) -> Result<Written> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Written> {
        self.patiently(|| self.send_once(method.clone(), path, content_type, body)).await
    }

    async fn send_once(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Written> {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let reply = self.api.exchange(request.header(ACCEPT, JSON), body).await?;
        let answer = reply.json().unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&reply.body)}));
        let stored = match reply.code {
            200..300 => Ok(answer),
            415 if content_type == APPLY_PATCH => Err(vec![(None, "this server has no server-side apply".into())]),
            _ => Err(causes(&answer)),
        };
        Ok(Written { stored, warnings: reply.warnings(), code: reply.code })
    }

    /// Repeats a request for as long as its refusal may be a passing one. A server that stays overloaded is an error.
    async fn patiently<F: Future<Output = Result<Written>>>(&self, attempt: impl Fn() -> F) -> Result<Written> {
        let started = Instant::now();
        loop {
            let written = attempt().await?;
            let first_cause = written.stored.as_ref().err().and_then(|causes| causes.first());
            let message = first_cause.map_or("", |(_, text)| text);
            let known = PASSING.iter().find(|(text, _)| message.contains(text));
            let is_overloaded = known.is_none() && (matches!(written.code, 429 | 503 | 504) || is_overload(message));
            let deadline = match known {
                Some((_, seconds)) => started + Duration::from_secs(*seconds),
                None if message.contains("failed calling") => {
                    *self.webhook_deadline.get_or_init(|| started + WEBHOOK_PATIENCE)
                }
                None if is_overloaded => started + OVERLOAD_PATIENCE,
                None => started,
            };
            if !Poll::until(deadline, millis(100)).again().await {
                anyhow::ensure!(!is_overloaded, "the API server is overloaded: {message}");
                return Ok(written);
            }
        }
    }
}

/// What a `Status` says: a cause for each invalid field, or else its message.
fn causes(status: &Value) -> Vec<Cause> {
    let listed = list(&status["details"]["causes"]).iter().filter(|_| status["reason"] == "Invalid");
    let field = |cause: &Value| cause["field"].as_str().filter(|field| *field != "<nil>").map(Field::parse);
    let causes: Vec<Cause> = listed.map(|cause| (field(cause), text(&cause["message"]).into())).collect();
    if causes.is_empty() { vec![(None, without_excerpt(text(&status["message"])).into())] } else { causes }
}

/// Old servers quote the text around a value that they cannot decode, which may be a Secret's.
pub fn without_excerpt(message: &str) -> &str {
    message.split(", error found in #").next().unwrap_or(message)
}
