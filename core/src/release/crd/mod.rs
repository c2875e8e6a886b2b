//! What a change to a CRD may do to the objects that are stored under it.
//!
//! This module only proposes objects and writes. Its own reading of a schema picks which are worth a request, and the
//! server says what is valid.

mod definition;
mod hints;
mod maker;
mod probes;
mod refusal;
mod schema;
#[cfg(test)]
mod tests;
mod texts;
mod validator;

pub use self::definition::{DefinedVersion, Definition};
pub use self::probes::{Probe, closed_places, edits_beside, plain_object, probes};
pub use self::refusal::{Objection, objections};
