//! The audit log: which requests a cluster has had.

pub mod callers;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use jiff::Timestamp;
use kubematrix_core::provenance::STAND_IN_AGENT;
use serde::Deserialize;
use serde_json::{Value, json};

const READS: [&str; 3] = ["get", "list", "watch"];
/// The users that the control plane's components run as.
const CONTROL_PLANE_USERS: [&str; 4] =
    ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler", "system:kube-proxy"];

/// Clients that are part of the cluster and are upgraded with it.
const CLUSTER_AGENTS: [&str; 11] = [
    STAND_IN_AGENT,
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kube-proxy",
    "kubelet",
    "kubeadm",
    "hyperkube",
    "coredns",
    "kindnetd",
    "local-path-provisioner",
];

/// Logs every write when it arrives and when it is answered, and the reads of all but the control plane.
/// For `settles`, it logs the bodies of programs' updates and patches, but never that of a Secret.
pub fn policy() -> Value {
    let bodiless = json!([
        {"group": "", "resources": ["secrets", "events"]},
        {"group": "events.k8s.io"},
        {"group": "coordination.k8s.io"},
    ]);
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [
        {"level": "None", "verbs": READS, "users": CONTROL_PLANE_USERS},
        {"level": "None", "verbs": READS, "userGroups": ["system:nodes"]},
        {"level": "None", "nonResourceURLs": ["*"], "userGroups": ["system:serviceaccounts"]},
        // A suite may ask for no more than these.
        {"level": "Metadata", "nonResourceURLs": ["/version*", "/api*", "/openapi*"], "omitStages": ["RequestReceived"]},
        {"level": "None", "nonResourceURLs": ["*"]},
        {"level": "Metadata", "verbs": READS, "omitStages": ["RequestReceived"]},
        {"level": "Metadata", "resources": bodiless},
        {"level": "RequestResponse", "verbs": ["update", "patch"], "userGroups": ["system:serviceaccounts", callers::GROUP]},
        {"level": "Metadata"},
    ]})
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub verb: String,
    request_received_timestamp: String,
    pub user: User,
    pub user_agent: String,
    #[serde(rename = "requestURI")]
    pub request_uri: String,
    pub object_ref: Reference,
    /// None until the request has been answered.
    pub response_status: Option<Response>,
    pub annotations: Annotations,
    /// These two are null unless the policy logs them.
    pub request_object: Value,
    pub response_object: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Annotations {
    /// `allow` or `forbid`.
    #[serde(rename = "authorization.k8s.io/decision")]
    pub decision: String,
    /// From 1.19 on, the version that removes a deprecated API.
    #[serde(rename = "k8s.io/removed-release")]
    pub removed_release: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_group: String,
    pub api_version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Response {
    pub code: u16,
}

impl Request {
    /// When it arrived, by the server's clock.
    pub fn at(&self) -> Option<Timestamp> {
        self.request_received_timestamp.parse().ok()
    }

    pub fn is_write(&self) -> bool {
        !READS.contains(&self.verb.as_str())
    }

    /// Whether it has made an object, and not only in a dry run.
    pub fn has_created(&self) -> bool {
        self.response_status.as_ref().is_some_and(|response| response.code == 201)
            && self.object_ref.subresource.is_empty()
            && !self.request_uri.contains("dryRun=")
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.object_ref.api_group, self.object_ref.api_version).trim_start_matches('/').into()
    }

    /// The name of the client, without its version.
    pub fn agent(&self) -> &str {
        self.user_agent.split(['/', ' ']).next().unwrap_or_default()
    }

    /// Whether a part of the cluster sent it, and not the software under test or a step.
    pub fn is_the_clusters(&self) -> bool {
        CLUSTER_AGENTS.contains(&self.agent()) || CONTROL_PLANE_USERS.contains(&self.user.username.as_str())
    }
}

/// A place in the log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor(u64);

impl Cursor {
    pub fn at_end(log: Option<&Path>) -> Self {
        Self(log.and_then(|log| log.metadata().ok()).map_or(0, |data| data.len()))
    }

    /// Visits the requests since the cursor and moves it past them.
    pub fn read(&mut self, log: &Path, mut visit: impl FnMut(Request)) -> std::io::Result<()> {
        let mut file = File::open(log)?;
        if file.metadata()?.len() < self.0 {
            return Err(std::io::Error::other("the audit log has been rotated"));
        }
        file.seek(SeekFrom::Start(self.0))?;
        let (mut lines, mut line) = (BufReader::new(file), Vec::new());
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            // A server that is killed for an upgrade may leave half a line.
            serde_json::from_slice(&line).into_iter().for_each(&mut visit);
            self.0 += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    /// The resources, by plural name, that may have been written since the cursor. None if that cannot be known.
    pub fn written(&mut self, log: Option<&Path>) -> Option<BTreeSet<String>> {
        let mut written = BTreeSet::new();
        let note = |request: Request| written.extend(request.is_write().then_some(request.object_ref.resource));
        self.read(log?, note).ok().map(|()| written)
    }
}
