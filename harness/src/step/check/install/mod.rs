//! Installs releases on one cluster, in an order that cannot be blamed for a refusal, and collects the findings.

mod inspect;
mod review;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail};
use kubematrix_core::catalog;
use kubematrix_core::crd::{self, KIND as CRD};
use kubematrix_core::object::{self, text};
use kubematrix_core::release::standins::{self, Addresses, Amendment};
use kubematrix_core::release::workload::{self, Held, Want};
use kubematrix_core::release::{Field, Finding, FindingType, Manifest, Origin, Verdict};
use kubematrix_core::results::NodeKind;
use kubematrix_core::scenario::verbs::Mode;
use serde_json::{Value, json};

use super::pods::Pods;
use super::write::{Cause, Target, Writer};
use crate::api::{ApiError, Resource};
use crate::cluster::Lease;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Namespaces,
    Definitions,
    Objects,
    /// Pods, which admission checks against other objects, and what needs a conversion webhook.
    Dependents,
    /// What would stand in the way of the others.
    Gatekeepers,
}

struct Definition {
    body: Value,
    /// Where it is stored; none if it was refused or never came into force.
    resource: Option<Resource>,
}

pub struct Installer<'a> {
    lease: &'a Lease,
    pub writer: Writer<'a>,
    default_namespace: &'a str,
    pub addresses: Addresses,
    held: Held,
    /// The input's workloads as they were stored, whose Pods are looked at when all else is in.
    workloads: Vec<(Manifest, Value)>,
    /// The names of the CRDs that did not come into force, each with the reason.
    stuck: Vec<(String, String)>,
    namespaces: HashSet<String>,
    /// By group and kind.
    definitions: HashMap<(String, String), Definition>,
    /// The names of the CRDs whose conversion webhook was switched off.
    amended: HashSet<String>,
    /// The groups that APIServices in the input stand for.
    aggregated: HashSet<String>,
    served: HashMap<String, Vec<Resource>>,
    /// Whether the server drops a field, as a trial showed, by apiVersion, kind and path.
    trials: HashMap<String, bool>,
    /// The objects, as `Kind/name`, that went in uninspected and lost fields.
    trimmed: Vec<String>,
    /// Whether to look for more than refusals.
    inspect: bool,
    findings: Vec<Finding>,
}

fn kind_key(body: &Value) -> (String, String) {
    (object::group_of(object::api_version(body)).into(), object::kind(body).into())
}

fn defined_key(crd: &Value) -> (String, String) {
    (text(&crd["spec"]["group"]).into(), text(&crd["spec"]["names"]["kind"]).into())
}

fn is_built_in(body: &Value) -> bool {
    object::is_built_in(object::api_version(body))
}

impl<'a> Installer<'a> {
    pub async fn new(lease: &'a Lease, writer: Writer<'a>, default_namespace: &'a str) -> Result<Self> {
        let own_service = writer.api.get("/api/v1/namespaces/default/services/kubernetes").await?;
        Ok(Self {
            lease,
            writer,
            default_namespace,
            addresses: Addresses::around(text(&own_service["spec"]["clusterIP"])),
            held: Held::default(),
            workloads: Vec::new(),
            stuck: Vec::new(),
            namespaces: HashSet::new(),
            definitions: HashMap::new(),
            amended: HashSet::new(),
            aggregated: HashSet::new(),
            served: HashMap::new(),
            trials: HashMap::new(),
            trimmed: Vec::new(),
            inspect: false,
            findings: Vec::new(),
        })
    }

    /// Installs what the input depends on, or its previous release. Gives only the objects that did not go in.
    pub async fn prepare(&mut self, manifests: &[&Manifest]) -> Result<Vec<Finding>> {
        let findings = self.install(manifests, false).await?;
        self.lease.settler.settle(&*self.lease.cluster).await?;
        self.writer.upgrading |= !manifests.is_empty();
        Ok(findings)
    }

    /// The objects that have lost fields since this was last asked, of those that [`Self::prepare`] wrote.
    pub fn take_trimmed(&mut self) -> Vec<String> {
        std::mem::take(&mut self.trimmed)
    }

    pub async fn check(&mut self, manifests: &[&Manifest]) -> Result<Vec<Finding>> {
        self.install(manifests, true).await
    }

    /// Writes objects that have been checked once more. Gives only those that did not go in.
    pub async fn write_again(&mut self, manifests: &[&Manifest]) -> Result<Vec<Finding>> {
        self.writer.upgrading = true;
        self.install(manifests, false).await
    }

