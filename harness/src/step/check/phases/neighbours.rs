//! Whether others can still write to the cluster, with the release installed and after it is gone.

use std::fs;

use anyhow::{Context as _, Result};
use http::Method;
use kubematrix_core::crd;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::release::references::Callee;
use kubematrix_core::release::{Finding, FindingType, Manifest};
use kubematrix_core::text::last_lines;
use serde_json::{Value, json};

use crate::api::{ApiError, MERGE_PATCH};
use crate::cluster::webhooks;
use crate::step::check::trial::Trial;
use crate::tools::helm::{self, Deed, Helm, Order, Trouble};

const NAME: &str = "unrelated";
const CONFIGURATIONS: [&str; 2] = ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"];

/// A webhook that must answer, and whose Service is not there.
pub struct DeadWebhook {
    /// `Kind/name` of its configuration.
    pub configuration: String,
    webhook: Value,
}

/// Objects that have nothing to do with any release, each with its resource.
fn unrelated_objects() -> Vec<(&'static str, Value)> {
    let pod =
        json!({"containers": [{"name": NAME, "image": "none"}], "nodeSelector": {"kubematrix.invalid/none": "none"}});
    let template = json!({"metadata": {"labels": {"app": NAME}}, "spec": pod});
    let set = json!({"spec": {"selector": {"matchLabels": {"app": NAME}}, "template": template}});
    let mut job = json!({"spec": {"template": {"spec": pod}}});
    job["spec"]["template"]["spec"]["restartPolicy"] = "Never".into();
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    vec![
        ("configmaps", json!({})),
        ("secrets", json!({})),
        ("serviceaccounts", json!({})),
        ("pods", json!({"spec": pod})),
        ("services", json!({"spec": {"ports": [{"port": 80}]}})),
        ("persistentvolumeclaims", json!({"spec": claim})),
        ("deployments", set.clone()),
        ("statefulsets", set.clone()),
        ("daemonsets", set.clone()),
        ("replicasets", set),
        ("jobs", job),
        ("ingresses", json!({"spec": {"rules": [{"host": "unrelated.invalid"}]}})),
        ("networkpolicies", json!({"spec": {"podSelector": {"matchLabels": {"app": NAME}}}})),
        ("roles", json!({})),
        ("namespaces", json!({})),
    ]
}

impl DeadWebhook {
    fn name(&self) -> &str {
        text(&self.webhook["name"])
    }

    fn may_match(&self, plural: &str) -> bool {
        let mut named = list(&self.webhook["rules"]).iter().flat_map(|rule| list(&rule["resources"]));
        named.any(|resource| resource == plural || resource == "*" || resource == "*/*")
    }
}

/// Whether a write failed by a policy's own decision, or only because a program of the release does not run here.
fn is_harmless(refusal: &str, is_simulated: bool) -> bool {
    let is_unserved =
        refusal.contains("complete list of server APIs") || refusal.contains("unable to handle the request");
    let is_decided = refusal.contains("denied the request") || refusal.contains("denied request");
    is_decided || (is_simulated && is_unserved) || Trouble::in_refusal(refusal).is_some()
}

