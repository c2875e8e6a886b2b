//! The objects that a step's target names.

use std::time::Duration;

use kubematrix_core::judge::Cause;
use kubematrix_core::query::{Query, Subject};
use kubematrix_core::scenario::{Late, Selector, Target};

use super::{Call, Cell, Failure, Halt, Outcome, failure_of};
use crate::api::{Api, ApiError, Discovery, Resource};
use crate::cluster::audit::Request;

/// The time in which a server that keeps up answers a list.
const FAIR_TIME: Duration = Duration::from_millis(900);

/// Where a write to a target goes.
pub struct Destination {
    /// The client to send it with.
    pub api: Api,
    pub resource: Resource,
    pub paths: Vec<String>,
}

pub fn query(
    cell: &Cell<'_>,
    call: &Call<'_>,
    target: &Late<Target>,
    selector: &Late<Selector>,
) -> Result<Query, Halt> {
    Ok(cell.value(target)?.query(&*cell.value(selector)?, call.namespace)?)
}

pub async fn destination(api: Api, query: &Query) -> Result<Destination, Halt> {
    let (resource, paths) = if query.name.is_empty() {
        let (resource, objects) = api.select(query).await?;
        let paths: Vec<String> = objects.iter().map(|object| resource.path_of(object)).collect();
        (resource, paths)
    } else {
        let resource = match api.resource_of(query).await {
            Err(error @ ApiError::NotServed(_)) => in_unserved_version(&*api.discovery().await?, query).ok_or(error)?,
            found => found?,
        };
        let path = resource.path(&query.namespace, &query.name);
        (resource, vec![path])
    };
    if paths.is_empty() {
        return Err(not_found(query));
    }
    let names_its_version = match &query.subject {
        Subject::Spelt(spelling) => Discovery::pins(spelling, &resource),
        Subject::Kind { .. } => true,
    };
    Ok(Destination { api: if names_its_version { api.on_users_behalf() } else { api }, resource, paths })
}

/// A kind that the server has, in the version that a query names. The server itself then refuses the request.
fn in_unserved_version(discovery: &Discovery, query: &Query) -> Option<Resource> {
    let (kind, api_version) = match &query.subject {
        Subject::Kind { api_version, kind } => (kind.as_str(), api_version.clone()),
        Subject::Spelt(spelling) => {
            let (kind, rest) = spelling.split_once('.')?;
            let (version, group) = rest.split_once('.').filter(|(version, _)| version.starts_with('v'))?;
            (kind, format!("{group}/{version}"))
        }
    };
    Some(Resource { api_version, ..discovery.find(kind)?.clone() })
}

/// Whether the audit log shows that the object which a query names has been written since the cell began. None if that
/// cannot be known.
pub async fn has_been_written(cell: &Cell<'_>, query: &Query) -> Option<bool> {
    if query.name.is_empty() || cell.audit_log().is_none() {
        return None;
    }
    let resource = cell.api().resource_of(query).await.ok()?;
    let mut is_written = false;
    let visit = |request: Request| {
        let about = &request.object_ref;
        let is_in_place = !resource.namespaced || about.namespace == query.namespace;
        let is_accepted = request.response_status.as_ref().is_some_and(|response| response.code < 300);
        let is_it = about.resource == resource.plural && about.name == query.name && is_in_place;
        is_written |= is_it && is_accepted && request.is_write();
    };
    cell.all_requests(visit).ok()?;
    Some(is_written)
}

/// What has been there and is gone is no misspelt name.
pub async fn unless_it_was_there(cell: &Cell<'_>, query: &Query, failure: Failure) -> Failure {
    if failure.cause == Cause::Absent && has_been_written(cell, query).await == Some(true) {
        return Failure { cause: Cause::Wrong, ..failure };
    }
    failure
}

/// Why a watch has nothing to say of the present.
#[derive(Clone)]
pub enum Unread {
    /// No answer has come yet.
    Unanswered,
    Failed(ApiError),
}

impl Unread {
    pub fn failure(&self, query: &Query) -> Failure {
        match self {
            Self::Unanswered => Failure::untried(format!("{query} was not read")),
            Self::Failed(error) => failure_of(error.clone()),
        }
    }

    /// Whether it is the server's doing that the step's time ran out, and not that of the software under test.
    pub fn is_our_trouble(&self, call: &Call<'_>) -> bool {
        match self {
            Self::Unanswered => call.limit >= FAIR_TIME,
            Self::Failed(error) => matches!(error, ApiError::Unreachable(_)),
        }
    }
}

/// The refusal for a selector that selects nothing.
pub fn not_found(query: &Query) -> Halt {
    let (ending, refusal) = (Some(query.to_string()), Some("not found".into()));
    Halt::Refused(Box::new(Outcome { ending, refusal, status: Some(404), ..Outcome::default() }))
}

impl Cell<'_> {
    /// Whether an object of which the server says in a failure that it is not found has been written in this cell.
    pub fn has_had_what_is_missed(&self, failure: &Failure) -> bool {
        let mut has_had_it = false;
        let visit = |request: Request| {
            let is_accepted = request.response_status.as_ref().is_some_and(|response| response.code < 300);
            if !is_accepted || !request.is_write() || self.is_a_neighbours(&request.object_ref.namespace) {
                return;
            }
            let complaint = format!("\"{}\" not found", request.object_ref.name);
            has_had_it |= failure.said.iter().any(|words| words.contains(&complaint));
        };
        let is_read = self.all_requests(visit).is_ok();
        is_read && has_had_it
    }
}
