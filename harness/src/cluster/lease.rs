//! A booted cluster as the runner lends it out.

mod nodes;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use indexmap::IndexSet;
use kubematrix_core::backend::Abilities;
use kubematrix_core::matcher::Definitions;
use kubematrix_core::query::Query;
use kubematrix_core::version::Version;
use kubematrix_core::{catalog, object, text};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

pub use self::nodes::Loaded;
use super::attend::Attendant;
use super::balancer::Balancer;
use super::inert::Inert;
use super::ledger::{Claim, Ledger};
use super::node::Downtime;
use super::reset::Baseline;
use super::settle::Settler;
use super::traces::Traces;
use super::unbooted::Unbooted;
use super::{Access, Cluster, Context, Provider, Spec, StandIns, volumes};
use crate::api::{Api, ApiError};
use crate::host;
use crate::poll::{Poll, millis};

pub struct Lease {
    pub spec: Spec,
    pub cluster: Box<dyn Cluster>,
    pub settler: Settler,
    pub downtime: Downtime,
    pub stand_ins: StandIns,
    /// How many of those there were when the clean state was recorded.
    stand_ins_of_setup: AtomicUsize,
    balancer: Option<Balancer>,
    attendants: Vec<Attendant>,
    traces: Traces,
    inert: Mutex<Inert>,
    /// Webhooks that the spec has off are on for now.
    calls_webhooks: AtomicBool,
    /// On a cluster that is not ours, the oldest kubelet, if we may see its nodes.
    their_kubelet: Option<Version>,
    /// A caveat for each kubelet that has run under a control plane of another version.
    skews: Mutex<IndexSet<String>>,
    baseline: tokio::sync::Mutex<Option<Baseline>>,
    ledger: Ledger,
    /// What a version's server publishes.
    definitions: tokio::sync::Mutex<Option<(Version, Arc<Definitions>)>>,
    namespaces: Mutex<HashSet<String>>,
    dir: TempDir,
}

impl Lease {
    pub async fn boot(context: &Context, provider: &dyn Provider, spec: &Spec) -> Result<Self> {
        let dir = context.workdir.folder("lease")?;
        let (cluster, settler): (Box<dyn Cluster>, Settler) = if spec.boots {
            let cluster = provider.boot(spec).await?;
            match Settler::new(&*cluster, spec.ignores_webhooks()).await {
                Ok(settler) => (cluster, settler),
                Err(error) => return cluster.teardown().await.and(Err(error)),
            }
        } else {
            (Box::new(Unbooted::new(context, spec.version).await?), Settler::default())
        };
        let stand_ins = cluster.stand_ins().unwrap_or_default();
        if spec.ignores_webhooks() {
            stand_ins.note("", "admission webhooks were switched off, since their Pods do not run".into());
        }
        let is_ours = spec.backend.abilities().disposable;
        let their_kubelet = if is_ours { None } else { oldest_kubelet(&cluster.access().api).await };
        let mut lease = Self {
            downtime: Downtime::default(),
            attendants: Vec::new(),
            traces: Traces::default(),
            inert: Inert::new(&spec.settings).into(),
            calls_webhooks: false.into(),
            spec: spec.clone(),
            their_kubelet,
            skews: Mutex::default(),
            balancer: (is_ours && spec.boots)
                .then(|| Balancer::start(cluster.access().api.as_the_cluster(), stand_ins.clone())),
            cluster,
            settler,
            stand_ins,
            stand_ins_of_setup: AtomicUsize::new(0),
            baseline: None.into(),
            ledger: Ledger::default(),
            definitions: None.into(),
            namespaces: Mutex::default(),
            dir,
        };
        lease.skews.lock().extend(lease.skew());
        match lease.attend_nodes().await {
            Ok(()) => Ok(lease),
            Err(error) => lease.cluster.teardown().await.and(Err(error)),
        }
    }

    /// Gives nodes that are ours their storage, and real ones a watch for what cells leave on them.
    async fn attend_nodes(&mut self) -> Result<()> {
        if self.cluster.nodes().is_empty() {
            return Ok(());
        }
        let api = self.api().as_the_cluster();
        if self.vantage().is_some() {
            self.attendants.extend(self.traces.follow(&api));
        }
        let storage = volumes::start(api, self.vantage().cloned(), self.stand_ins.clone()).await?;
        self.attendants.extend(storage);
        Ok(())
    }

    /// Notes the caveats of objects that do nothing here. On a simulated node that goes without saying.
    fn note_inert_objects(&self) {
        if let Some(log) = self.cluster.audit_log().filter(|_| self.vantage().is_some()) {
            self.inert.lock().catch_up(&log, &self.stand_ins);
        }
    }

    /// Why no reset can make it fit for another cell, if that is so.
    pub fn why_spent(&self) -> Option<String> {
        let has_other_plugins = self.calls_webhooks.load(Ordering::Relaxed);
        self.traces.first().or_else(|| has_other_plugins.then(|| "its webhooks were switched on".into()))
    }

