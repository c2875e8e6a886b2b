//! A client for one API server. It sends and returns plain JSON, so that nothing is dropped on the way.

mod config;
mod discovery;
mod observe;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT, WARNING};
use http::{HeaderMap, Method, Request};
use kube::client::Body;
use kubematrix_core::provenance::{AGENT, STAND_IN_AGENT};
use kubematrix_core::version::Version;
use kubematrix_core::{judge, object};
use parking_lot::Mutex;
use serde_json::Value;

pub use discovery::{Discovery, Resource};

pub use observe::Seen;

pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
const JSON: &str = "application/json";
pub const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json";
/// A little more than the server allows itself.
const REQUEST_LIMIT: Duration = Duration::from_secs(65);
/// The pauses before each new try of what an overloaded server had no time for.
pub const OVERLOAD_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
const PAGE: usize = 500;

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    agent: &'static str,
    discovery: Arc<Mutex<Option<Arc<Discovery>>>>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server answered, and said no.
    #[error("{message}")]
    Refused { code: u16, message: String, warnings: Vec<String> },
    #[error("{0}")]
    NotServed(String),
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
}

impl ApiError {
    pub fn is(&self, status: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }

    fn unreachable(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Unreachable(anyhow::Error::new(error).root_cause().to_string())
    }
}

/// Takes one status, such as 404 for what is gone already, as an answer and not an error.
pub fn tolerating<T>(code: u16, result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is(code) => Ok(None),
        other => other.map(Some),
    }
}

pub struct Reply {
    pub code: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn json(&self) -> Result<Value, ApiError> {
        // Unlike the generic `from_slice`, `parse` is compiled within serde_json, which is optimised in every build.
        String::from_utf8_lossy(&self.body).parse().map_err(ApiError::unreachable)
    }

    /// The texts of the `Warning: 299 - "…"` headers.
    pub fn warnings(&self) -> Vec<String> {
        let headers = self.headers.get_all(WARNING).iter();
        let texts = headers.filter_map(|header| header.as_bytes().splitn(3, |byte| *byte == b' ').nth(2));
        texts
            .map(|text| serde_json::from_slice(text).unwrap_or_else(|_| String::from_utf8_lossy(text).into()))
            .collect()
    }

    /// What the server says of a request that it has not accepted.
    fn complaint(&self) -> String {
        match self.json().unwrap_or_default()["message"].as_str() {
            Some(message) => message.into(),
            None => format!("status {}: {}", self.code, String::from_utf8_lossy(&self.body).trim()),
        }
    }

    fn is_overload(&self) -> bool {
        self.code >= 429 && judge::is_overload(&self.complaint())
    }

    /// Turns any status but success into an error. A server that had no time for a request has not refused it.
    pub fn accepted(self) -> Result<Self, ApiError> {
        if (200..300).contains(&self.code) {
            Ok(self)
        } else if self.is_overload() {
            Err(ApiError::Unreachable(format!("it is overloaded: {}", self.complaint())))
        } else {
            Err(ApiError::Refused { code: self.code, message: self.complaint(), warnings: self.warnings() })
        }
    }
}

impl Api {
    /// A client for the current context of a kubeconfig. It never uses a proxy from the environment.
    pub async fn connect(kubeconfig: &Value) -> anyhow::Result<Self> {
        crate::host::crypto();
        let mut config = config::of(serde_json::from_value(kubeconfig.clone())?)?;
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(Self { client: config.try_into()?, agent: AGENT, discovery: Arc::default() })
    }

    #[cfg(test)]
    pub fn over(client: kube::Client) -> Self {
        Self { client, agent: AGENT, discovery: Arc::default() }
    }

    /// The same client, for requests whose API version the user chose: those count as theirs in `checkApis`.
    pub fn on_users_behalf(&self) -> Self {
        Self { agent: "kubematrix-step", ..self.clone() }
    }

    /// The same client, for what the harness does in the place of a part of the cluster.
    pub fn as_the_cluster(&self) -> Self {
        Self { agent: STAND_IN_AGENT, ..self.clone() }
    }

    /// Sends a request and returns as soon as the answer begins.
    pub async fn open(&self, request: http::request::Builder, body: Vec<u8>) -> Result<http::Response<Body>, ApiError> {
        let request = request.header(USER_AGENT, self.agent).body(body.into());
        let request = request.map_err(|error| ApiError::Refused {
            code: 400,
            message: error.to_string(),
            warnings: Vec::new(),
        })?;
        self.client.send(request).await.map_err(ApiError::unreachable)
    }

