//! Keeps a StatefulSet and a Service in line with each Store.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Pod},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
    core::NamespaceResourceScope,
    runtime::{
        Controller,
        controller::{Action, Error},
        reflector::ObjectRef,
        utils::Backoff,
        watcher,
    },
};
use serde_json::json;

use crate::{
    member,
    service::{self, Compare},
    store::{Store, StoreStatus},
    voting::{self, Exclude},
    workload::{self, LABEL},
};

/// Holds a deleted Store until its claims are deleted, which a StatefulSet would leave behind.
const FINALIZER: &str = "quorum.example.com/claims";
const RETRY: Duration = Duration::from_secs(1);
/// Services are not watched, so one that was written is looked at again after this long.
const RECHECK: Duration = Duration::from_millis(250);

pub struct Operator {
    pub client: Client,
    pub exclude: Exclude,
    pub compare: Compare,
    /// Where to call the store, instead of at the Pod of its first member.
    pub store_address: Option<SocketAddr>,
}

impl Operator {
    /// Reconciles until SIGTERM or Ctrl-C, and outlasts an API server that is away.
    pub async fn run(self) {
        let reconcile =
            |store: Arc<Store>, operator: Arc<Self>| async move { operator.reconcile(&store).await.map_err(Failure) };
        // `Controller::owns` would watch only the metadata, which servers below 1.15 refuse.
        let owner = |set: StatefulSet| Some(ObjectRef::new(set.labels().get(LABEL)?).within(&set.namespace()?));
        Controller::new(Api::all(self.client.clone()), watcher::Config::default())
            .watches(Api::all(self.client.clone()), watcher::Config::default().labels(LABEL), owner)
            .trigger_backoff(Steady)
            .shutdown_on_signal()
            .run(reconcile, |_, _, _| Action::requeue(RETRY), Arc::new(self))
            .for_each(|outcome| async {
                match outcome {
                    Ok(_) | Err(Error::ObjectNotFound(_)) => {}
                    Err(Error::ReconcilerFailed(failure, store)) => eprintln!("store {}: {failure}", store.name),
                    Err(error) => eprintln!("{error}"),
                }
            })
            .await;
    }

    async fn reconcile(&self, store: &Store) -> Result<Action> {
        let (ours, mut others): (Vec<_>, Vec<_>) =
            store.finalizers().iter().map(String::as_str).partition(|name| *name == FINALIZER);
        match (store.metadata.deletion_timestamp.is_some(), !ours.is_empty()) {
            (false, false) => {
                others.push(FINALIZER);
                self.set_finalizers(store, &others).await.context("adding the finalizer")?;
            }
            (false, true) => {
                let set = self.apply(store).await?;
                self.report(store, &set).await.context("writing the status")?;
                if service::apply(&self.api(store), store, self.compare).await.context("writing the Service")? {
                    return Ok(Action::requeue(RECHECK));
                }
            }
            (true, true) => {
                self.delete_claims(store).await.context("deleting the claims")?;
                self.set_finalizers(store, &others).await.context("removing the finalizer")?;
                eprintln!("store {}: finalized", store.name_any());
            }
            (true, false) => {}
        }
        Ok(Action::await_change())
    }

    async fn apply(&self, store: &Store) -> Result<StatefulSet> {
        let (sets, name) = (self.api::<StatefulSet>(store), store.name_any());
        let Some(set) = sets.get_opt(&name).await.context("reading the StatefulSet")? else {
            let set = workload::stateful_set(store)?;
            return sets.create(&PostParams::default(), &set).await.context("creating the StatefulSet");
        };
        let current = set.spec.and_then(|spec| spec.replicas).unwrap_or(1);
        let wanted = store.spec.members();
        if wanted < current {
            voting::exclude(self.address(store).await?, &name, wanted..current, self.exclude).await?;
        } else if wanted > current {
            voting::readmit(self.address(store).await?).await?;
        }
        let containers = json!([{"name": "member", "image": store.spec.image}]);
        let patch = json!({"spec": {"replicas": wanted, "template": {"spec": {"containers": containers}}}});
        sets.patch(&name, &PatchParams::default(), &Patch::Strategic(patch)).await.context("updating the StatefulSet")
    }

    /// The first member is the one that a downscale never removes.
    async fn address(&self, store: &Store) -> Result<SocketAddr> {
        if let Some(address) = self.store_address {
            return Ok(address);
        }
        let pod = self.api::<Pod>(store).get(&format!("{}-0", store.name_any())).await?;
        let ip = pod.status.and_then(|status| status.pod_ip).context("the first member has no address yet")?;
        Ok(SocketAddr::new(ip.parse()?, member::PORT))
    }

    async fn report(&self, store: &Store, set: &StatefulSet) -> Result<()> {
        let status = StoreStatus {
            ready_members: set.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0),
            observed_generation: store.metadata.generation,
        };
        if store.status.as_ref() != Some(&status) {
            let patch = Patch::Merge(json!({"status": status}));
            self.api::<Store>(store).patch_status(&store.name_any(), &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }

    async fn delete_claims(&self, store: &Store) -> Result<()> {
        let labelled = ListParams::default().labels(&format!("{LABEL}={}", store.name_any()));
        self.api::<PersistentVolumeClaim>(store).delete_collection(&DeleteParams::default(), &labelled).await?;
        Ok(())
    }

    /// The resource version makes the patch fail if someone else has changed the list meanwhile.
    async fn set_finalizers(&self, store: &Store, finalizers: &[&str]) -> Result<()> {
        let patch = json!({"metadata": {"resourceVersion": store.resource_version(), "finalizers": finalizers}});
        self.api::<Store>(store).patch(&store.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, store: &Store) -> Api<K> {
        Api::namespaced(self.client.clone(), &store.namespace().unwrap_or_default())
    }
}

/// A failed reconciliation, as one line for the log.
#[derive(Debug)]
struct Failure(anyhow::Error);

impl std::error::Error for Failure {}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.downcast_ref() {
            // kube's own text says the server's message three times over.
            Some(kube::Error::Api(status)) => write!(out, "{}: {}", self.0, status.message),
            _ => write!(out, "{:#}", self.0),
        }
    }
}

/// Retries a broken watch at a fixed pace, so that work resumes as soon as an upgraded API server is back.
struct Steady;

impl Iterator for Steady {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(RETRY)
    }
}

impl Backoff for Steady {
    fn reset(&mut self) {}
}
