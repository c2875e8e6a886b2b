//! Recognises the projects that kubebuilder and Operator SDK scaffold.

use std::path::{Path, PathBuf};

use kubematrix_core::catalog;
use kubematrix_core::diagnostic::{InputError, SETTINGS_LIMIT, Source};
use kubematrix_core::release::input;
use kubematrix_core::version::{OLDEST_MINOR, Wanted};
use regex::Regex;

/// Kubernetes maintains this many minors at a time.
const MAINTAINED_MINORS: u32 = 3;

pub enum Layout {
    /// Its Makefile has `test`, which runs envtest, and perhaps `test-e2e`.
    GoOperator {
        module: GoModule,
        has_end_to_end_tests: bool,
    },
    /// Operator SDK's operator that installs charts.
    HelmOperator {
        charts: Vec<PathBuf>,
    },
    Other,
}

/// What go.mod says.
pub struct GoModule {
    /// The release of Go, without its patch.
    pub go: String,
    /// The minor of Kubernetes whose client libraries it uses.
    client_minor: Option<u32>,
}

impl Layout {
    pub fn of(folder: &Path) -> Result<Self, InputError> {
        // Both tools keep their settings in this file.
        if !folder.join("PROJECT").is_file() {
            return Ok(Self::Other);
        }
        let makefile = text_if_any(&folder.join("Makefile"))?.unwrap_or_default();
        let has_target = |name: &str| captured(&format!(r"(?m)^({name})\s*:($|[^=])"), &makefile).is_some();
        if let Some(module) = GoModule::read(folder)?
            && has_target("test")
        {
            return Ok(Self::GoOperator { module, has_end_to_end_tests: has_target("test-e2e") });
        }
        let charts = input::below(&folder.join("helm-charts"))?.charts;
        Ok(if charts.is_empty() { Self::Other } else { Self::HelmOperator { charts } })
    }
}

impl GoModule {
    pub fn read(folder: &Path) -> Result<Option<Self>, InputError> {
        let Some(text) = text_if_any(&folder.join("go.mod"))? else { return Ok(None) };
        // Go takes a module that names no release for one of 1.16.
        let go = captured(r"(?m)^go\s+([0-9]+\.[0-9]+)", &text).unwrap_or("1.16");
        let client = captured(r"k8s\.io/apimachinery\s+v0\.([1-9][0-9]+)\.", &text);
        Ok(Some(Self { go: go.into(), client_minor: client.and_then(|minor| minor.parse().ok()) }))
    }

    /// The minors that were maintained when its client libraries came out.
    pub fn kubernetes(&self) -> Option<Vec<Wanted>> {
        let newest = self.client_minor?.clamp(OLDEST_MINOR, catalog::newest_minor());
        let oldest = (newest + 1 - MAINTAINED_MINORS).max(OLDEST_MINOR);
        Some((oldest..=newest).map(Wanted::minor).collect())
    }
}

fn text_if_any(file: &Path) -> Result<Option<String>, InputError> {
    if !file.is_file() {
        return Ok(None);
    }
    Ok(Some(Source::read(file, SETTINGS_LIMIT)?.text.to_string()))
}

/// The first group of the first match.
fn captured<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
    let found = Regex::new(pattern).expect("the pattern is valid").captures(text)?;
    Some(found.get(1)?.as_str())
}
