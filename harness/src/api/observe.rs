//! Following objects as they change.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Request;
use http::header::ACCEPT;
use http_body_util::BodyExt;
use kubematrix_core::object;
use kubematrix_core::query::{Query, Subject};
use serde_json::Value;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use super::{Api, ApiError, JSON, Resource, collect, with_query};

const PAUSE: Duration = Duration::from_millis(200);

/// Even one object is read by listing: a 404 then always means that the kind is not served, never that the object is
/// absent.
fn list_path(query: &Query, fields: &str, resource: &Resource) -> String {
    let escaped = query.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    let fields = if query.name.is_empty() { fields.into() } else { format!("metadata.name={escaped}") };
    let selectors = [("fieldSelector", fields.as_str()), ("labelSelector", &query.selector)];
    with_query(&resource.collection(&query.namespace), &selectors)
}

/// One change: `ADDED`, `MODIFIED` or `DELETED`, and the object.
pub type Change = (String, Value);

/// News of the objects that a query selects.
pub enum Seen {
    /// These are all that there are.
    All(Vec<Value>),
    Changed(Value),
    Gone(Value),
}

struct Observer {
    api: Api,
    query: Query,
    fields: &'static str,
    /// The resource and the resourceVersion of the last list.
    listed: Option<(Resource, String)>,
    changes: Option<BoxStream<'static, Result<Change, ApiError>>>,
}

impl Api {
    /// The objects that a query selects now.
    pub async fn select(&self, query: &Query) -> Result<(Resource, Vec<Value>), ApiError> {
        self.select_at(query, "").await.map(|(resource, objects, _)| (resource, objects))
    }

    pub async fn resource_of(&self, query: &Query) -> Result<Resource, ApiError> {
        match &query.subject {
            Subject::Kind { api_version, kind } => self.resource(api_version, kind).await,
            Subject::Spelt(spelling) => self.resource_named(spelling).await,
        }
    }

    async fn select_at(&self, query: &Query, fields: &str) -> Result<(Resource, Vec<Value>, String), ApiError> {
        let resource = self.resource_of(query).await?;
        let mut listed = self.list_as(&list_path(query, fields, &resource), JSON).await;
        // 1.13 takes no field selector for a custom resource that has a conversion webhook.
        if !query.name.is_empty() && listed.as_ref().is_err_and(|error| error.is(400)) {
            listed = self
                .list_as(&list_path(&Query { name: String::new(), ..query.clone() }, fields, &resource), JSON)
                .await;
            listed.iter_mut().for_each(|(items, _)| items.retain(|item| object::name(item) == query.name));
        }
        match listed {
            Ok((items, at)) => Ok((resource.clone(), items.into_iter().map(|item| resource.typed(item)).collect(), at)),
            Err(error) if error.is(404) => {
                self.forget_discovery();
                Err(ApiError::NotServed(format!(
                    "the kind {} is not served in {}",
                    resource.kind, resource.api_version
                )))
            }
            Err(error) => Err(error),
        }
    }

    /// The changes to a collection after a resourceVersion. Without one, every object is first reported as added.
    pub async fn watch(
        &self,
        path: &str,
        after: &str,
    ) -> Result<BoxStream<'static, Result<Change, ApiError>>, ApiError> {
        let request = Request::get(with_query(path, &[("watch", "true"), ("resourceVersion", after)]));
        let response = self.open(request.header(ACCEPT, JSON), Vec::new()).await?;
        if !response.status().is_success() {
            collect(response).await?.accepted()?;
            return Ok(futures::stream::empty().boxed());
        }
        let lines = StreamReader::new(response.into_body().into_data_stream().map_err(std::io::Error::other)).lines();
        let changes = futures::stream::try_unfold(lines, |mut lines| async move {
            let Some(line) = lines.next_line().await.map_err(ApiError::unreachable)? else { return Ok(None) };
            let mut event: Value = line.parse().map_err(ApiError::unreachable)?;
            let change = (object::text(&event["type"]).to_owned(), event["object"].take());
            Ok((change.0 != "ERROR").then_some((change, lines)))
        });
        Ok(changes.boxed())
    }

    /// The objects that a query selects and then each change, for ever. After an error it starts again.
    pub fn observe(&self, query: Query) -> BoxStream<'static, Result<Seen, ApiError>> {
        self.observe_where(query, "")
    }

    /// As [`Self::observe`], with a field selector for a query that has no name.
    pub fn observe_where(&self, query: Query, fields: &'static str) -> BoxStream<'static, Result<Seen, ApiError>> {
        let observer = Observer { api: self.clone(), query, fields, listed: None, changes: None };
        let news = futures::stream::unfold((observer, true), |(mut observer, first)| async move {
            Some((observer.advance(first).await, (observer, false)))
        });
        news.boxed()
    }
}

impl Observer {
    async fn advance(&mut self, first: bool) -> Result<Seen, ApiError> {
        if let Some((resource, at)) = &self.listed {
            if self.changes.is_none() {
                self.changes = self.api.watch(&list_path(&self.query, self.fields, resource), at).await.ok();
            }
            if let Some(changes) = &mut self.changes
                && let Some(Ok((change, object))) = changes.next().await
            {
                return Ok(if change == "DELETED" { Seen::Gone(object) } else { Seen::Changed(object) });
            }
        }
        (self.listed, self.changes) = (None, None);
        if !first {
            tokio::time::sleep(PAUSE).await;
        }
        let (resource, objects, at) = self.api.select_at(&self.query, self.fields).await?;
        self.listed = Some((resource, at));
        Ok(Seen::All(objects))
    }
}
