//! The simulated node: it reports scheduled Pods as running and completes deletions. It runs nothing.

mod references;
mod scheduling;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use async_trait::async_trait;
use kubematrix_core::catalog;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::version::Version;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::api::{Api, ApiError, STRATEGIC_PATCH, tolerating};
use crate::cluster::attend::{Attendant, Change, attend};
use crate::cluster::node::{self, now};
use crate::cluster::{Node, NodeShell, Spec, StandIns};

const NAME: &str = "simulated";

pub struct Nodes {
    nodes: Vec<SimulatedNode>,
    kubelet: Arc<Kubelet>,
    attendant: Mutex<Option<Attendant>>,
}

struct SimulatedNode {
    name: String,
    role: String,
    kubelet: Arc<Kubelet>,
}

/// One serves all the nodes.
struct Kubelet {
    api: Api,
    version: Mutex<Version>,
    /// The nodes that are not stopped.
    running: Mutex<HashSet<String>>,
    finish_jobs: bool,
    stand_ins: StandIns,
    addresses: AtomicU32,
    /// The Pods and conflicts that the scheduler has been asked to try again.
    retried: Mutex<HashSet<String>>,
}

impl Nodes {
    pub fn new(api: Api, spec: &Spec) -> Self {
        let kubelet = Arc::new(Kubelet {
            api,
            version: spec.version.into(),
            running: Mutex::default(),
            finish_jobs: spec.simulate_jobs,
            stand_ins: StandIns::default(),
            addresses: AtomicU32::new(0),
            retried: Mutex::default(),
        });
        let mut nodes = Vec::new();
        for number in 0..=spec.settings.workers {
            let name = if number == 0 { NAME.into() } else { format!("{NAME}-worker{number}") };
            kubelet.running.lock().insert(name.clone());
            nodes.push(SimulatedNode { name, role: node::role(number), kubelet: kubelet.clone() });
        }
        Self { nodes, kubelet, attendant: Mutex::default() }
    }

    pub fn all(&self) -> Vec<&dyn Node> {
        self.nodes.iter().map(|node| node as &dyn Node).collect()
    }

    /// Makes the Node objects, or brings them to a new version.
    pub async fn register(&self, version: Version) -> Result<()> {
        let api = &self.kubelet.api;
        *self.kubelet.version.lock() = version;
        for node in &self.nodes {
            let object = node_object(&node.name, version);
            let mut update = json!({"metadata": object["metadata"]});
            if tolerating(409, api.create("/api/v1/nodes", &object).await)?.is_some() {
                // This replaces the not-ready taint, which the controller manager would take seconds to remove.
                let reserved = json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]);
                let is_reserved = node.is_control_plane() && self.nodes.len() > 1;
                update["spec"] = json!({"taints": is_reserved.then_some(reserved)});
            }
            api.merge(&node::path(&node.name), &update).await?;
            node.report_ready().await?;
        }
        Ok(())
    }

    pub fn stand_ins(&self) -> StandIns {
        self.kubelet.stand_ins.clone()
    }

    pub fn run(&self) {
        let kubelet = self.kubelet.clone();
        *self.attendant.lock() = Some(attend(kubelet.api.clone(), "Pod", move |change| {
            let kubelet = kubelet.clone();
            async move {
                if let Change::Present(pod) = change {
                    kubelet.run_pod(&pod, false).await?;
                }
                Ok(())
            }
        }));
    }

    pub fn stop(&self) {
        self.attendant.lock().take();
    }
}

impl SimulatedNode {
    async fn report_ready(&self) -> Result<(), ApiError> {
        let status = json!({"status": node_object(&self.name, self.kubelet())["status"]});
        self.kubelet.api.merge(&format!("{}/status", node::path(&self.name)), &status).await.map(drop)
    }
}

#[async_trait]
impl Node for SimulatedNode {
    fn name(&self) -> &str {
        &self.name
    }

    fn role(&self) -> &str {
        &self.role
    }

    fn kubelet(&self) -> Version {
        *self.kubelet.version.lock()
    }

    fn shell(&self) -> Option<&NodeShell> {
        None
    }

    async fn stop(&self) -> Result<()> {
        self.kubelet.running.lock().remove(&self.name);
        Ok(())
    }

    async fn start(&self) -> Result<()> {
        self.kubelet.running.lock().insert(self.name.clone());
        self.report_ready().await?;
        for pod in node::pods(&self.kubelet.api, &self.name).await? {
            match self.kubelet.run_pod(&pod, true).await {
                // The Pod lacks a key, and its status says so.
                Err(ApiError::NotServed(_)) => {}
                other => other?,
            }
        }
        Ok(())
    }
}