    /// Switches the admission webhooks of a cluster that ignores them on, or off again. Others are left as they are.
    pub async fn call_webhooks(&self, on: bool) -> Result<()> {
        if !self.spec.ignores_webhooks() || self.calls_webhooks.swap(on, Ordering::Relaxed) == on {
            return Ok(());
        }
        self.downtime.during(None, self.cluster.call_webhooks(on)).await?;
        self.settler.upgraded(&*self.cluster).await
    }

    /// The version of the nodes' kubelet, if it is known.
    pub fn kubelet(&self) -> Option<Version> {
        match self.abilities().disposable {
            true => Some(self.cluster.kubelet()),
            false => self.their_kubelet,
        }
    }

    /// The kubelet that a backend runs in place of the version's own.
    pub fn other_kubelet(&self) -> Option<Version> {
        Some(self.cluster.kubelet()).filter(|kubelet| *kubelet != self.access().version)
    }

    fn skew(&self) -> Option<String> {
        self.other_kubelet().map(|kubelet| format!("the kubelet was {kubelet}, and not the control plane's version"))
    }

    /// The caveats that come from `setup`, and those since a mark in `stand_ins` that are not of another cell's
    /// namespace.
    pub fn caveats(&self, since: usize, namespace: &str) -> IndexSet<String> {
        self.note_inert_objects();
        let of_setup = self.stand_ins.between(0, self.stand_ins_of_setup.load(Ordering::Relaxed));
        let all = of_setup.into_iter().chain(self.stand_ins.between(since, self.stand_ins.mark()));
        let own = all.filter(|it| it.namespace == namespace || !self.is_of_a_cell(&it.namespace));
        let skews = self.skews.lock().clone();
        skews.into_iter().chain(self.skew()).chain(own.map(|it| it.caveat)).collect()
    }

    /// Whether a namespace is some cell's own.
    pub fn is_of_a_cell(&self, namespace: &str) -> bool {
        self.namespaces.lock().contains(namespace)
    }

    pub fn access(&self) -> Access {
        self.cluster.access()
    }

    pub fn api(&self) -> Api {
        self.access().api
    }

    pub fn abilities(&self) -> Abilities {
        self.spec.backend.abilities()
    }

    /// A folder for kubectl's cache. It is another one whenever the cluster's APIs have changed, so it is never stale.
    pub fn kubectl_cache(&self) -> PathBuf {
        self.dir.path().join(format!("kubectl-{}-{}", self.access().version, self.settler.epoch()))
    }

    /// What is wrong with the cluster, if it has died or does not answer.
    pub async fn diagnose(&self) -> Option<String> {
        if !self.spec.boots {
            return None;
        }
        let api = self.api();
        let mut silence = None;
        // A component that has just been killed takes a moment to be seen as dead.
        for _ in 0..3 {
            let answer = timeout(Duration::from_secs(5), api.get("/api/v1/namespaces/default")).await;
            if let Some(fault) = self.cluster.fault().await {
                return Some(fault);
            }
            silence = match answer {
                Ok(Err(error @ (ApiError::Unreachable(_) | ApiError::Refused { code: 500.., .. }))) => {
                    Some(error.to_string())
                }
                Err(_) => Some("the API server does not answer".into()),
                Ok(_) => return None,
            };
            sleep(Duration::from_millis(200)).await;
        }
        silence
    }

    /// Resolves when a component dies.
    pub async fn death(&self) -> String {
        loop {
            sleep(Duration::from_millis(250)).await;
            if let Some(fault) = self.cluster.fault().await {
                return fault;
            }
        }
    }

    /// A namespace name that this cluster has not had. It follows from `purpose` where it can, so that one failure
    /// reads the same on every version.
    pub fn namespace_name(&self, purpose: &str) -> String {
        let name = format!("kubematrix-{}", text::digest(purpose, 6));
        let unused = self.namespaces.lock().insert(name.clone());
        if unused && self.abilities().disposable { name } else { format!("kubematrix-{}", &host::secret()[..6]) }
    }

    /// Announces that an object is about to be written, in `namespace` unless it names its own. On a cluster that is
    /// not ours, only objects that were announced and new are ever deleted.
    pub async fn claim(&self, manifest: &Value, namespace: &str) -> Result<Option<Claim>, ApiError> {
        match self.abilities().disposable {
            true => Ok(None),
            false => self.ledger.claim(&self.api(), Query::of(manifest, namespace)).await,
        }
    }

    /// Records, once they have been written, which objects the claims were for.
    pub async fn confirm(&self, claims: impl IntoIterator<Item = Claim>) {
        for claim in claims {
            self.ledger.confirm(&self.api(), claim).await;
        }
    }

    /// The schemas of the built-in kinds.
    pub async fn definitions(&self) -> Result<Arc<Definitions>, ApiError> {
        let (Access { api, version, .. }, mut known) = (self.access(), self.definitions.lock().await);
        if let Some((_, definitions)) = known.as_ref().filter(|(of, _)| *of == version) {
            return Ok(definitions.clone());
        }
        let published = api.get_text("/openapi/v2").await?;
        let definitions = Definitions::parse(&published).map_err(|error| ApiError::Unreachable(error.to_string()))?;
        Ok(known.insert((version, Arc::new(definitions))).1.clone())
    }

