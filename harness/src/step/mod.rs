//! What each verb does. A verb sees only its cell: the API, kubectl, programs and variables.

pub mod apply;
mod assert;
mod check_apis;
mod delete;
pub mod evidence;
mod exec;
pub mod helm;
mod http;
mod logs;
mod outcome;
mod patch;
mod pods;
mod run;
mod scale;
pub mod shell;
mod start;
mod steady;
mod upgrade;
mod wait;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

pub use self::logs::read as read_log;
pub use self::outcome::{Failure, Halt, Outcome};
use self::shell::Shell;
pub use self::start::Programs;
use crate::api::{Api, ApiError, Discovery, Query, Resource, Subject};
use crate::cluster::audit::Cursor;
use crate::cluster::{Context, Lease};
use crate::redact::Redactor;
use crate::scenario::{Action, Expect, Files, Situation, Step, Variant, Vars};
use crate::version::{Version, Wanted};

/// One scenario while it runs on one cluster.
pub struct Cell<'a> {
    pub context: &'a Context,
    pub lease: &'a Lease,
    pub variant: &'a Variant,
    pub vars: Vars,
    /// The scenario's own namespace.
    pub namespace: String,
    pub shell: Shell<'a>,
    pub programs: Programs,
    pub secrets: Redactor,
    /// The patch that each upgrade goes to.
    pub hops: HashMap<Wanted, Version>,
    /// What each version that `checkApis` names serves.
    pub consulted: HashMap<Wanted, Arc<Discovery>>,
    /// Where the requests that no `checkApis` has judged begin.
    unchecked: Cursor,
    /// Where the cell's requests begin.
    started: Cursor,
    /// The last step asked not to wait for what it wrote.
    in_a_hurry: bool,
}

/// What a verb is told beside its own options.
pub struct Call<'a> {
    pub step: &'a Step,
    pub namespace: &'a str,
    pub expect: &'a Expect,
    pub deadline: Instant,
    /// The time from the step's start to its deadline.
    pub limit: Duration,
}

impl Call<'_> {
    /// The failure for a step whose time is up while `state` holds.
    pub fn timed_out(&self, state: impl std::fmt::Display) -> Failure {
        let limit =
            humantime::format_duration(Duration::from_millis(self.limit.as_millis().next_multiple_of(100) as u64));
        Failure { timed_out: true, ..Failure::new(format!("timed out after {limit}: {state}")) }
    }
}

impl<'a> Cell<'a> {
    pub fn new(context: &'a Context, lease: &'a Lease, variant: &'a Variant, namespace: &str) -> anyhow::Result<Self> {
        let (shell, secrets) = (Shell::new(context, lease)?, Redactor::default());
        let mut vars = variant.vars.clone();
        vars.set_text("namespace", namespace);
        vars.set_text("kubeconfig", &shell.kubeconfig(namespace)?.to_string_lossy());
        vars.set_kubernetes(lease.access().version.minor);
        secrets.learn_kubeconfig(&lease.access().kubeconfig);
        let now = Cursor::at_end(lease.cluster.audit_log().as_deref());
        Ok(Self {
            context,
            lease,
            variant,
            vars,
            namespace: namespace.into(),
            shell,
            programs: Programs::default(),
            secrets,
            hops: HashMap::new(),
            consulted: HashMap::new(),
            unchecked: now,
            started: now,
            in_a_hurry: false,
        })
    }

    fn api(&self) -> Api {
        self.lease.api()
    }

    fn files(&self) -> &'a Files {
        &self.variant.scenario.files
    }

    /// What `when` is judged against at this moment.
    pub fn situation(&self) -> Situation {
        Situation { kubernetes: Some(self.lease.access().version.into()), backend: Some(self.lease.spec.backend) }
    }

    /// Waits until what earlier steps set in motion is in force, so that this one does not race it.
    pub async fn prepare(&mut self, step: &Step) -> Result<(), Halt> {
        if std::mem::take(&mut self.in_a_hurry) {
            return Ok(());
        }
        let (settler, cluster) = (&self.lease.settler, &*self.lease.cluster);
        self.settle().await?;
        settler.refresh_controllers(cluster).await?;
        let version = self.lease.access().version;
        let validating_kubectl = match &step.action {
            Action::Apply(apply) => {
                apply.validate.then(|| apply.kubectl.map_or(version.minor, |skew| skew.from(version.minor).minor))
            }
            Action::Run(_) | Action::Helm(_) => Some(version.minor),
            _ => None,
        };
        if let Some(minor) = validating_kubectl {
            settler.await_schemas(cluster, Version { minor, patch: 0 }).await?;
        }
        Ok(())
    }

    /// Returns the changed CRDs that did not come into force, each with the reason.
    async fn settle(&self) -> Result<Vec<(String, String)>, Halt> {
        self.programs.trust(&self.api()).await;
        Ok(self.lease.settler.settle(&*self.lease.cluster).await?)
    }

    /// Runs a step's verb once. The runner unfolds `include` itself.
    pub async fn perform(&mut self, call: &Call<'_>) -> Result<Outcome, Halt> {
        let done = match &call.step.action {
            Action::Apply(verb) => apply::run(self, call, verb).await,
            Action::Assert(verb) => assert::run(self, call, verb).await,
            Action::Wait(verb) => wait::run(self, call, verb).await,
            Action::Scale(verb) => scale::run(self, call, verb).await,
            Action::Patch(verb) => patch::run(self, call, verb).await,
            Action::Delete(verb) => delete::run(self, call, verb).await,
            Action::Run(verb) => run::run(self, call, verb).await,
            Action::Helm(verb) => helm::run(self, call, verb).await,
            Action::Start(verb) => start::run(self, call, verb).await,
            Action::Stop(verb) => start::stop(self, call, verb).await,
            Action::Logs(verb) => logs::run(self, call, verb).await,
            Action::Exec(verb) => exec::run(self, call, verb).await,
            Action::Http(verb) => http::run(self, call, verb).await,
            Action::UpgradeCluster(verb) => upgrade::run(self, call, verb).await,
            Action::CheckApis(verb) => check_apis::run(self, verb).await,
            Action::Include(_) => Err(Halt::Broken("`include` is not a verb of its own".into())),
        };
        let mut outcome = match done {
            Err(Halt::Refused(outcome)) => *outcome,
            other => other?,
        };
        if let Some(refusal) = &mut outcome.refusal {
            refusal.extend(evidence::missing_kind(&self.api(), refusal).await);
        }
        Ok(outcome)
    }

    /// The paths of the objects that a write to a target goes to, and the client to send it with.
    async fn written_by(&self, query: &Query) -> Result<(Api, Resource, Vec<String>), Halt> {
        let api = self.api();
        let (resource, paths) = match &query.subject {
            Subject::Spelt(spelling) if !query.name.is_empty() => {
                let resource = api.resource_named(spelling).await?;
                (resource.clone(), vec![resource.path(&query.namespace, &query.name)])
            }
            _ => {
                let (resource, objects) = api.select(query).await?;
                (resource.clone(), objects.iter().map(|object: &Value| resource.path_of(object)).collect())
            }
        };
        if paths.is_empty() {
            return Err(
                ApiError::Refused { code: 404, message: format!("{query} not found"), warnings: Vec::new() }.into()
            );
        }
        let pinned = match &query.subject {
            Subject::Spelt(spelling) => Discovery::pins(spelling, &resource),
            Subject::Kind { .. } => true,
        };
        Ok((if pinned { api.on_users_behalf() } else { api }, resource, paths))
    }
}
