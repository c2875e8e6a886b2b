//! Programs that keep asking for a built-in API that this version does not serve. No manifest shows those.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use kubematrix_core::object;

use super::Cell;
use crate::cluster::audit::Request;

/// A client that tries and falls back asks less often than this, or all at once.
const PERSISTENT_COUNT: usize = 3;
const PERSISTENT_SPAN: SignedDuration = SignedDuration::from_secs(2);

pub struct GoneApi {
    /// Such as `batch/v1beta1 cronjobs`.
    pub api: String,
    pub count: usize,
    pub who: Asker,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Asker {
    /// The program of the `start` step with this name.
    Started(String),
    ServiceAccount {
        namespace: String,
        name: String,
    },
}

impl fmt::Display for Asker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started(step) => write!(f, "`{step}`"),
            Self::ServiceAccount { namespace, name } => write!(f, "the ServiceAccount {namespace}/{name}"),
        }
    }
}

impl fmt::Display for GoneApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { api, count, who } = self;
        write!(f, "{who} keeps asking for {api}, which this version does not serve: {count} requests")
    }
}

impl Cell<'_> {
    /// Who made a request, if a started program or a Pod of this cell did.
    fn program_behind(&self, request: &Request) -> Option<Asker> {
        if let Some((name, _)) = self.identities.iter().find(|(_, started)| started.identity.made(request)) {
            return Some(Asker::Started(name.clone()));
        }
        let (namespace, name) = request.user.username.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        let is_ours = !request.is_the_clusters() && !self.is_a_neighbours(namespace);
        is_ours.then(|| Asker::ServiceAccount { namespace: namespace.into(), name: name.into() })
    }

    /// Those of this cell, since the API server last started.
    pub(super) async fn gone_apis(&self) -> Result<Vec<GoneApi>> {
        let periods = self.lease.downtime.periods();
        let server_started = periods.iter().filter(|period| period.node.is_none()).map(|period| period.since).max();
        // By API version, resource and program.
        let mut refused: BTreeMap<(String, String, Asker), Vec<Timestamp>> = BTreeMap::new();
        self.all_requests(|request| {
            let is_refused = request.response_status.as_ref().is_some_and(|it| [403, 404].contains(&it.code));
            if !is_refused || request.object_ref.resource.is_empty() || !object::is_built_in(&request.api_version()) {
                return;
            }
            let at = request.at().filter(|at| Some(*at) > server_started);
            if let (Some(at), Some(who)) = (at, self.program_behind(&request)) {
                refused.entry((request.api_version(), request.object_ref.resource, who)).or_default().push(at);
            }
        })?;
        let mut gone = Vec::new();
        for ((api_version, resource, who), times) in refused {
            if times.len() < PERSISTENT_COUNT || times[times.len() - 1].duration_since(times[0]) < PERSISTENT_SPAN {
                continue;
            }
            if self.api().resources_of(&api_version).await?.iter().all(|served| served.plural != resource) {
                gone.push(GoneApi { api: format!("{api_version} {resource}"), count: times.len(), who });
            }
        }
        Ok(gone)
    }
}
