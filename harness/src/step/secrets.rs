//! Learning a cell's secrets, so that they can be kept out of reports.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kubematrix_core::query::{Query, Subject};
use kubematrix_core::redact::Redactor;
use kubematrix_core::scenario::Variant;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Cell;
use crate::api::{Api, Seen, segment, with_query};
use crate::cluster::{Context, Lease};

/// ServiceAccount tokens and Helm's records are known by their form.
const SELECTOR: &str = "type!=kubernetes.io/service-account-token,type!=helm.sh/release.v1";
const LIMIT: Duration = Duration::from_secs(3);

/// What a cell keeps out of its reports before its first step has run.
pub(super) fn at_start(context: &Context, lease: &Lease, variant: &Variant) -> Arc<Redactor> {
    let secrets = Redactor::of_a_cell();
    secrets.hide_folder(context.workdir.path());
    secrets.learn_kubeconfig(&lease.access().kubeconfig);
    variant.teach_secrets(&secrets);
    Arc::new(secrets)
}

impl Cell<'_> {
    /// On someone else's cluster only one namespace is read.
    fn secrets_path(&self, namespace: &str) -> String {
        let within = if self.is_borrowed() { format!("/namespaces/{}", segment(namespace)) } else { String::new() };
        with_query(&format!("/api/v1{within}/secrets"), &[("fieldSelector", SELECTOR)])
    }

    /// Learns those that are there now, in a step's namespace too, and those that have been captured.
    pub async fn learn_secrets(&self, namespace: &str) {
        self.vars.teach_secrets(&self.secrets);
        for path in BTreeSet::from([namespace, &self.namespace].map(|name| self.secrets_path(name))) {
            let secrets = timeout(LIMIT, self.api().list(&path)).await;
            secrets.into_iter().flatten().flatten().for_each(|secret| self.secrets.learn_data(&secret));
        }
    }

    /// For as long as the handle lasts, learns those too that a command makes and deletes again.
    pub fn follow_secrets(&self) -> AbortOnDropHandle<()> {
        let subject = Subject::Kind { api_version: "v1".into(), kind: "Secret".into() };
        let namespace = if self.is_borrowed() { self.namespace.clone() } else { String::new() };
        let query = Query { subject, namespace, name: String::new(), selector: String::new() };
        AbortOnDropHandle::new(tokio::spawn(follow(self.api(), query, self.secrets.clone())))
    }
}

async fn follow(api: Api, query: Query, secrets: Arc<Redactor>) {
    let mut news = api.observe_where(query, SELECTOR);
    while let Some(seen) = news.next().await {
        match seen {
            Ok(Seen::All(all)) => all.iter().for_each(|secret| secrets.learn_data(secret)),
            Ok(Seen::Changed(secret) | Seen::Gone(secret)) => secrets.learn_data(&secret),
            // The observer starts again by itself.
            Err(_) => {}
        }
    }
}