    /// The release's workloads as they were stored, less Helm's hooks.
    pub fn workloads(&self) -> impl Iterator<Item = &(Manifest, Value)> {
        self.workloads.iter().filter(|(manifest, _)| !manifest.is_hook())
    }

    /// Whether a conversion webhook was switched off.
    pub fn has_amended_crds(&self) -> bool {
        !self.amended.is_empty()
    }

    /// The object that a manifest describes, with where it is stored, if the cluster has it.
    pub async fn find(&mut self, manifest: &Manifest) -> Result<Option<(String, Value)>> {
        let Manifest { body, .. } = manifest;
        let Some(resource) = self.resource_of(body).await?.filter(|_| !object::name(body).is_empty()) else {
            return Ok(None);
        };
        let path = resource.path(workload::namespace_of(body, self.default_namespace), object::name(body));
        Ok(self.writer.read(&path).await?.map(|stored| (path, stored)))
    }

    /// None if the server does not serve the object's kind in its apiVersion.
    pub async fn resource_of(&mut self, body: &Value) -> Result<Option<Resource>> {
        let api_version = object::api_version(body);
        if !self.served.contains_key(api_version) {
            let resources = match self.writer.api.resources_of(api_version).await {
                Err(ApiError::Refused { code: 400 | 503, .. }) => Vec::new(),
                answer => answer?,
            };
            self.served.insert(api_version.into(), resources);
        }
        Ok(self.served[api_version].iter().find(|resource| resource.kind == object::kind(body)).cloned())
    }

    /// The findings in the Pods of all the workloads that were checked.
    pub async fn check_pods(&mut self) -> Result<Vec<Finding>> {
        // The release's admission policies and quotas apply to its own Pods.
        self.lease.settler.settle(&*self.lease.cluster).await?;
        self.lease.settler.await_quotas(&*self.lease.cluster).await?;
        let mut findings = Vec::new();
        for (manifest, stored) in &self.workloads {
            // A Pod that is stored was admitted, and so was that of a hook which Helm has run.
            let has_run = manifest.is_hook() && self.writer.leaves_charts_to_helm && object::kind(stored) == "Job";
            if object::kind(stored) != "Pod" && !has_run {
                match self.pods().admission(manifest, stored).await {
                    // A webhook that takes no dry runs will get the real Pod.
                    Err(_) if self.lease.abilities().node == NodeKind::Real => {}
                    refusals => findings.extend(refusals?),
                }
            }
            findings.extend(self.pods().references(manifest, stored).await?);
        }
        Ok(findings)
    }

