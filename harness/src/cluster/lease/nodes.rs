//! What steps do to the nodes of a lent cluster.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures::future::try_join_all;
use kubematrix_core::object;
use kubematrix_core::version::Version;
use tokio::time::Instant;

use super::Lease;
use crate::cluster::node::{self, loss};
use crate::cluster::{Node, NodeShell};
use crate::poll::{Poll, millis};

/// How long Pods have to be ready under a new kubelet, until it can be taken to have looked at them.
const STEADY: Duration = Duration::from_secs(3);
/// How long they get to be so. One that is still not ready then is really not.
const REPROBE_LIMIT: Duration = Duration::from_secs(90);
const FREEZE_CONTROLLERS: &str = "for pid in $(pidof kube-controller-manager); do kill -STOP $pid; done";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loaded {
    IntoNodes,
    /// Nothing was loaded, since no image runs there.
    NodeIsSimulated,
}

impl Lease {
    /// The node from which to call Services, if the nodes are real and ours. No step cuts it off or drains its proxy.
    pub fn vantage(&self) -> Option<&NodeShell> {
        self.cluster.nodes().first()?.shell()
    }

    /// Gives every node an image that the engine has.
    pub async fn load_image(&self, image: &str) -> Result<Loaded> {
        let shells = self.shells_to_load(image)?;
        let loads = try_join_all(shells.iter().map(|shell| shell.load_image(image))).await?;
        Ok(if loads.is_empty() { Loaded::NodeIsSimulated } else { Loaded::IntoNodes })
    }

    /// Gives every node the images of an archive.
    pub async fn load_archive(&self, archive: &Path) -> Result<Loaded> {
        let shells = self.shells_to_load(&archive.to_string_lossy())?;
        let loads = try_join_all(shells.iter().map(|shell| shell.load_archive(archive))).await?;
        Ok(if loads.is_empty() { Loaded::NodeIsSimulated } else { Loaded::IntoNodes })
    }

    fn shells_to_load(&self, what: &str) -> Result<Vec<&NodeShell>> {
        ensure!(self.abilities().disposable, "no image can be loaded into the nodes of an existing cluster");
        let shells: Vec<&NodeShell> = self.cluster.nodes().into_iter().filter_map(Node::shell).collect();
        if !shells.is_empty() {
            self.traces.note(format!("{what} was loaded into its nodes"));
        }
        Ok(shells)
    }

    /// Notes that a step is about to change a node, so that no other cell gets the cluster.
    pub fn disturb(&self, node: &dyn Node) {
        self.traces.note(format!("a step has changed its node {}", node.name()));
    }

    pub async fn stop_node(&self, node: &dyn Node) -> Result<()> {
        self.disturb(node);
        self.downtime.begin(Some(node.name()));
        let lost = loss::lose(&self.api().as_the_cluster(), node).await;
        lost.with_context(|| format!("cannot stop the node {}", node.name()))
    }

    pub async fn start_node(&self, node: &dyn Node) -> Result<()> {
        let back = loss::bring_back(&self.api().as_the_cluster(), node).await;
        back.with_context(|| format!("cannot start the node {}", node.name()))?;
        self.downtime.end(Some(node.name()));
        Ok(())
    }

    /// The kubelet that an upgrade of the control plane calls for, unless every node has that or a newer one.
    pub async fn due_kubelet(&self) -> Result<Option<Version>> {
        if self.access().version == self.spec.version {
            return Ok(None);
        }
        let fitting = self.cluster.fitting_kubelet().await?;
        Ok((self.cluster.kubelet() < fitting).then_some(fitting))
    }

    /// Replaces the kubelets that are behind, with no drain. Returns the new one, if there were any.
    pub async fn upgrade_kubelets(&self) -> Result<Option<Version>> {
        let due = self.due_kubelet().await?;
        if let Some(kubelet) = due {
            for node in self.cluster.nodes() {
                self.replace_kubelet(node, kubelet, true).await?;
            }
        }
        self.skews.lock().extend(self.skew());
        Ok(due)
    }

    /// `keeps_pods` says that the node has not been drained.
    pub async fn replace_kubelet(&self, node: &dyn Node, kubelet: Version, keeps_pods: bool) -> Result<()> {
        if node.kubelet() >= kubelet {
            return Ok(());
        }
        let replace = async {
            match keeps_pods {
                true => self.replace_kubelet_unnoticed(node, kubelet).await,
                false => self.cluster.replace_kubelet(node.name(), kubelet).await,
            }
        };
        let replaced = self.downtime.during(Some(node.name()), replace).await;
        replaced.with_context(|| format!("cannot replace the kubelet of {}", node.name()))
    }

    /// A new kubelet reports every Pod as not ready until it has probed it. That would take them out of their Services,
    /// the cluster's DNS too, where a provider would have moved them first. So the controllers look away meanwhile.
    async fn replace_kubelet_unnoticed(&self, node: &dyn Node, kubelet: Version) -> Result<()> {
        let were_ready = self.readiness_on(node).await?;
        for plane in self.cluster.nodes().into_iter().filter(|node| node.is_control_plane()) {
            if let Some(shell) = plane.shell() {
                shell.run(FREEZE_CONTROLLERS, &[]).await?;
            }
        }
        self.cluster.replace_kubelet(node.name(), kubelet).await?;

        let mut poll = Poll::within(REPROBE_LIMIT, millis(200));
        let mut steady_since = Instant::now();
        while steady_since.elapsed() < STEADY && poll.again().await {
            let has_lapsed = |(uid, is_ready): &(String, bool)| !is_ready && were_ready.contains(&(uid.clone(), true));
            // The new kubelet may have restarted the API server.
            if self.readiness_on(node).await.ok().is_none_or(|pods| pods.iter().any(has_lapsed)) {
                steady_since = Instant::now();
            }
        }
        // A restart, since a manager that woke up would act on each lapse in turn.
        self.cluster.restart_controllers().await
    }

    /// The UID of each Pod on a node, and whether it is ready.
    async fn readiness_on(&self, node: &dyn Node) -> Result<Vec<(String, bool)>> {
        let mut readiness = Vec::new();
        for pod in node::pods(&self.api(), node.name()).await? {
            let has_ended = matches!(object::text(&pod["status"]["phase"]), "Succeeded" | "Failed");
            // On kind the frozen manager is a static Pod.
            if !has_ended && !node::is_static(&pod) && !object::is_being_deleted(&pod) {
                readiness.push((object::uid(&pod).into(), object::has_condition(&pod, "Ready", "True")));
            }
        }
        Ok(readiness)
    }
}
