//! Requests for the objects of one CRD.

use std::time::Duration;

use anyhow::{Result, ensure};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use kubematrix_core::object::{self, text};
use kubematrix_core::release::crd::{self, DefinedVersion, Definition};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::{Api, MERGE_PATCH, segment};
use crate::poll::{Poll, millis};

pub const JSON: &str = "application/json";
/// It exists on every cluster, and no phase deletes it.
const NAMESPACE: &str = "default";
const OVERLOAD_LIMIT: Duration = Duration::from_secs(60);

pub enum Answer<T> {
    Accepted(T),
    /// With the server's `Status`.
    Refused(Value),
}

pub struct StoredObject {
    pub sent: Value,
    /// As the old CRD stored it.
    pub kept: Value,
    /// The version in which it is read and written after the upgrade.
    pub version: String,
}

impl StoredObject {
    pub fn sent_version(&self) -> &str {
        version_of(&self.sent)
    }
}

fn version_of(object: &Value) -> &str {
    object::api_version(object).rsplit('/').next().unwrap_or_default()
}

pub struct Client<'a> {
    api: Api,
    crd: &'a Definition,
    /// The storage version comes first, since it needs no conversion.
    served: Vec<&'a DefinedVersion>,
}

impl<'a> Client<'a> {
    pub fn new(api: Api, crd: &'a Definition) -> Self {
        let mut served: Vec<_> = crd.versions.iter().filter(|version| version.is_served).collect();
        served.sort_by_key(|version| !version.is_storage);
        Self { api, crd, served }
    }

    pub fn collection(&self, version: &str) -> String {
        let place = if self.crd.is_namespaced { format!("/namespaces/{NAMESPACE}") } else { String::new() };
        format!("/apis/{}/{version}{place}/{}", self.crd.group, self.crd.plural)
    }

    pub fn path(&self, version: &str, object: &Value) -> String {
        format!("{}/{}", self.collection(version), segment(object::name(object)))
    }

    /// The objects that are there, in any namespace. There are none if they cannot be listed.
    pub async fn list(&self) -> Result<Vec<Value>> {
        let Some(version) = self.served.first() else { return Ok(Vec::new()) };
        Ok(match self.get(&format!("/apis/{}/{}/{}", self.crd.group, version.name, self.crd.plural)).await? {
            Answer::Accepted(page) => object::list(&page["items"]).to_vec(),
            Answer::Refused(_) => Vec::new(),
        })
    }

    /// Creates an object with its status, or leaves nothing.
    pub async fn store(&self, sent: &Value, asked_in: &str) -> Result<Answer<StoredObject>> {
        let version = version_of(sent);
        let kept = match self.send(Method::POST, &self.collection(version), JSON, sent).await? {
            Answer::Accepted(kept) => kept,
            Answer::Refused(status) => return Ok(Answer::Refused(status)),
        };
        let mut object = StoredObject { sent: sent.clone(), kept, version: asked_in.into() };
        if !sent["status"].is_null() && self.crd.served(version).is_some_and(|version| version.has_status) {
            let path = format!("{}/status", self.path(version, sent));
            match self.patch(&path, &json!({"status": sent["status"]})).await? {
                Answer::Accepted(kept) => object.kept = kept,
                Answer::Refused(status) => {
                    self.delete(&object, Instant::now()).await?;
                    return Ok(Answer::Refused(status));
                }
            }
        }
        Ok(Answer::Accepted(object))
    }

    /// Deletes an object. A running operator has until `deadline` to clear away what it has made for it, and then its
    /// finalizers are taken off. Returns why, if the object stays.
    pub async fn delete(&self, object: &StoredObject, deadline: Instant) -> Result<Option<String>> {
        let own = self.served.iter().find(|version| version.name == object.sent_version());
        let Some(version) = own.or(self.served.first()) else { return Ok(Some("no version is served".into())) };
        let path = self.path(&version.name, &object.sent);
        let mut poll = Poll::until(deadline, millis(100)).slowing_to(millis(1000));
        loop {
            let answer = self.send(Method::DELETE, &path, JSON, &Value::Null).await?;
            match &answer {
                Answer::Refused(status) if status["code"] == 404 => return Ok(None),
                Answer::Accepted(left) if left["metadata"]["finalizers"].is_null() => return Ok(None),
                _ if poll.again().await => {}
                Answer::Refused(status) => return Ok(Some(text(&status["message"]).into())),
                Answer::Accepted(left) => return self.release(&path, left, version).await,
            }
        }
    }

    /// Takes an object's finalizers off. Returns why, if that is refused.
    async fn release(&self, path: &str, object: &Value, version: &DefinedVersion) -> Result<Option<String>> {
        let mut answer = self.patch(path, &json!({"metadata": {"finalizers": null}})).await?;
        // An object that the new schema has locked takes that only together with content that is valid.
        if let (Answer::Refused(_), Some(mut valid)) = (&answer, crd::plain_object(version)) {
            valid["metadata"] = object["metadata"].clone();
            valid["metadata"]["finalizers"] = Value::Null;
            answer = self.send(Method::PUT, path, JSON, &valid).await?;
        }
        Ok(match answer {
            Answer::Refused(status) if status["code"] != 404 => Some(text(&status["message"]).into()),
            _ => None,
        })
    }

    pub async fn get(&self, path: &str) -> Result<Answer<Value>> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Answer<Value>> {
        self.send(Method::PATCH, path, MERGE_PATCH, patch).await
    }

    /// A server that stays overloaded is an error.
    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Answer<Value>> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let mut poll = Poll::within(OVERLOAD_LIMIT, millis(200));
        loop {
            let request = Request::builder().method(method.clone()).uri(path).header(CONTENT_TYPE, content_type);
            let reply = self.api.exchange(request.header(ACCEPT, JSON), body.clone()).await?;
            let plain = || json!({"code": reply.code, "message": String::from_utf8_lossy(&reply.body).trim()});
            let answer = reply.json().unwrap_or_else(|_| plain());
            match reply.code {
                200..300 => return Ok(Answer::Accepted(answer)),
                429 | 503 | 504 => ensure!(poll.again().await, "the API server is overloaded: {}", answer["message"]),
                _ => return Ok(Answer::Refused(answer)),
            }
        }
    }
}