    /// Sends a request and returns the answer, whatever its status.
    pub async fn exchange(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Reply, ApiError> {
        let exchange = async { collect(self.open(request, body).await?).await };
        tokio::time::timeout(REQUEST_LIMIT, exchange).await.map_err(ApiError::unreachable)?
    }

    pub async fn write(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Reply, ApiError> {
        // A request that timed out may have been carried out, and these would not do the same a second time.
        let is_repeatable = method != Method::POST && method != Method::PUT && content_type != JSON_PATCH;
        let request =
            || Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type).header(ACCEPT, JSON);
        self.patiently(request, body.to_string().as_bytes(), is_repeatable).await
    }

    /// The accepted answer to a request, which is sent again while the server says that it is overloaded.
    pub async fn patiently(
        &self,
        request: impl Fn() -> http::request::Builder,
        body: &[u8],
        is_repeatable: bool,
    ) -> Result<Reply, ApiError> {
        for pause in OVERLOAD_PAUSES {
            let reply = self.exchange(request(), body.into()).await?;
            let was_turned_away = reply.code == 429;
            if !reply.is_overload() || !(is_repeatable || was_turned_away) {
                return reply.accepted();
            }
            tracing::debug!("the API server is overloaded; waiting {pause:?} to ask again");
            tokio::time::sleep(pause).await;
        }
        self.exchange(request(), body.into()).await?.accepted()
    }

    pub async fn get_text(&self, path: &str) -> Result<String, ApiError> {
        let reply = self.patiently(|| Request::get(path), &[], true).await?;
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.get_as(path, JSON).await
    }

    async fn get_as(&self, path: &str, accept: &str) -> Result<Value, ApiError> {
        self.patiently(|| Request::get(path).header(ACCEPT, accept), &[], true).await?.json()
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.write(Method::POST, path, JSON, object).await?.json()
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.write(Method::PUT, path, JSON, object).await?.json()
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value, ApiError> {
        self.write(Method::PATCH, path, MERGE_PATCH, patch).await?.json()
    }

    /// Deletes in the background, with any more of `DeleteOptions` in `options`.
    pub async fn delete(&self, path: &str, mut options: Value) -> Result<Reply, ApiError> {
        options["propagationPolicy"] = options.get("propagationPolicy").cloned().unwrap_or("Background".into());
        self.write(Method::DELETE, path, JSON, &options).await
    }

    /// Every item under a collection's path, which may carry a query.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>, ApiError> {
        Ok(self.list_as(path, JSON).await?.0)
    }

    /// Like [`Self::list`], but items hold only their metadata where the server can do that.
    pub async fn list_metadata(&self, path: &str) -> Result<Vec<Value>, ApiError> {
        Ok(self.list_as(path, METADATA_ONLY).await?.0)
    }

    /// The items and the list's resourceVersion.
    async fn list_as(&self, path: &str, accept: &str) -> Result<(Vec<Value>, String), ApiError> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let page_path = with_query(path, &[("limit", &PAGE.to_string()), ("continue", &next)]);
            let mut page = self.get_as(&page_path, accept).await?;
            if let Some(Value::Array(more)) = page.get_mut("items") {
                items.append(more);
            }
            next = object::text(&page["metadata"]["continue"]).into();
            if next.is_empty() {
                return Ok((items, object::text(&page["metadata"]["resourceVersion"]).into()));
            }
        }
    }

    /// The version that the server reports.
    pub async fn version(&self) -> Result<Version, ApiError> {
        object::text(&self.get("/version").await?["gitVersion"]).parse().map_err(ApiError::Unreachable)
    }
}

async fn collect(response: http::Response<Body>) -> Result<Reply, ApiError> {
    let (head, body) = response.into_parts();
    let body = body.collect_bytes().await.map_err(ApiError::unreachable)?;
    Ok(Reply { code: head.status.as_u16(), headers: head.headers, body })
}

/// Adds the parameters that are not empty.
pub fn with_query(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' }),
    }
}

/// Text as one segment of a path.
pub fn segment(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

#[cfg(test)]
mod tests;
