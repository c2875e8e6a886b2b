//! The requests that RBAC has denied to ServiceAccounts. They otherwise show only as a timeout, or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Cell, Failure};
use crate::cluster::audit::Request;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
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
        Ok(self.denials_with_outlook()?.into_keys().collect())
    }

    /// Each denial, and whether it still stands: no such request has been allowed since.
    fn denials_with_outlook(&self) -> std::io::Result<BTreeMap<Denial, bool>> {
        let mut denials = BTreeMap::new();
        self.all_requests(|request: Request| {
            let account = request.user.username.strip_prefix("system:serviceaccount:");
            let Some((namespace, name)) = account.and_then(|account| account.split_once(':')) else { return };
            if request.is_the_clusters() || self.is_a_neighbours(namespace) {
                return;
            }
            let resource = format!("{}/{}", request.object_ref.resource, request.object_ref.subresource);
            let asked = format!("{} {}", request.verb, resource.trim_end_matches('/'));
            let denial = Denial { account: format!("{namespace}/{name}"), request: asked };
            match (request.annotations.decision.as_str(), denials.get_mut(&denial)) {
                ("forbid", _) => drop(denials.insert(denial, true)),
                ("allow", Some(stands)) => *stands = false,
                _ => {}
            }
        })?;
        Ok(denials)
    }

    /// The first `start` step whose ServiceAccount was denied what it must not be, and its failure.
    pub fn forbidden_program(&self) -> std::io::Result<Option<(String, Failure)>> {
        for rule in &self.never_denied {
            let mut lines = Vec::new();
            let mut said = Vec::new();
            for (denial, stands) in self.denials_with_outlook()? {
                if denial.account == rule.account && (stands || !rule.forgives_passing_denials) {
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