/// It has no address, so the API server never dials it.
fn node_object(name: &str, version: Version) -> Value {
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let labels = catalog::node_labels(version).flat_map(|row| [(row.os.as_str(), "linux"), (row.arch.as_str(), arch)]);
    let labels: Map<_, _> =
        labels.chain([("kubernetes.io/hostname", name)]).map(|(key, value)| (key.into(), value.into())).collect();
    let room = json!({"cpu": "256", "memory": "1Ti", "ephemeral-storage": "10Ti", "pods": "5000"});
    let now = now();
    json!({
        "metadata": {"name": name, "labels": labels},
        "status": {
            "capacity": room, "allocatable": room,
            "nodeInfo": {"kubeletVersion": format!("v{version}"), "operatingSystem": "linux", "architecture": arch},
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "Simulated",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }],
        },
    })
}

impl Kubelet {
    /// `anew` is for a node that has come back, whose Pods all start again.
    async fn run_pod(&self, pod: &Value, anew: bool) -> Result<(), ApiError> {
        let path = format!("/api/v1/namespaces/{}/pods/{}", object::namespace(pod), object::name(pod));
        let images = |containers: &Value| list(containers).iter().map(|each| each["image"].clone()).collect::<Vec<_>>();
        let stale = anew || images(&pod["spec"]["containers"]) != images(&pod["status"]["containerStatuses"]);
        let phase = text(&pod["status"]["phase"]);
        let has_kubelet = self.running.lock().contains(text(&pod["spec"]["nodeName"]));
        let written = if !has_kubelet {
            return self.retry_lost_binding(pod, &path).await;
        } else if object::is_being_deleted(pod) && pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
            self.api.delete(&path, json!({"gracePeriodSeconds": 0, "preconditions": {"uid": object::uid(pod)}})).await
        } else if phase == "Pending" || (phase == "Running" && stale) {
            if phase == "Pending" {
                self.check_references(pod, &path).await?;
            }
            if let Some(job) = self.finished_job(pod) {
                let caveat =
                    format!("the Pods of Job/{} did not run, and were reported as succeeded", text(&job["name"]));
                self.stand_ins.note(object::namespace(pod), caveat);
            }
            let patch = json!({"metadata": {"uid": object::uid(pod)}, "status": self.status(pod)});
            self.api.write(http::Method::PATCH, &format!("{path}/status"), STRATEGIC_PATCH, &patch).await
        } else {
            return Ok(());
        };
        tolerating(404, written).map(drop)
    }

    /// The reference to the Pod's Job, if it has one and Jobs are simulated.
    fn finished_job<'a>(&self, pod: &'a Value) -> Option<&'a Value> {
        list(&pod["metadata"]["ownerReferences"]).iter().find(|owner| self.finish_jobs && owner["kind"] == "Job")
    }

    fn status(&self, pod: &Value) -> Value {
        let now = now();
        let running = self.finished_job(pod).is_none();
        let states = |containers: &Value, ends: bool| -> Vec<Value> {
            let state = |container: &Value| match !running || (ends && container["restartPolicy"] != "Always") {
                true => {
                    json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}})
                }
                false => json!({"running": {"startedAt": now}}),
            };
            let status = |container: &Value| {
                json!({
                    "name": container["name"], "image": container["image"], "imageID": "",
                    "ready": running, "restartCount": 0, "state": state(container),
                })
            };
            list(containers).iter().map(status).collect()
        };
        let gates_open = list(&pod["spec"]["readinessGates"])
            .iter()
            .all(|gate| object::has_condition(pod, text(&gate["conditionType"]), "True"));
        let conditions = [("Initialized", true), ("ContainersReady", running), ("Ready", running && gates_open)].map(
            |(kind, met)| json!({"type": kind, "status": if met { "True" } else { "False" }, "lastTransitionTime": now}),
        );
        // Endpoints refuse loopback addresses. Nothing is sent to this one: the server's proxy refuses it.
        let address = pod["status"]["podIP"].as_str().map(str::to_owned).unwrap_or_else(|| {
            let number = self.addresses.fetch_add(1, Ordering::Relaxed);
            format!("10.244.{}.{}", number / 250 % 256, number % 250 + 1)
        });
        json!({
            "phase": if running { "Running" } else { "Succeeded" }, "podIP": address, "startTime": now,
            "conditions": conditions,
            "initContainerStatuses": states(&pod["spec"]["initContainers"], true),
            "containerStatuses": states(&pod["spec"]["containers"], false),
        })
    }
}