impl Trial<'_> {
    /// What the installed release does to the writes of others. `references` are the findings in what it points at.
    pub(super) async fn harm_to_neighbours(&mut self, references: &[Finding]) -> Result<Vec<Finding>> {
        let mut dead = self.dead_webhooks().await?;
        dead.retain(|it| references.iter().any(|of| of.kind == FindingType::Dangling && of.object == it.configuration));
        let mut findings = self.blocked_by(&dead, "with the release installed").await?;

        let is_simulated = self.cell.is_simulated();
        let acts_on_all = |manifest: &Manifest| match object::kind(&manifest.body) {
            crd::KIND | "APIService" => true,
            kind => kind.ends_with("WebhookConfiguration") && !is_simulated,
        };
        let suspects: Vec<Manifest> = self.written().into_iter().filter(|it| acts_on_all(it)).cloned().collect();
        if suspects.is_empty() || !findings.is_empty() {
            return Ok(findings);
        }
        for (tool, refusal) in self.write_as_a_neighbour().await? {
            if is_harmless(&refusal, is_simulated) {
                continue;
            }
            let refusal = refusal.replace(&*self.cell.shell.dir().to_string_lossy(), "");
            let message = format!("with the release installed, {tool} cannot write an unrelated ConfigMap: {refusal}");
            let is_named = |suspect: &&Manifest| {
                let kind = suspect.body["spec"]["names"]["kind"].as_str();
                refusal.contains(object::name(&suspect.body))
                    || kind.is_some_and(|kind| refusal.contains(&format!(".{kind}")))
            };
            let named = suspects.iter().find(is_named);
            let finding = named.unwrap_or(&suspects[0]).finding(FindingType::BreaksCluster, None, &message);
            let is_certain = named.is_some() || self.opened.dependencies.is_empty();
            findings.push(if is_certain { finding } else { finding.excused("the cause may be in `--with`") });
        }
        Ok(findings)
    }

    /// Has kubectl and Helm each write a ConfigMap in another namespace. Returns those that could not, with their words.
    async fn write_as_a_neighbour(&mut self) -> Result<Vec<(&'static str, String)>> {
        let (cell, namespace) = (self.cell, self.elsewhere().await?);
        cell.lease.settler.await_schemas(&*cell.lease.cluster, cell.version()).await?;
        let map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        let name = format!("{NAME}-{}", cell.checks.assessments.len());
        let by_kubectl = self.installer.writer.kubectl.apply_plainly(&namespace, map(&name));
        let by_helm = async {
            let Ok(program) = helm::program(&cell.context.store).await else { return Ok(None) };
            let helm = Helm::new(program, cell.shell.dir()).await?;
            let chart = cell.shell.write("Chart.yaml", format!("apiVersion: v2\nname: {NAME}\nversion: 1.0.0\n"))?;
            let chart = chart.parent().context("a temporary file has no folder")?;
            fs::create_dir(chart.join("templates"))?;
            fs::write(chart.join("templates/map.yaml"), serde_yaml::to_string(&map(&format!("{name}-helm")))?)?;
            let order = Order { deed: Deed::Install(chart), release: &name, namespace: &namespace, flags: Vec::new() };
            helm.finish(&mut helm.command(&cell.shell, &order)?).await.map(Some)
        };
        let (by_kubectl, by_helm) = tokio::try_join!(by_kubectl, by_helm)?;
        if by_helm.is_none() {
            self.assessment.notes.push("there is no Helm here, so only kubectl was tried beside the release".into());
        }
        let mut refusals = Vec::from_iter(by_kubectl.map(|said| ("kubectl", last_lines(&said, 3).to_owned())));
        refusals.extend(by_helm.and_then(|reply| reply.refusal).map(|said| ("Helm", said)));
        Ok(refusals)
    }

    pub(super) async fn dead_webhooks(&self) -> Result<Vec<DeadWebhook>> {
        let api = self.cell.api();
        let services = api.list("/api/v1/services").await?;
        let mut dead = Vec::new();
        for plural in CONFIGURATIONS {
            let resource = api.resource_named(plural).await?;
            for stored in api.list(&resource.collection("")).await? {
                for webhook in list(&stored["webhooks"]).iter().filter(|webhook| webhook["failurePolicy"] == "Fail") {
                    if Callee::of(&webhook["clientConfig"]["service"]).is_some_and(|it| it.fault(&services).is_some()) {
                        let configuration = format!("{}/{}", resource.kind, object::name(&stored));
                        dead.push(DeadWebhook { configuration, webhook: webhook.clone() });
                    }
                }
            }
        }
        Ok(dead)
    }

    /// Tries what the webhooks' rules match, and reports each one for which the server refuses a write.
    pub(super) async fn blocked_by(&mut self, dead: &[DeadWebhook], when: &str) -> Result<Vec<Finding>> {
        let mut objects = unrelated_objects();
        objects.retain(|(plural, _)| dead.iter().any(|webhook| webhook.may_match(plural)));
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let (cell, namespace) = (self.cell, self.elsewhere().await?);
        if cell.is_simulated() {
            let callees: Vec<Callee<'_>> =
                dead.iter().filter_map(|it| Callee::of(&it.webhook["clientConfig"]["service"])).collect();
            let is_dead = |service: &webhooks::Service| {
                callees.iter().any(|it| it.namespace == service.namespace && it.name == service.name)
            };
            // The others would fail too, but only since their Pods do not run.
            webhooks::ignore_failures(&cell.api(), |service| !is_dead(service)).await?;
        }
        cell.lease.call_webhooks(true).await?;
        let mut refusals = Vec::new();
        for (plural, body) in objects {
            refusals.push((plural, self.write_and_delete(&namespace, plural, body).await));
        }
        cell.lease.call_webhooks(false).await?;

        let mut findings: Vec<Finding> = Vec::new();
        for (plural, refusal) in refusals {
            let Err(ApiError::Refused { message, .. }) = refusal else { continue };
            let Some(webhook) = dead.iter().find(|it| message.contains(&format!("webhook \"{}\"", it.name()))) else {
                continue;
            };
            if !findings.iter().any(|known| known.object == webhook.configuration) {
                let fault =
                    format!("its Service or port is not there, and the server calls \"{}\" in vain", webhook.name());
                let message = format!("{when}, {plural} that have nothing to do with it are refused: {fault}");
                findings.push(self.finding_for(FindingType::BreaksCluster, &webhook.configuration, &message));
            }
        }
        Ok(findings)
    }

    async fn write_and_delete(&self, namespace: &str, plural: &str, mut body: Value) -> Result<(), ApiError> {
        let api = self.cell.api();
        let resource = api.resource_named(plural).await?;
        body["metadata"] = json!({"generateName": format!("{NAME}-")});
        let created = api.create(&resource.collection(namespace), &resource.typed(body)).await?;
        let path = resource.path_of(&created);
        api.write(Method::PATCH, &path, MERGE_PATCH, &json!({"metadata": {"labels": {NAME: "yes"}}})).await?;
        api.delete(&path, json!({"gracePeriodSeconds": 0})).await.map(drop)
    }

    /// A finding at the manifest of an object, or at the release if one of its programs made the object.
    pub(super) fn finding_for(&self, kind: FindingType, title: &str, message: &str) -> Finding {
        let rendered = self.attempts.iter().flat_map(|attempt| &attempt.rendered);
        match self.applied.iter().chain(rendered).find(|manifest| object::title(&manifest.body) == title) {
            Some(manifest) => manifest.finding(kind, None, message),
            None => Finding::new(kind, title.into(), self.opened.name().into(), message),
        }
    }
}
