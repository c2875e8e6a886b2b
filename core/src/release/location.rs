//! Where a part of a release comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::diagnostic::shown;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// A file or a folder.
    Local(PathBuf),
    StandardInput,
    /// The release's own paths as they were at this commit.
    Commit(String),
}

impl Location {
    /// Reads it as the command line and the verb spell it.
    pub fn parse(text: &Path) -> Self {
        if text == Path::new("-") {
            return Self::StandardInput;
        }
        match text.to_str().and_then(|text| text.strip_prefix("git:")) {
            Some(reference) => Self::Commit(reference.into()),
            None => Self::Local(text.into()),
        }
    }

    pub fn local(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            _ => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => f.write_str(&shown(path)),
            Self::StandardInput => f.write_str("-"),
            Self::Commit(reference) => write!(f, "git:{reference}"),
        }
    }
}
