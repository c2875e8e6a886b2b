//! Stands between a newer kubelet and an API server that lacks fields on which the kubelet insists.
//!
//! The kubelet gets them with the values that later servers default to. Every other client sees the server as it is.

use std::io;

use anyhow::Result;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::Value;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use crate::api::Api;
use crate::cluster::engine::HostAddress;
use crate::cluster::server::Server;
use crate::host;

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

pub struct Relay {
    /// Its path is a password, since a kubelet sends no credentials without TLS.
    pub url: String,
    _server: Server,
}

impl Relay {
    /// `api` has the kubelet's identity.
    pub async fn start(host: HostAddress, api: Api) -> Result<Self> {
        let prefix = format!("/{}", host::secret());
        let path = prefix.clone();
        let server = Server::start(host, move |request| forward(api.clone(), prefix.clone(), request)).await?;
        Ok(Self { url: format!("http://{}{path}", server.address), _server: server })
    }
}

async fn forward(api: Api, prefix: String, request: Request<Incoming>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let Some(path) = head.uri.path_and_query().and_then(|path| path.as_str().strip_prefix(&prefix)) else {
        return Ok(Response::builder()
            .status(StatusCode::FORBIDDEN)
            .body(StreamBody::new(futures::stream::empty().boxed()))?);
    };
    let mut onward = Request::builder().method(head.method.clone()).uri(path).header(ACCEPT, "application/json");
    if let Some(kind) = head.headers.get(CONTENT_TYPE) {
        onward = onward.header(CONTENT_TYPE, kind);
    }
    let answer = api.open(onward, body.collect().await?.to_bytes().into()).await?;
    let response = Response::builder().status(answer.status()).header(CONTENT_TYPE, "application/json");
    // An object, a list and each event of a watch are one line.
    let lines = StreamReader::new(answer.into_body().into_data_stream().map_err(io::Error::other)).lines();
    let frames = futures::stream::try_unfold(lines, |mut lines| async move {
        Ok(lines.next_line().await?.map(|line| (Frame::data((completed(line) + "\n").into()), lines)))
    });
    Ok(response.body(StreamBody::new(frames.boxed()))?)
}

fn completed(line: String) -> String {
    let Ok(mut answer @ Value::Object(_)) = line.parse() else { return line };
    let object = if answer["object"].is_object() { &mut answer["object"] } else { &mut answer };
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    match (kind.strip_suffix("List"), object.get_mut("items")) {
        (Some(kind), Some(Value::Array(items))) => items.iter_mut().for_each(|item| complete(kind, item)),
        _ => complete(&kind, object),
    }
    answer.to_string()
}

fn complete(kind: &str, object: &mut Value) {
    let (field, default) = match kind {
        "Pod" => ("enableServiceLinks", true.into()),
        "PersistentVolume" | "PersistentVolumeClaim" => ("volumeMode", "Filesystem".into()),
        _ => return,
    };
    if let Some(Value::Object(spec)) = object.get_mut("spec") {
        spec.entry(field).or_insert(default);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_lists_and_events_get_the_missing_fields_and_keep_their_own() {
        let relayed = |answer: Value| completed(answer.to_string()).parse::<Value>().unwrap();
        let list = relayed(json!({"kind": "PodList", "items": [{"spec": {}}]}));
        assert_eq!(list["items"][0]["spec"], json!({"enableServiceLinks": true}));
        let event = relayed(json!({"type": "ADDED", "object": {"kind": "PersistentVolumeClaim", "spec": {}}}));
        assert_eq!(event["object"]["spec"], json!({"volumeMode": "Filesystem"}));
        for kept in
            [json!({"kind": "PersistentVolume", "spec": {"volumeMode": "Block"}}), json!({"kind": "Node", "spec": {}})]
        {
            assert_eq!(relayed(kept.clone()), kept);
        }
        assert_eq!(completed("ok".into()), "ok");
    }
}
