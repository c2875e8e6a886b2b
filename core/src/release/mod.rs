//! Releases: their manifests with the places that they came from, what `check` finds in them, and what it concludes.

mod address;
mod assessment;
pub mod crd;
pub mod doubts;
pub mod dropped;
mod field;
mod finding;
pub mod input;
mod location;
pub mod manifest;
pub mod needed;
pub mod placement;
pub mod references;
pub mod render;
pub mod secrets;
pub mod standins;
pub mod workload;

pub use self::address::{Address, Publication};
pub use self::assessment::{Assessment, Fetched, PhaseResult};
pub use self::field::{Field, Segment};
pub use self::finding::{Finding, FindingType, Phase, Verdict};
pub use self::location::Location;
pub use self::manifest::{Manifest, Origin};

/// The size from which an object may not fit into the 256 KiB that its annotations can have.
pub const LAST_APPLIED_LIMIT: usize = 230 << 10;
