//! The default StorageClass of every cluster that is ours.
//!
//! On real nodes a volume is a folder on a disk that they all share, so a claim follows its Pod.

use std::sync::Arc;

use anyhow::{Context, Result};
use kubematrix_core::object::{self, text};
use serde_json::{Value, json};

use super::StandIns;
use super::attend::{Attendant, Change, attend};
use super::node::NodeShell;
use crate::api::{Api, segment, tolerating};

/// Where every real node has the shared disk.
pub const FOLDER: &str = "/var/lib/kubematrix-volumes";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const OF_FOLDERS: &str = "kubematrix.invalid/host-path";
const SIMULATED: &str = "kubematrix.invalid/simulated";
const CAVEAT: &str =
    "its volumes were folders, which ignore a claim's size and access modes, and which any user may write to";

struct Provisioner {
    api: Api,
    /// A node in which to make the folders. None if the nodes are simulated.
    node: Option<NodeShell>,
    stand_ins: StandIns,
}

/// Makes the class, and serves it until the attendants are dropped.
pub async fn start(api: Api, node: Option<NodeShell>, stand_ins: StandIns) -> Result<[Attendant; 2]> {
    let provisioner = Arc::new(Provisioner { api: api.clone(), node, stand_ins });
    let class = json!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": provisioner.name(), "volumeBindingMode": "WaitForFirstConsumer",
    });
    // kind has made one, whose volumes stay on one node.
    tolerating(404, api.delete(&format!("{CLASSES}/standard"), json!({})).await)?;
    api.create(CLASSES, &class).await.context("cannot create the default StorageClass")?;
    let of_claims = provisioner.clone();
    Ok([
        attend(api.clone(), "PersistentVolumeClaim", move |change| of_claims.clone().provision(change)),
        attend(api, "PersistentVolume", move |change| provisioner.clone().reclaim(change)),
    ])
}

/// Whether a volume is one that the provisioner has made.
pub fn is_provisioned(volume: &Value) -> bool {
    matches!(text(&volume["metadata"]["annotations"][PROVISIONED_BY]), OF_FOLDERS | SIMULATED)
}

impl Provisioner {
    fn name(&self) -> &'static str {
        if self.node.is_some() { OF_FOLDERS } else { SIMULATED }
    }

    /// The class of a claim that is ours to serve now.
    async fn class_to_serve(&self, claim: &Value) -> Result<Option<Value>> {
        let spec = &claim["spec"];
        let annotations = &claim["metadata"]["annotations"];
        let name = annotations["volume.beta.kubernetes.io/storage-class"].as_str();
        let name = name.unwrap_or(text(&spec["storageClassName"]));
        if name.is_empty() || !text(&spec["volumeName"]).is_empty() || object::is_being_deleted(claim) {
            return Ok(None);
        }
        // The controller manager names the provisioner once the claim's Pod has a node. Where no Pod runs, no other
        // provisioner can either, so this one stands in for them all.
        let is_asked = annotations["volume.beta.kubernetes.io/storage-provisioner"] == OF_FOLDERS;
        if self.node.is_some() && (!is_asked || spec["volumeMode"] == "Block") {
            return Ok(None);
        }
        let class = self.api.get(&format!("{CLASSES}/{}", segment(name))).await?;
        Ok((class["provisioner"] != "kubernetes.io/no-provisioner").then_some(class))
    }

    async fn provision(self: Arc<Self>, change: Change) -> Result<()> {
        let Change::Present(claim) = change else { return Ok(()) };
        let Some(class) = self.class_to_serve(&claim).await? else { return Ok(()) };
        let name = format!("pvc-{}", object::uid(&claim));
        let mut spec = json!({
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "accessModes": claim["spec"]["accessModes"], "volumeMode": claim["spec"]["volumeMode"],
            "storageClassName": object::name(&class), "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": {
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": object::namespace(&claim), "name": object::name(&claim), "uid": object::uid(&claim),
            },
        });
        match &self.node {
            Some(node) => {
                let folder = format!("{FOLDER}/{name}");
                node.run(r#"[[ -d $1 ]] || install -d -m 777 "$1""#, &[&folder]).await?;
                // The kubelet applies `fsGroup` to a `local` volume and not to a `hostPath`. It has to name its nodes.
                let any_node = json!({"key": "kubernetes.io/hostname", "operator": "Exists"});
                spec["local"] = json!({"path": folder});
                spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [any_node]}]}});
                self.stand_ins.note(object::namespace(&claim), CAVEAT.into());
            }
            None => spec["csi"] = json!({"driver": "simulated", "volumeHandle": name}),
        }
        let volume = json!({"metadata": {"name": name, "annotations": {PROVISIONED_BY: self.name()}}, "spec": spec});
        tolerating(409, self.api.create(VOLUMES, &volume).await)?;
        Ok(())
    }

    async fn reclaim(self: Arc<Self>, change: Change) -> Result<()> {
        let (Change::Present(volume) | Change::Gone(volume)) = &change;
        if !is_provisioned(volume) || volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete" {
            return Ok(());
        }
        let name = object::name(volume);
        if matches!(change, Change::Gone(_)) {
            if let Some(node) = &self.node {
                node.run(r#"rm -rf "$1""#, &[&format!("{FOLDER}/{name}")]).await?;
            }
        } else if volume["status"]["phase"] == "Released" && !object::is_being_deleted(volume) {
            tolerating(404, self.api.delete(&format!("{VOLUMES}/{name}"), json!({})).await)?;
        }
        Ok(())
    }
}
