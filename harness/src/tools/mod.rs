//! The external tools, kubectl and Helm, and the surroundings in which they and users' commands run.

pub mod helm;
pub mod intercept;
pub(crate) mod kubectl;
mod shell;

use std::path::Path;

pub(crate) use self::shell::{LOCATE_HELM, Shell};

/// kubectl and helm read the value of such a flag as a line of CSV.
pub(crate) fn file_flag(flag: &str, path: &Path) -> String {
    format!("{flag}=\"{}\"", path.to_string_lossy().replace('"', "\"\""))
}
