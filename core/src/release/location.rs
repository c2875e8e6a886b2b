//! Where a part of a release comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use super::Address;
use crate::diagnostic::shown;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Location {
    /// A file or a folder.
    Local(PathBuf),
    StandardInput,
    /// The release's own paths as they were at this commit.
    Commit(String),
    Published(Address),
}

impl Location {
    /// Reads it as the command line and the verb spell it.
    pub fn parse(written: &Path) -> Self {
        let text = written.to_str().unwrap_or_default();
        if text == "-" {
            Self::StandardInput
        } else if let Some(address) = Address::parse(text) {
            Self::Published(address)
        } else if let Some(reference) = text.strip_prefix("git:") {
            Self::Commit(reference.into())
        } else {
            Self::Local(written.into())
        }
    }

    /// For a command line, where a variable then takes the place of each credential.
    pub fn with_credentials(&self) -> String {
        match self {
            Self::Published(address) => address.with_credentials(),
            other => other.to_string(),
        }
    }

    /// Whether it can be read only once, and its name says nothing of what it holds, as with `-` and `<(…)`.
    pub fn is_pipe(&self) -> bool {
        match self {
            Self::Local(path) => {
                path.metadata().is_ok_and(|data| !data.is_file() && !data.is_dir()) || is_descriptor(path)
            }
            other => *other == Self::StandardInput,
        }
    }

    pub fn local(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            _ => None,
        }
    }
}

fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path == Path::new("/dev/stdin")
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => f.write_str(&shown(path)),
            Self::StandardInput => f.write_str("-"),
            Self::Commit(reference) => write!(f, "git:{reference}"),
            Self::Published(address) => address.fmt(f),
        }
    }
}
