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
    /// Helm's upgrade deletes a CRD, a claim or a namespace
    Deleted,
    /// The server accepts the object, but does not store a field as it was sent
    FieldDropped,
    /// Plain `kubectl apply` would refuse the object or its file
    ClientValidation,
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
            Self::Deleted | Self::FieldDropped | Self::ClientValidation => Verdict::Degraded,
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
            allowed: false,
            weight: kind.weight(),
        }
    }

    /// The same as another type of finding.
    pub fn retyped(self, kind: FindingType) -> Self {
        Self { kind, weight: kind.weight(), ..self }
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
