//! Knowing a program's requests in the audit log.

use std::path::PathBuf;

use anyhow::Result;

use super::Cell;
use crate::cluster::audit::callers::{self, Caller};
use crate::cluster::audit::{Cursor, Request};

#[derive(Clone)]
pub enum Identity {
    /// `namespace:name` of a ServiceAccount.
    Account(String),
    /// The uid of a [`Caller`].
    Administrator(String),
}

impl Identity {
    pub fn made(&self, request: &Request) -> bool {
        match self {
            Self::Account(account) => request.user.username.strip_prefix("system:serviceaccount:") == Some(account),
            Self::Administrator(uid) => request.user.uid == *uid,
        }
    }
}

/// The latest `start` step of some name.
pub struct Started {
    pub identity: Identity,
    /// Where its requests begin.
    pub since: Cursor,
    /// A `settles` step has reported its writes, so they need no warning.
    pub has_failed_to_settle: bool,
}

impl Cell<'_> {
    pub(super) fn note_identity(&mut self, step: &str, identity: Identity) {
        let since = Cursor::at_end(self.audit_log().as_deref());
        self.identities.insert(step.into(), Started { identity, since, has_failed_to_settle: false });
    }

    /// An administrator's kubeconfig that is one program's alone, where the cluster has such credentials.
    pub(super) fn kubeconfig_of_its_own(&mut self, step: &str, namespace: &str) -> Result<Option<PathBuf>> {
        if self.audit_log().is_none() || !callers::are_known(&self.lease.spec.settings) {
            return Ok(None);
        }
        let Caller { uid, token } = Caller::next();
        self.secrets.learn(&token);
        self.note_identity(step, Identity::Administrator(uid));
        self.shell.kubeconfig_with(namespace, &token).map(Some)
    }
}