    pub fn pods(&self) -> Pods<'_> {
        Pods { writer: &self.writer, held: Some(&self.held), version: self.lease.access().version }
    }

    fn learn(&mut self, manifests: &[&Manifest]) {
        for body in manifests.iter().map(|manifest| &manifest.body) {
            self.held.add(body, self.default_namespace);
            if object::kind(body) == "APIService" {
                self.aggregated.insert(text(&body["spec"]["group"]).into());
            }
        }
    }

    async fn install(&mut self, manifests: &[&Manifest], inspect: bool) -> Result<Vec<Finding>> {
        self.inspect = inspect;
        self.learn(manifests);

        // Built-in kinds are validated first, before each new CRD has the server publish its schemas anew.
        let (built_in, custom): (Vec<&Manifest>, _) = manifests.iter().partition(|each| is_built_in(&each.body));
        let mut targets = self.targets(&built_in).await?;
        self.validate(&targets).await?;
        self.run(Stage::Namespaces, &mut targets).await?;
        let crds = self.run(Stage::Definitions, &mut targets).await?;
        self.stuck = self.lease.settler.settle(&*self.lease.cluster).await?;
        self.served.clear();

        let custom = self.targets(&custom).await?;
        if inspect && !custom.is_empty() {
            self.lease.settler.await_schemas(&*self.lease.cluster, self.lease.access().version).await?;
            self.validate(&custom).await?;
        }
        targets.extend(custom);
        for stage in [Stage::Objects, Stage::Dependents, Stage::Gatekeepers] {
            self.run(stage, &mut targets).await?;
        }
        for crd in &crds {
            self.read_conditions(crd).await?;
        }
        Ok(std::mem::take(&mut self.findings))
    }

    /// The manifests whose kind is served. The others become findings.
    async fn targets<'m>(&mut self, manifests: &[&'m Manifest]) -> Result<Vec<Target<'m>>> {
        let mut targets = Vec::new();
        for &manifest in manifests {
            match self.resource_of(&manifest.body).await? {
                Some(resource) => targets.push(self.target(manifest, &resource)),
                None => self.not_served(manifest).await?,
            }
        }
        Ok(targets)
    }

    fn target<'m>(&mut self, manifest: &'m Manifest, resource: &Resource) -> Target<'m> {
        let mut body = manifest.body.clone();
        if let Some(metadata) = body["metadata"].as_object_mut() {
            // An object that was exported from another cluster still carries these.
            metadata.retain(|key, _| key != "resourceVersion" && key != "uid");
            if !resource.namespaced {
                metadata.shift_remove("namespace");
            } else if metadata.get("namespace").is_none_or(|own| own.is_null() || own == "") {
                metadata.insert("namespace".into(), self.default_namespace.into());
            }
        }
        self.addresses.move_cluster_ips(&mut body);
        Target { manifest, resource: resource.clone(), body }
    }

    async fn not_served(&mut self, manifest: &Manifest) -> Result<()> {
        let (api_version, key) = (object::api_version(&manifest.body), kind_key(&manifest.body));
        let (group, kind) = &key;
        if !is_built_in(&manifest.body) && !self.definitions.contains_key(&key) {
            let message = match self.aggregated.contains(group) {
                true => format!("{group} is served by the release's own API server, which does not run here"),
                false => format!("the CRD of {kind}.{group} is not in the input; install it with `--with PATH`"),
            };
            self.findings.push(manifest.finding(FindingType::MissingCrd, Some(Field::parse("kind")), &message));
            return Ok(());
        }
        let discovery = self.writer.api.discovery().await?;
        let same_kind = discovery.resources.iter().filter(|resource| resource.kind == *kind);
        let others: Vec<&str> = same_kind.map(|resource| resource.api_version.as_str()).collect();
        let why = match self.definitions.get(&key) {
            Some(Definition { resource: None, .. }) => "; its CRD could not be installed".into(),
            _ if others.is_empty() => String::new(),
            _ => format!("; this server has it in {}", others.join(", ")),
        };
        let message = format!("no matches for kind \"{kind}\" in version \"{api_version}\"{why}");
        self.findings.push(manifest.finding(FindingType::Rejected, Some(Field::parse("apiVersion")), &message));
        self.define(&manifest.body, None);
        Ok(())
    }

    /// Notes a CRD. One that failed does not replace an earlier release's, which is still there.
    fn define(&mut self, body: &Value, resource: Option<&Resource>) {
        if object::kind(body) == CRD && (resource.is_some() || !self.definitions.contains_key(&defined_key(body))) {
            self.definitions.insert(defined_key(body), Definition { body: body.clone(), resource: resource.cloned() });
        }
    }

    /// Newer kubectls leave validation to the server, whose warnings [`Self::read_warnings`] reads.
    async fn validate(&mut self, targets: &[Target<'_>]) -> Result<()> {
        if self.inspect && !targets.is_empty() && self.validates_on_client() {
            let bodies: Vec<&Value> = targets.iter().map(|target| &target.body).collect();
            for (at, (field, message)) in self.writer.kubectl.validate(&bodies).await? {
                self.findings.push(targets[at].manifest.finding(FindingType::ClientValidation, field, &message));
            }
        }
        Ok(())
    }

    fn validates_on_client(&self) -> bool {
        catalog::behaviour().kubectl_validates_on_client.contains(self.lease.access().version)
    }

    fn stage(&self, body: &Value) -> Stage {
        let Some(definition) = self.definitions.get(&kind_key(body)) else {
            return match object::kind(body) {
                "Namespace" => Stage::Namespaces,
                CRD => Stage::Definitions,
                "Pod" => Stage::Dependents,
                "APIService" => Stage::Gatekeepers,
                kind if kind.contains("AdmissionPolicy") || kind.ends_with("WebhookConfiguration") => {
                    Stage::Gatekeepers
                }
                _ => Stage::Objects,
            };
        };
        match standins::needs_conversion(&definition.body, object::api_version(body)) {
            true => Stage::Dependents,
            false => Stage::Objects,
        }
    }

    /// Takes a stage's targets out of `waiting` and writes them. Returns those that were stored.
    async fn run<'m>(&mut self, stage: Stage, waiting: &mut Vec<Target<'m>>) -> Result<Vec<Target<'m>>> {
        let targets: Vec<Target<'m>> = waiting.extract_if(.., |target| self.stage(&target.body) == stage).collect();
        for namespace in targets.iter().map(|target| object::namespace(&target.body)) {
            self.provide_namespace(namespace).await?;
        }
        for key in targets.iter().map(|target| kind_key(&target.body)).collect::<HashSet<_>>() {
            self.stop_conversion(&key, stage == Stage::Dependents).await?;
        }
        let answers = self.writer.write_all(&targets).await?;
        let mut stored = Vec::new();
        for (target, written) in targets.into_iter().zip(answers) {
            self.define(&target.body, written.stored.is_ok().then_some(&target.resource));
            match &written.stored {
                Err(causes) => self.reject(&target, causes),
                Ok(stored) if self.inspect => {
                    self.read_losses(&target, stored).await?;
                    self.keep_workload(&target, stored);
                }
                Ok(stored) => self.note_losses(&target, stored),
            }
            if self.inspect {
                self.read_warnings(&target, &written.warnings, true);
            }
            stored.extend(written.stored.is_ok().then_some(target));
        }
        Ok(stored)
    }

    /// One that exists is fine, and one with a bad name shows in the refusal of its objects.
    async fn provide_namespace(&mut self, namespace: &str) -> Result<()> {
        if namespace.is_empty() || !self.namespaces.insert(namespace.into()) {
            return Ok(());
        }
        match self.writer.api.create("/api/v1/namespaces", &json!({"metadata": {"name": namespace}})).await {
            Err(error @ ApiError::Unreachable(_)) => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn reject(&mut self, target: &Target<'_>, causes: &[Cause]) {
        let namespace = object::namespace(&target.body);
        for (field, message) in causes {
            let want = Want::in_refusal(message).filter(|want| !self.held.has(want.kind, namespace, &want.name));
            self.findings.push(match want {
                Some(want) => self.pods().wanting(target.manifest, namespace, &want),
                None if self.is_too_large_to_record(target, message) => {
                    let advice = "`kubectl apply` copies the object there, on any version; `--mode server` does not";
                    target.manifest.finding(FindingType::Rejected, field.clone(), &format!("{message}; {advice}"))
                }
                None => target.manifest.finding(FindingType::Rejected, field.clone(), message),
            });
        }
    }

    /// Whether a refusal is only about the annotation in which client-side apply records an object.
    fn is_too_large_to_record(&self, target: &Target<'_>, refusal: &str) -> bool {
        let is_by_helm = self.writer.leaves_charts_to_helm && matches!(target.manifest.origin, Origin::Chart { .. });
        self.writer.mode == Mode::Client && !is_by_helm && refusal.contains("Too long") && refusal.contains("262144")
    }

    fn keep_workload(&mut self, target: &Target<'_>, stored: &Value) {
        if workload::template_path(&target.body).is_some() {
            self.workloads.push((target.manifest.clone(), stored.clone()));
        }
    }

    /// Switches off the conversion webhook of a group's kind. Returns whether there was one.
    pub async fn stop_conversion(&mut self, key: &(String, String), store_anything: bool) -> Result<bool> {
        let Some(Definition { body, resource: Some(resource) }) = self.definitions.get(key) else { return Ok(false) };
        let Some(Amendment { body, patch }) = standins::without_conversion(body, store_anything) else {
            return Ok(false);
        };
        if let Err(causes) = self.writer.amend(resource, &body, &patch).await?.stored {
            bail!("cannot switch off the webhook of {}: {}", object::title(&body), causes[0].1);
        }
        self.amended.insert(object::name(&body).into());
        // Nothing shows when the server has taken up a change to a CRD's storage.
        tokio::time::sleep(Duration::from_millis(500)).await;
        Ok(true)
    }

    async fn read_conditions(&mut self, crd: &Target<'_>) -> Result<()> {
        if let Some((_, why)) = self.stuck.iter().find(|(name, _)| name == object::name(&crd.body)) {
            let conditions = crd::conditions(&self.writer.read(&crd.path()).await?.unwrap_or_default());
            let message = if why.contains(&conditions) { why.clone() } else { format!("{why}: {conditions}") };
            let finding = crd.manifest.finding(FindingType::CrdCondition, None, &message);
            self.findings.push(Finding { weight: Verdict::Fails, ..finding });
        }
        if self.inspect {
            for message in crd::bad_conditions(&self.writer.read(&crd.path()).await?.unwrap_or_default()) {
                self.findings.push(crd.manifest.finding(FindingType::CrdCondition, None, &message));
            }
        }
        Ok(())
    }
}
