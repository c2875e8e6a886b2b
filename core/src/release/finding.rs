//! What `check` finds, and how much each finding weighs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum FindingType {
    /// The server refuses the object or lacks its API, or Helm fails to render, install or upgrade the chart
    Rejected,
    /// A workload is stored, but the server refuses its Pod or its Pod's claim
    PodRefused,
    /// A Pod requires a key that its Secret or ConfigMap lacks
    MissingKey,
    /// With the release installed, or after its uninstall, kubectl or Helm can no longer write an unrelated object
    BreaksCluster,
    /// On a real node, a workload does not become ready and stay so, or `helm test` fails; an image that cannot be pulled makes it unknown
    PodFailed,
    /// Helm's upgrade deletes a CRD, a claim, a namespace, or a Secret or ConfigMap that its Pods still need
    Deleted,
    /// The server accepts the object, but does not store a field as it was sent
    FieldDropped,
    /// Plain `kubectl apply` would refuse the object or its file
    ClientValidation,
    /// On a real node, the release's program keeps asking for a built-in API that this version does not serve
    ApiGone,
    /// A command of a phase after the install fails
    Stuck,
    /// The same input again changes a Secret's value, other than a certificate or its key
    Regenerated,
    /// An object that the previous CRD stored is refused a write, or loses a field, under the new one
    CrdIncompatible,
    /// A webhook, a conversion, an APIService or an autoscaler points at something that is not there
    Dangling,
    /// No node fits a Pod, because of a label or taint that kubeadm or the kubelet has changed between versions
    Unschedulable,
    /// A disruption budget refuses every eviction although all its Pods are ready
    BlocksDrain,
    /// Helm 4, with its own defaults, refuses what Helm 3 took; a Helm 4 that cannot be had makes it unknown
    #[serde(rename = "helm-4")]
    #[value(name = "helm-4")]
    Helm4,
    /// The kind's CRD was not given, so the object was not checked
    MissingCrd,
    /// A Pod is refused for want of something that was not given, such as its ServiceAccount
    MissingDependency,
    /// Something from `--with` did not go in, so the release was not checked beside it
    DependencyRefused,
    /// The object's previous release did not go in, so its upgrade was not checked
    UpgradeUnchecked,
    /// A CRD has a condition that speaks against it; the version fails if the CRD is never established
    CrdCondition,
    /// The server warns that an API or a field is deprecated
    Deprecated,
    /// The server warns of something else, or something in the input is doubtful
    Warning,
}

/// A part of a release's life, in the order in which `check` goes through them.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Installs the release, or upgrades to it, and looks at what the cluster made of it
    #[default]
    Install,
    /// Applies the same input again, and a chart once more with only its version raised
    Repeat,
    /// Under `--from`, rolls a chart back to the previous release and upgrades it again
    Rollback,
    /// Asks to evict a Pod of each workload that has a disruption budget
    Drain,
    /// Uninstalls a chart, with its delete hooks, and installs it again
    Uninstall,
    /// Where the next minor lacks an API in Helm's record, upgrades the cluster and then the chart
    ClusterUpgrade,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Works,
    #[default]
    Unknown,
    Degraded,
    Fails,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    #[serde(rename = "type")]
    pub kind: FindingType,
    pub phase: Phase,
    /// `Kind/name`.
    pub object: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub file: String,
    pub line: u32,
    /// None if it is about the whole object.
    pub field: Option<String>,
    pub message: String,
    /// The object with which the server showed the fault, as YAML.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    /// Whether `--allow` forgives it.
    pub allowed: bool,
    /// The verdict if this were the only finding, and not forgiven.
    pub weight: Verdict,
}

impl FindingType {
    pub fn name(self) -> String {
        name_of(self)
    }

    pub fn weight(self) -> Verdict {
        match self {
            Self::Rejected | Self::PodRefused | Self::MissingKey => Verdict::Fails,
            Self::BreaksCluster | Self::PodFailed => Verdict::Fails,
            Self::Deleted | Self::FieldDropped | Self::ClientValidation | Self::ApiGone => Verdict::Degraded,
            Self::Stuck | Self::Regenerated | Self::CrdIncompatible | Self::Dangling => Verdict::Degraded,
            Self::Unschedulable | Self::BlocksDrain | Self::Helm4 => Verdict::Degraded,
            Self::MissingCrd | Self::MissingDependency => Verdict::Unknown,
            Self::DependencyRefused | Self::UpgradeUnchecked => Verdict::Unknown,
            Self::CrdCondition | Self::Deprecated | Self::Warning => Verdict::Works,
        }
    }
}

impl Phase {
    pub fn name(self) -> String {
        name_of(self)
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Works => "works",
            Self::Unknown => "unknown",
            Self::Degraded => "degraded",
            Self::Fails => "fails",
        }
    }
}

impl Finding {
    /// A finding about a whole object, at the first line of a file.
    pub fn new(kind: FindingType, object: String, file: String, message: &str) -> Self {
        Self {
            kind,
            phase: Phase::Install,
            object,
            namespace: String::new(),
            file,
            line: 1,
            field: None,
            message: message.trim().into(),
            example: None,
            allowed: false,
            weight: kind.weight(),
        }
    }

    /// The same as another type of finding.
    pub fn retyped(self, kind: FindingType) -> Self {
        Self { kind, weight: kind.weight(), ..self }
    }

    /// The same as a warning, since something that did not run here might have prevented it.
    pub fn excused(self, excuse: &str) -> Self {
        let message = format!("{}; {excuse}", self.message);
        Self { message, ..self.retyped(FindingType::Warning) }
    }

    /// Whether both are about the same field of the same object.
    pub(super) fn is_at(&self, other: &Self) -> bool {
        self.object == other.object && self.namespace == other.namespace && self.field == other.field
    }

    pub fn verdict(&self) -> Verdict {
        if self.allowed { Verdict::Works } else { self.weight }
    }

    /// Its type, and whether that is forgiven.
    pub fn label(&self) -> String {
        let forgiven = if self.allowed { " (allowed)" } else { "" };
        format!("{}{forgiven}", self.kind.name())
    }

    /// Its object, and its field if it has one.
    pub fn subject(&self) -> String {
        match &self.field {
            Some(field) => format!("{} {field}", self.object),
            None => self.object.clone(),
        }
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    /// All of it but its place. It names no version, so that one cause reads the same on several.
    pub fn summary(&self) -> String {
        format!("{}: {}: {}", self.label(), self.subject(), self.message)
    }
}

/// A choice as the command line spells it.
fn name_of(choice: impl clap::ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