    /// Makes a namespace and waits until Pods can be made in it.
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        if !self.spec.boots {
            return Ok(());
        }
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let claim = self.claim(&namespace, "").await?;
        let created = self.api().create("/api/v1/namespaces", &namespace).await;
        self.confirm(claim).await;
        created.context("cannot create a namespace")?;
        self.namespace_ready(name).await
    }

    async fn namespace_ready(&self, name: &str) -> Result<()> {
        let Access { api, version, .. } = self.access();
        let behaviour = catalog::behaviour();
        let mut poll = Poll::within(Duration::from_secs(90), millis(10)).slowing_to(millis(150));
        while poll.again().await {
            let account = api.get(&format!("/api/v1/namespaces/{name}/serviceaccounts/default")).await;
            let has_token = |account: &Value| !object::list(&account["secrets"]).is_empty();
            if account.is_ok_and(|account| has_token(&account) || !behaviour.makes_token_secrets.contains(version))
                && (!behaviour.publishes_root_ca.contains(version)
                    || !self.abilities().disposable
                    || api.get(&format!("/api/v1/namespaces/{name}/configmaps/kube-root-ca.crt")).await.is_ok())
            {
                return Ok(());
            }
        }
        anyhow::bail!("the namespace {name} did not get its default ServiceAccount")
    }

    pub async fn upgrade(&self, to: Version) -> Result<()> {
        self.downtime.during(None, self.cluster.upgrade(to)).await?;
        let access = self.access();
        access.api.forget_discovery();
        ensure!(access.version.minor == to.minor, "the server reports {} after the upgrade to {to}", access.version);
        self.settler.upgraded(&*self.cluster).await
    }

    /// Records the state that [`Self::reset`] returns to.
    pub async fn mark_clean(&self) -> Result<()> {
        if !self.abilities().disposable || !self.spec.boots {
            self.ledger.mark();
            return Ok(());
        }
        for namespace in self.api().list("/api/v1/namespaces").await? {
            if !object::is_being_deleted(&namespace) {
                self.namespace_ready(object::name(&namespace)).await?;
            }
        }
        if let Some(balancer) = &self.balancer {
            balancer.catch_up().await?;
        }
        if self.vantage().is_some() {
            self.traces.accept_present(&self.api()).await?;
        }
        self.note_inert_objects();
        self.inert.lock().mark_clean();
        self.stand_ins_of_setup.store(self.stand_ins.mark(), Ordering::Relaxed);
        *self.baseline.lock().await = Some(Baseline::take(&*self.cluster).await?);
        Ok(())
    }

    /// Returns the cluster to its clean state and verifies that. After an error it must not be used again.
    /// The controllers are refreshed by the next work that needs them, which may first add CRDs of its own.
    pub async fn reset(&self) -> Result<()> {
        if !self.abilities().disposable || !self.spec.boots {
            return self.ledger.remove(&self.api(), false).await;
        }
        ensure!(self.access().version == self.spec.version, "it has been upgraded");
        if let Some(fault) = self.cluster.fault().await {
            anyhow::bail!(fault);
        }
        let mut baseline = self.baseline.lock().await;
        baseline.as_mut().context("its clean state was not recorded")?.restore(&*self.cluster).await?;
        // A controller may have made some since the cell ended, and they must not be held against the next.
        self.note_inert_objects();
        self.inert.lock().reset();
        self.settler.settle(&*self.cluster).await.map(drop)
    }

    /// The objects that are not as they were in the clean state. On a cluster that is not ours: those that were claimed,
    /// and all in the scenario's namespace.
    pub async fn changed_objects(&self, namespace: &str) -> Result<Vec<Value>> {
        match self.baseline.lock().await.as_mut() {
            _ if !self.spec.boots => Ok(Vec::new()),
            _ if !self.abilities().disposable => self.ledger.objects(&self.api(), namespace).await,
            Some(baseline) => baseline.changed_objects(&*self.cluster).await,
            None => Baseline::default().changed_objects(&*self.cluster).await,
        }
    }

    /// The objects that a scenario in a namespace, or `setup`, may have written.
    pub async fn users_objects(&self, namespace: &str) -> Result<Vec<Value>> {
        match self.spec.setup && self.abilities().disposable {
            true => Baseline::default().changed_objects(&*self.cluster).await,
            false => self.changed_objects(namespace).await,
        }
    }

    /// Takes the cluster down or, if it is not ours, removes what was made in it.
    pub async fn release(self) -> Result<()> {
        let removed = self.ledger.remove(&self.api(), true).await;
        self.cluster.teardown().await.and(removed)
    }
}

async fn oldest_kubelet(api: &Api) -> Option<Version> {
    let nodes = api.list("/api/v1/nodes").await.ok()?;
    nodes.iter().filter_map(|node| object::text(&node["status"]["nodeInfo"]["kubeletVersion"]).parse().ok()).min()
}
