//! One scenario while it runs on one cluster. This is all that a verb can see of either.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use indexmap::{IndexMap, IndexSet};
use kubematrix_core::backend::Backend;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::matcher::Definitions;
use kubematrix_core::object;
use kubematrix_core::redact::Redactor;
use kubematrix_core::results::NodeKind;
use kubematrix_core::scenario::{AllowRestarts, Files, Isolation, Late, Situation, Variant, Vars};
use kubematrix_core::settings::Webhooks;
use kubematrix_core::version::{Version, Wanted};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::denials::NeverDenied;
use super::health::Health;
use super::identity::Started;
use super::logs::{Ban, Mark};
use super::probe::Probes;
use super::suite::Suites;
use super::{Checks, Programs};
use crate::api::{Api, ApiError, Discovery};
use crate::cluster::audit::{Cursor, Request};
use crate::cluster::webhooks::{self, Service};
use crate::cluster::{Claim, Context, Lease};
use crate::host::Finished;
use crate::store::Binaries;
use crate::tools::Shell;

pub struct Cell<'a> {
    pub vars: Vars,
    /// The scenario's own namespace.
    pub namespace: String,
    pub shell: Shell<'a>,
    pub programs: Programs,
    /// By the name of a `start` step.
    pub(super) identities: IndexMap<String, Started>,
    pub probes: Probes,
    pub(super) health: Health,
    pub suites: Suites,
    pub checks: Checks,
    pub secrets: Arc<Redactor>,
    pub(super) never_denied: Vec<NeverDenied>,
    /// What the `lacks` of earlier steps still forbid.
    pub(super) bans: Vec<Ban>,
    /// For each target of a `drain` or `stopNode`, the node that it meant.
    pub(super) taken_nodes: HashMap<String, String>,
    warnings: Mutex<IndexSet<String>>,
    /// By the name of a step.
    marks: HashMap<String, Mark>,
    /// What the running step has announced.
    claims: Mutex<Vec<Claim>>,
    pub(super) context: &'a Context,
    pub(super) lease: &'a Lease,
    variant: &'a Variant,
    others: Versions,
    /// Where the requests that no `checkApis` has judged begin.
    unchecked: Cursor,
    /// Where the cell's requests begin.
    pub(super) started: Cursor,
    /// The last step asked not to wait for what it wrote.
    skip_settling: bool,
}

/// The versions other than its own that a cell's steps name.
#[derive(Default)]
pub struct Versions {
    /// The patch that each upgrade goes to.
    pub hops: HashMap<Wanted, Version>,
    /// What each version that `checkApis` names serves.
    pub consulted: HashMap<Wanted, Arc<Discovery>>,
}

impl<'a> Cell<'a> {
    pub fn new(
        context: &'a Context,
        lease: &'a Lease,
        variant: &'a Variant,
        namespace: &str,
        others: Versions,
    ) -> Result<Self> {
        let shell = Shell::new(context, lease)?;
        let mut vars = variant.vars.clone();
        vars.set_text("namespace", namespace);
        vars.set_text("kubeconfig", &shell.kubeconfig(namespace)?.to_string_lossy());
        vars.set_kubernetes(lease.access().version.minor);
        if let Some(kubelet) = lease.kubelet() {
            vars.set_kubelet(kubelet.minor);
        }
        let secrets = super::secrets::at_start(context, lease, variant);
        let now = Cursor::at_end(lease.cluster.audit_log().as_deref());
        let health = Health::default();
        if lease.abilities().node == NodeKind::Real {
            // On a cluster that others use too, only the namespaces that the steps name are watched.
            let is_alone = lease.abilities().disposable && variant.isolation != Isolation::Namespace;
            health.watch(&lease.api(), if is_alone { "" } else { namespace });
        }
        Ok(Self {
            vars,
            namespace: namespace.into(),
            shell,
            programs: Programs::default(),
            identities: IndexMap::new(),
            probes: Probes::default(),
            health,
            suites: Suites::default(),
            checks: Checks::default(),
            secrets,
            never_denied: Vec::new(),
            bans: Vec::new(),
            taken_nodes: HashMap::new(),
            warnings: Mutex::default(),
            marks: HashMap::new(),
            claims: Mutex::default(),
            context,
            lease,
            variant,
            others,
            unchecked: now,
            started: now,
            skip_settling: false,
        })
    }

