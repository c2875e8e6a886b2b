//! What shows that an object was written with an API.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Evidence {
    LastApplied,
    ManagedFields {
        manager: String,
    },
    HelmRelease {
        release: String,
        revision: u64,
    },
    /// The object exists, and the target has its kind in no API.
    Stored,
}

impl Evidence {
    /// Whether it is an entry of Helm's, which at first had no name of its own.
    pub fn is_helms_entry(&self) -> bool {
        matches!(self, Self::ManagedFields { manager } if manager == "helm" || manager == "Go-http-client")
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LastApplied => f.write_str("the last-applied annotation"),
            Self::ManagedFields { manager } => write!(f, "managedFields of {manager}"),
            Self::HelmRelease { release, revision } => write!(f, "Helm release {release}, revision {revision}"),
            Self::Stored => f.write_str("the object itself"),
        }
    }
}
