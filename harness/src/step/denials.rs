//! The requests that RBAC has denied to ServiceAccounts. They otherwise show only as a timeout, or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::json;

use super::{Cell, Failure};
use crate::cluster::audit::Request;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    /// `namespace/name`.
    account: String,
    /// Such as `list pods`.
    request: String,
}

/// A `start` step whose ServiceAccount must be denied nothing.
pub(super) struct NeverDenied {
    pub step: String,
    /// `namespace/name`.
    pub account: String,
    /// A request that is allowed later does not count: its Role came late, or the program asked for less.
    pub forgives_passing_denials: bool,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RBAC: the ServiceAccount {} is forbidden to {}", self.account, self.request)
    }
}

impl Cell<'_> {
    /// Those since the cell began, less those of the cluster itself and of cells that run beside it.
    pub fn denials(&self) -> std::io::Result<BTreeSet<Denial>> {
        Ok(self.denied_requests()?.into_keys().collect())
    }

    /// Each denial, with its last request unless such a one has been allowed since.
    fn denied_requests(&self) -> std::io::Result<BTreeMap<Denial, Option<Request>>> {
        let mut denials = BTreeMap::new();
        let mut once_allowed = BTreeSet::new();
        self.all_requests(|request: Request| {
            let account = request.user.username.strip_prefix("system:serviceaccount:");
            let Some((namespace, name)) = account.and_then(|account| account.split_once(':')) else { return };
            if request.is_the_clusters() || self.is_a_neighbours(namespace) {
                return;
            }
            let resource = format!("{}/{}", request.object_ref.resource, request.object_ref.subresource);
            let asked = format!("{} {}", request.verb, resource.trim_end_matches('/'));
            let denial = Denial { account: format!("{namespace}/{name}"), request: asked };
            if request.annotations.decision == "allow" {
                once_allowed.insert(denial.clone());
            } else if once_allowed.contains(&denial) && self.met_a_restart(&request) {
                return;
            }
            match (request.annotations.decision.as_str(), denials.get_mut(&denial)) {
                ("forbid", _) => drop(denials.insert(denial, Some(request))),
                ("allow", Some(last)) => *last = None,
                _ => {}
            }
        })?;
        Ok(denials)
    }

    /// Whether the server would deny a request now. One that has just restarted denies everything for a moment.
    async fn still_denies(&self, request: &Request) -> bool {
        let (user, about) = (&request.user.username, &request.object_ref);
        let namespace = user.split(':').nth(2).unwrap_or_default();
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let attributes = json!({
            "verb": request.verb, "group": about.api_group, "resource": about.resource,
            "subresource": about.subresource, "namespace": about.namespace, "name": about.name,
        });
        let review = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}});
        let answer = self.api().create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await;
        !answer.is_ok_and(|answer| answer["status"]["allowed"] == true)
    }

    /// An API server answers before it has read the Roles, and until then denies what they allow.
    fn met_a_restart(&self, request: &Request) -> bool {
        request.at().is_some_and(|at| self.lease.downtime.covers_control_plane(at))
    }

    /// The first `start` step whose ServiceAccount was denied what it must not be, and its failure.
    pub async fn forbidden_program(&self) -> std::io::Result<Option<(String, Failure)>> {
        for rule in &self.never_denied {
            let mut lines = Vec::new();
            let mut said = Vec::new();
            for (denial, last) in self.denied_requests()? {
                if denial.account != rule.account {
                    continue;
                }
                let counts = match (rule.forgives_passing_denials, last) {
                    (false, _) => true,
                    (true, Some(request)) => self.still_denies(&request).await,
                    (true, None) => false,
                };
                if counts {
                    lines.push(denial.to_string());
                    said.push(format!("forbidden to {}", denial.request));
                }
            }
            if lines.is_empty() {
                continue;
            }
            if rule.forgives_passing_denials {
                lines.push("note: if the program does without that, give its step `forbidden: warn`".into());
            }
            return Ok(Some((rule.step.clone(), Failure { said, ..Failure::new(lines.join("\n")) })));
        }
        Ok(None)
    }
}
