//! Each verb's value and options.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Selector;
use super::{CommandLine, Name, Seconds, Target, Text};
use crate::matcher::Lists;
use crate::version::Wanted;
use crate::yaml::Node;

fn yes() -> bool {
    true
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Apply {
    /// A file, a folder, an object, or a list of those. It is given to that version's kubectl.
    pub apply: Node,
    #[serde(default)]
    pub mode: Mode,
    /// False turns kubectl's validation off.
    #[serde(default = "yes")]
    pub validate: bool,
    /// Another kubectl than the cluster's: a version, or a skew such as "+1".
    pub kubectl: Option<Skew>,
    /// The folder is a kustomization.
    #[serde(default)]
    pub kustomize: bool,
    /// Expands variables in the files.
    #[serde(default)]
    pub template: bool,
    /// False goes on before the CRDs and webhooks that it wrote are in force.
    #[serde(default = "yes")]
    pub wait_served: bool,
}

/// How kubectl writes objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// kubectl apply
    #[default]
    Client,
    /// kubectl apply --server-side
    Server,
    /// kubectl create
    Create,
    /// kubectl replace
    Replace,
}

#[derive(Deserialize, JsonSchema)]
pub struct Assert {
    /// A file or a partial object. The step waits until every document matches.
    pub assert: Node,
    #[serde(default)]
    pub lists: Lists,
    /// Exactly this many objects must match.
    pub count: Option<u32>,
    /// For how long it must go on matching.
    pub holds: Option<Seconds>,
    /// CEL expressions that must be true of `self`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub cel: Vec<crate::matcher::Expression>,
    /// Expands variables in the files.
    #[serde(default)]
    pub template: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Wait {
    pub wait: Target,
    #[serde(default)]
    pub selector: Selector,
    /// `rollout`, `delete`, `condition=Ready` or `condition=Ready=False`.
    #[serde(default, rename = "for")]
    #[schemars(with = "Option<String>")]
    pub goal: Goal,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Goal {
    #[default]
    Rollout,
    Delete,
    Condition {
        kind: String,
        status: String,
    },
}

impl TryFrom<String> for Goal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let condition = |kind: &str, status: &str| Self::Condition { kind: kind.into(), status: status.into() };
        match text.split('=').collect::<Vec<_>>()[..] {
            ["rollout"] => Ok(Self::Rollout),
            ["delete"] => Ok(Self::Delete),
            ["condition", kind] if !kind.is_empty() => Ok(condition(kind, "True")),
            ["condition", kind, status] if !kind.is_empty() => Ok(condition(kind, status)),
            _ => Err(format!("cannot wait for `{text}`; expected rollout, delete or condition=NAME")),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Scale {
    pub scale: Target,
    #[serde(default)]
    pub selector: Selector,
    pub replicas: u32,
}

#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    pub patch: Target,
    #[serde(default)]
    pub selector: Selector,
    /// The patch.
    pub with: Node,
    #[serde(default, rename = "type")]
    pub kind: PatchKind,
    pub subresource: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchKind {
    #[default]
    Merge,
    Json,
    Strategic,
}

#[derive(Deserialize, JsonSchema)]
pub struct Delete {
    /// A file, a folder, an object or a target. The step waits until it is gone.
    pub delete: Node,
    #[serde(default)]
    pub selector: Selector,
    /// What happens to dependents.
    #[serde(default)]
    pub cascade: Cascade,
    /// Expands variables in the files.
    #[serde(default)]
    pub template: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cascade {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl Delete {
    /// The target, unless the value names manifests.
    pub fn target(&self, files: &super::Files) -> Result<Option<Target>, crate::diagnostic::InputError> {
        let is_path = |text: &str| {
            text.ends_with('/') || text.starts_with(['.', '/']) || super::files::is_manifest(text.as_ref())
        };
        match self.delete.text() {
            Some(text) if !is_path(text) && (!self.selector.0.is_empty() || files.find(&self.delete).is_err()) => {
                self.delete.read().map(Some)
            }
            _ => Ok(None),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// Text for `bash -euo pipefail`, in which variables are not expanded, or a list of arguments.
    pub run: CommandLine,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The working directory.
    #[schemars(with = "Option<String>")]
    pub dir: Option<Node>,
    /// The variable that gets the trimmed standard output.
    pub capture: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Include {
    /// A file of steps.
    #[schemars(with = "String")]
    pub include: Node,
    /// Variables that hold inside it.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Node>")]
    pub vars: indexmap::IndexMap<Name, Node>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Helm {
    /// The chart to install or upgrade to: a path, an `oci://` reference, or a name in `repo`.
    #[schemars(with = "String")]
    pub helm: Node,
    /// The default is the chart's name.
    pub release: Option<String>,
    pub repo: Option<String>,
    pub version: Option<String>,
    /// A file, a map, or a list of those.
    #[serde(default)]
    pub values: Vec<Node>,
    /// Values by their dotted path.
    #[serde(default)]
    pub set: BTreeMap<String, Node>,
    /// More arguments for `helm upgrade`.
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default = "yes")]
    pub wait: bool,
    /// Runs `helm test` afterwards, which needs containers.
    #[serde(default)]
    pub test: bool,
}

impl Helm {
    pub fn is_remote(&self) -> bool {
        self.repo.is_some() || self.helm.text().is_some_and(|chart| chart.contains("://"))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    /// A program that runs on this host until the scenario ends. `stop` and `logs` know it by the step's `name`.
    pub start: CommandLine,
    /// `[namespace/]name`: whose permissions it has. The default is the administrator's.
    pub service_account: Option<String>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub env: BTreeMap<String, String>,
    /// The working directory.
    #[schemars(with = "Option<String>")]
    pub dir: Option<Node>,
    /// The step waits for this in its log.
    pub ready: Option<Text>,
    /// Variables that each get a free port.
    #[serde(default)]
    pub ports: Vec<Name>,
    pub serve: Option<Serve>,
}

/// Routes a Service's webhook calls to the program.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Serve {
    pub service: String,
    pub namespace: Option<String>,
    /// The port that the program listens on. The default is a free one, given as `SERVE_PORT`.
    pub port: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Stop {
    /// The name of a `start` step.
    pub stop: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Logs {
    /// The name of a `start` step, or a target with Pods.
    pub logs: String,
    #[serde(default)]
    pub selector: Selector,
    #[serde(default)]
    pub contains: Vec<Text>,
    #[serde(default)]
    pub lacks: Vec<Text>,
    pub container: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    /// A Pod, or a target with Pods.
    pub exec: Target,
    #[serde(default)]
    pub selector: Selector,
    /// Text for `sh -c`, in which variables are not expanded, or a list of arguments.
    pub command: CommandLine,
    pub container: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Http {
    /// `service/NAME` or `pod/NAME`, reached through the API server.
    pub http: Target,
    /// A number or a name. The default is the Service's first port.
    #[schemars(with = "Option<Node>")]
    pub port: Option<String>,
    pub path: Option<String>,
    #[serde(default)]
    pub scheme: Scheme,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeCluster {
    /// `next` or a version. The cluster goes there one minor at a time.
    pub upgrade_cluster: Skew,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckApis {
    /// `next` or a version, which must serve every API that the scenario has used.
    pub check_apis: Skew,
}

/// A version, given outright or as minors from the cluster's.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Skew {
    By(i8),
    To(Wanted),
}

impl TryFrom<String> for Skew {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            _ if text == "next" => Ok(Self::By(1)),
            Ok(minors) if text.starts_with(['+', '-']) => Ok(Self::By(minors)),
            _ => text.parse().map(Self::To).map_err(|cause| format!("{cause}, nor `next`, nor a skew such as +1")),
        }
    }
}

impl Skew {
    pub fn from(self, minor: u32) -> Wanted {
        match self {
            Self::By(minors) => Wanted::minor(minor.saturating_add_signed(minors.into())),
            Self::To(wanted) => wanted,
        }
    }

    /// The versions that an upgrade passes through. None if it would go down.
    pub fn hops(self, from: Wanted) -> Option<Vec<Wanted>> {
        let to = self.from(from.minor);
        match to.minor.cmp(&from.minor) {
            std::cmp::Ordering::Greater => Some((from.minor + 1..to.minor).map(Wanted::minor).chain([to]).collect()),
            std::cmp::Ordering::Equal if to.patch.is_none() || to == from => Some(Vec::new()),
            _ => (to > from).then(|| vec![to]),
        }
    }
}
