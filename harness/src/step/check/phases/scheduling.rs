//! Asks the scheduler whether a Pod fits the nodes of this version's kubeadm, where it would fit another version's.
//!
//! The nodes and Pods of the trial are only objects. Nothing runs them.

use std::time::Duration;

use anyhow::{Result, bail};
use kubematrix_core::object::{self, list};
use kubematrix_core::release::placement::{self, Markings};
use kubematrix_core::release::workload::{pod_finding, template_of};
use kubematrix_core::release::{Finding, FindingType, Manifest};
use serde_json::{Map, Value, json};

use crate::api::{Api, tolerating, with_query};
use crate::poll::{Poll, millis};
use crate::step::check::trial::Trial;

/// The label that says which version a node of the trial stands for, and the taint that keeps other Pods away.
const TRIAL: &str = "kubematrix.invalid/trial";
const THIS_VERSION: &str = "this";
const OTHER_VERSIONS: &str = "others";
const HOST_NAME: &str = "kubernetes.io/hostname";
const NODES: &str = "/api/v1/nodes";
const LIMIT: Duration = Duration::from_secs(60);

/// A workload, with what its Pod asks of the labels and taints that differ by version.
struct Question {
    manifest: Manifest,
    terms: Vec<Value>,
    tolerations: Vec<Value>,
}

struct Bench {
    api: Api,
    pods: String,
    /// The names of the nodes that it has made.
    nodes: Vec<String>,
}

impl Trial<'_> {
    pub(super) async fn scheduling(&mut self) -> Result<Vec<Finding>> {
        let version = self.cell.version();
        let mut questions = Vec::new();
        for manifest in self.written() {
            let Some(spec) = template_of(&manifest.body).map(|template| &template["spec"]) else { continue };
            if let Some(terms) = placement::terms_of(spec, version) {
                questions.push(Question {
                    manifest: manifest.clone(),
                    terms,
                    tolerations: list(&spec["tolerations"]).into(),
                });
            }
        }
        if questions.is_empty() {
            return Ok(Vec::new());
        }
        let pods = format!("/api/v1/namespaces/{}/pods", self.elsewhere().await?);
        let mut bench = Bench { api: self.cell.api().as_the_cluster(), pods, nodes: Vec::new() };
        let own = placement::nodes_of(version);
        let findings = bench.answer(&own, &questions).await;
        bench.clear().await?;
        findings
    }
}

impl Bench {
    async fn answer(&mut self, own: &[Markings; 2], questions: &[Question]) -> Result<Vec<Finding>> {
        for markings in placement::nodes_of_any_version() {
            let era = if own.contains(&markings) { THIS_VERSION } else { OTHER_VERSIONS };
            self.add_node(&markings, era).await?;
        }
        // A Pod that is bound to the last node shows that the scheduler knows them all.
        let last = json!({"nodeSelector": {HOST_NAME: self.nodes.last()}, "tolerations": [{"operator": "Exists"}]});
        let mut poll = Poll::within(LIMIT, millis(100));
        while !self.fits(last.clone()).await? {
            if !poll.again().await {
                bail!("the scheduler does not take up new nodes");
            }
        }
        let mut findings = Vec::new();
        for Question { manifest, terms, tolerations } in questions {
            let [here, elsewhere] = [THIS_VERSION, OTHER_VERSIONS].map(|era| asking(era, terms, tolerations));
            if !self.fits(here).await? && self.fits(elsewhere).await? {
                findings.push(unschedulable(manifest, &own[1]));
            }
        }
        Ok(findings)
    }

    async fn add_node(&mut self, markings: &Markings, era: &str) -> Result<()> {
        let name = format!("trial-{}", self.nodes.len());
        let mut labels: Map<String, Value> = markings.labels.iter().map(|key| (key.to_string(), "".into())).collect();
        labels.extend([(TRIAL.into(), era.into()), (HOST_NAME.into(), name.clone().into())]);
        let keys = markings.taints.iter().chain(&[TRIAL]);
        let taints: Vec<Value> = keys.map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        let room = json!({"cpu": "256", "memory": "1Ti", "pods": "500"});
        let ready =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("{:.0}", jiff::Timestamp::now())});
        let node = json!({
            "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints},
            "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
        });
        self.api.create(NODES, &node).await?;
        self.nodes.push(name);
        Ok(())
    }

    /// Whether the scheduler binds a Pod with this spec.
    async fn fits(&self, mut spec: Value) -> Result<bool> {
        spec["containers"] = json!([{"name": "trial", "image": "none"}]);
        let created =
            self.api.create(&self.pods, &json!({"metadata": {"generateName": "trial-"}, "spec": spec})).await?;
        let path = format!("{}/{}", self.pods, object::name(&created));
        let mut poll = Poll::within(LIMIT, millis(30)).slowing_to(millis(200));
        while poll.again().await {
            let pod = self.api.get(&path).await?;
            let is_bound = pod["spec"]["nodeName"].is_string();
            if is_bound || object::condition(&pod, "PodScheduled").is_some_and(|it| it["reason"] == "Unschedulable") {
                self.api.delete(&path, json!({"gracePeriodSeconds": 0})).await?;
                return Ok(is_bound);
            }
        }
        bail!("the scheduler gave no verdict on a Pod")
    }

    /// No kubelet would end the Pods that the release's DaemonSets have put on the nodes.
    async fn clear(&self) -> Result<()> {
        for name in &self.nodes {
            self.api.delete(&format!("{NODES}/{name}"), json!({})).await?;
        }
        for name in &self.nodes {
            let on_it = with_query("/api/v1/pods", &[("fieldSelector", &format!("spec.nodeName={name}"))]);
            for pod in self.api.list_metadata(&on_it).await? {
                let path = format!("/api/v1/namespaces/{}/pods/{}", object::namespace(&pod), object::name(&pod));
                tolerating(404, self.api.delete(&path, json!({"gracePeriodSeconds": 0})).await)?;
            }
        }
        Ok(())
    }
}

/// The spec of a Pod that asks what a workload does of the nodes of one era.
fn asking(era: &str, terms: &[Value], tolerations: &[Value]) -> Value {
    let mut tolerations = tolerations.to_vec();
    for key in [TRIAL, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        tolerations.push(json!({"key": key, "operator": "Exists"}));
    }
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    json!({"nodeSelector": {TRIAL: era}, "affinity": {"nodeAffinity": affinity}, "tolerations": tolerations})
}

fn unschedulable(manifest: &Manifest, control_plane: &Markings) -> Finding {
    let labels = Vec::from_iter(control_plane.labels.clone()).join(", ");
    let taints = Vec::from_iter(control_plane.taints.clone()).join(", ");
    let message = format!(
        "the scheduler finds no node for its Pod, as it would on other versions. Here kubeadm's control plane has the \
         labels {labels}, and the taints {taints}"
    );
    let has_selector = template_of(&manifest.body).is_some_and(|template| template["spec"]["nodeSelector"].is_object());
    let field = if has_selector { "spec.nodeSelector" } else { "spec.affinity.nodeAffinity" };
    pod_finding(manifest, FindingType::Unschedulable, field, &message)
}