    /// The value that an option has at this moment.
    pub fn value<T: DeserializeOwned>(&self, option: &Late<T>) -> Result<Arc<T>, InputError> {
        option.get(&self.vars)
    }

    /// What `when` is judged against at this moment.
    pub fn situation(&self) -> Situation {
        Situation { kubernetes: Some(self.version().into()), backend: Some(self.lease.spec.backend) }
    }

    /// Notes something that was probably not meant. It does not change the verdict.
    pub(super) fn warn(&self, warning: String) {
        self.warnings.lock().insert(warning);
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().iter().cloned().collect()
    }

    /// Notes a way in which the cell proves less than it would on another cluster.
    pub(super) fn caveat(&self, caveat: &str) {
        self.lease.stand_ins.note(&self.namespace, caveat.into());
    }

    pub fn note_unused_settings(&self) {
        let spec = &self.lease.spec;
        if spec.settings.kind_config.is_some() && spec.backend != Backend::Kind {
            self.caveat("`kindConfig` had no effect: this cluster is not kind's");
        }
    }

    /// Notes that a step begins, for probes and for `logs` with `since`.
    pub fn mark(&mut self, step: String) {
        self.probes.step_begins(&step);
        self.marks.insert(step, Mark { at: jiff::Timestamp::now(), programs: self.programs.positions() });
    }

    pub(super) fn mark_of(&self, step: &str) -> Option<&Mark> {
        self.marks.get(step)
    }

    /// Whether a namespace is another cell's own.
    pub(super) fn is_a_neighbours(&self, namespace: &str) -> bool {
        namespace != self.namespace && self.lease.is_of_a_cell(namespace)
    }

    pub(super) async fn definitions(&self) -> Result<Arc<Definitions>, ApiError> {
        self.lease.definitions().await
    }

    pub(super) fn files(&self) -> &'a Files {
        &self.variant.scenario.files
    }

    pub(super) fn scenario_dir(&self) -> &'a Path {
        &self.variant.scenario.dir
    }

    pub(super) fn allowed_restarts(&self) -> &'a AllowRestarts {
        &self.variant.allow_restarts
    }

    pub(super) fn step_timeout(&self) -> Duration {
        self.variant.step_timeout
    }

    pub(super) fn api(&self) -> Api {
        self.lease.api()
    }

    pub(super) fn version(&self) -> Version {
        self.lease.access().version
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.lease.abilities().node == NodeKind::Simulated
    }

    pub(super) fn simulates_jobs(&self) -> bool {
        self.lease.spec.simulate_jobs
    }

    /// Whether the cluster is someone else's.
    pub(super) fn is_borrowed(&self) -> bool {
        !self.lease.abilities().disposable
    }

    /// The kubectl of a version, or else the cluster's own.
    pub(super) async fn kubectl(&self, other: Option<Wanted>) -> Result<PathBuf> {
        match other {
            Some(other) => self.context.kubectl(other).await,
            None => Ok(self.lease.access().kubectl),
        }
    }

    /// The programs of the cluster's version, whatever the cluster itself runs.
    pub(super) async fn binaries(&self) -> Result<Binaries> {
        self.context.binaries(self.version()).await
    }

    /// The API server's URL.
    pub(super) fn server(&self) -> String {
        object::text(&self.lease.access().kubeconfig["clusters"][0]["cluster"]["server"]).into()
    }

    /// Announces an object that is about to be written.
    pub(super) async fn announce(&self, manifest: &Value, namespace: &str) -> Result<(), ApiError> {
        self.secrets.learn_object(manifest);
        let claim = self.lease.claim(manifest, namespace).await?;
        self.claims.lock().extend(claim);
        Ok(())
    }

    /// Records which of the announced objects the step has made.
    pub async fn confirm(&self) {
        let claims = std::mem::take(&mut *self.claims.lock());
        self.lease.confirm(claims).await;
    }

    /// The objects that the scenario or `setup` may have written.
    pub(super) async fn users_objects(&self) -> Result<Vec<Value>> {
        self.lease.users_objects(&self.namespace).await
    }

    /// Waits until what earlier steps set in motion is in force, so that the next one does not race it.
    /// `is_unaffected_by_crds` is asked only if there is something to wait for.
    pub async fn prepare(
        &mut self,
        validating_kubectl: Option<u32>,
        is_unaffected_by_crds: impl FnOnce(&Self) -> bool,
    ) -> Result<()> {
        if std::mem::take(&mut self.skip_settling) {
            return Ok(());
        }
        self.settle().await?;
        if self.lease.settler.is_behind_on_crds().await && is_unaffected_by_crds(self) {
            return Ok(());
        }
        self.lease.settler.refresh_controllers(&*self.lease.cluster).await?;
        if let Some(minor) = validating_kubectl {
            self.lease.settler.await_schemas(&*self.lease.cluster, Version { minor, patch: 0 }).await?;
        }
        Ok(())
    }

    /// Lets the next step begin before what this one wrote is in force.
    pub(super) fn skip_settling(&mut self) {
        self.skip_settling = true;
    }

    /// Returns the changed CRDs that did not come into force, each with the reason.
    pub(super) async fn settle(&self) -> Result<Vec<(String, String)>> {
        self.programs.trust(&self.api()).await;
        if self.is_simulated() && self.lease.spec.settings.webhooks == Webhooks::IgnoreUnserved {
            webhooks::ignore_failures(&self.api(), |service| !self.programs.have_served(service)).await?;
        }
        self.lease.settler.settle(&*self.lease.cluster).await
    }

    pub(super) fn audit_log(&self) -> Option<PathBuf> {
        self.lease.cluster.audit_log()
    }

    /// Visits the requests since the cell began, if the cluster records any.
    pub(super) fn all_requests(&self, visit: impl FnMut(Request)) -> std::io::Result<()> {
        let mut cursor = self.started;
        self.audit_log().map_or(Ok(()), |log| cursor.read(&log, visit))
    }

    /// Visits the requests since the last call or upgrade. Returns whether the cluster records any.
    pub(super) fn new_requests(&mut self, visit: impl FnMut(Request)) -> std::io::Result<bool> {
        self.audit_log().map_or(Ok(false), |log| self.unchecked.read(&log, visit).map(|()| true))
    }

    pub(super) fn served_by(&self, version: Wanted) -> Result<Arc<Discovery>> {
        let served = self.others.consulted.get(&version).cloned();
        served.with_context(|| format!("{version} was not known when the run was planned"))
    }

    /// Goes up one minor. A kubelet that can stay behind does, until [`Self::upgrade_kubelets`].
    pub(super) async fn upgrade(&mut self, hop: Wanted) -> Result<()> {
        let to = self.others.hops.get(&hop);
        let to = *to.with_context(|| format!("the upgrade to {hop} was not known when the run was planned"))?;
        self.lease.upgrade(to).await.with_context(|| format!("the upgrade to {to} failed"))?;
        self.vars.set_kubernetes(to.minor);
        self.note_kubelet();
        self.unchecked = Cursor::at_end(self.audit_log().as_deref());
        Ok(())
    }

    /// Brings the kubelets to the version of an upgraded control plane. Returns the new one, if they were behind.
    pub(super) async fn upgrade_kubelets(&mut self) -> Result<Option<Version>> {
        let replaced = self.lease.upgrade_kubelets().await.context("the upgrade of the kubelet failed")?;
        self.note_kubelet();
        Ok(replaced)
    }

    fn note_kubelet(&mut self) {
        if let Some(kubelet) = self.lease.kubelet() {
            self.vars.set_kubelet(kubelet.minor);
        }
    }

    /// Sends a Service's webhook calls to a program on this host.
    pub(super) async fn route(&self, service: &Service, to: SocketAddr) -> Result<()> {
        self.lease.cluster.route(service, Some(to)).await
    }

    /// What a program left, or none if it is not running.
    pub(super) async fn stop_program(&mut self, name: &str) -> Result<Option<Finished>> {
        if let Some(service) = self.programs.stop_serving(name) {
            self.lease.cluster.route(&service, None).await?;
        }
        self.programs.stop(name).await
    }

    pub async fn stop_programs(&mut self) -> Result<()> {
        let names: Vec<String> = self.programs.names().map(str::to_owned).collect();
        for name in names.iter().rev() {
            self.stop_program(name).await?;
        }
        Ok(())
    }
}
