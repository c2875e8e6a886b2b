//! A chart, made ready before any cluster boots.

mod copy;
mod declared;
mod render;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::release::{Finding, FindingType};
use kubematrix_core::scenario::patterns;
use serde_yaml::Mapping;

pub use self::copy::{dependency_folders, with_fresh_dependencies};
pub use self::render::{Rendering, recorded, skipped_hooks};
use crate::cluster::Context;
use crate::tools::helm::{self, Helm};

/// The same for every chart, so that two versions of one give their objects the same names.
pub const RELEASE: &str = "release";

#[derive(Clone)]
pub struct Chart {
    /// As the user named it.
    pub path: PathBuf,
    /// What Helm is given: that path in full, or a copy that has its dependencies or lacks its `kubeVersion`.
    pub ready: PathBuf,
    pub name: String,
    pub kube_version: Option<String>,
    pub is_library: bool,
    /// Whether a dependency that has to be downloaded is missing where the chart lies.
    pub is_unbuilt: bool,
    pub helm: Helm,
    /// The content of Chart.yaml in `ready`.
    metadata: Mapping,
}

impl Chart {
    pub async fn open(path: &Path, context: &Context, ignore_kube_version: bool) -> Result<Self> {
        let dir = context.workdir.folder("chart")?.keep();
        let helm = Helm::new(helm::program(&context.store).await?, &dir).await?;
        let unreadable = |why: String| InputError::new(format!("cannot read the chart {}: {why}", shown(path)));
        let described = helm.on_chart(path, &["show", "chart"]).await?.printed_or(unreadable)?;
        let mut metadata: Mapping = serde_yaml::from_str(&described)?;
        let field = |key: &str| metadata.get(key)?.as_str().map(str::to_owned);
        let mut chart = Self {
            path: path.into(),
            ready: std::path::absolute(path)?,
            name: field("name").unwrap_or_default(),
            kube_version: field("kubeVersion"),
            is_library: field("type").as_deref() == Some("library"),
            is_unbuilt: false,
            helm,
            metadata: Mapping::new(),
        };
        let has_local_dependencies = !dependency_folders(path).is_empty();
        if metadata.contains_key("dependencies") && !has_local_dependencies {
            chart.is_unbuilt = copy::lacks_dependencies(&chart.helm, path).await?;
        }
        let is_unconstrained = ignore_kube_version && metadata.remove("kubeVersion").is_some();
        if chart.is_unbuilt || has_local_dependencies || is_unconstrained {
            chart.ready = with_fresh_dependencies(&chart.helm, path).await?;
        }
        if is_unconstrained {
            fs::write(chart.ready.join("Chart.yaml"), serde_yaml::to_string(&metadata)?)?;
        }
        Ok(Self { metadata, ..chart })
    }

    /// `version` or `appVersion`.
    pub fn version(&self, key: &str) -> &str {
        self.metadata.get(key).and_then(|version| version.as_str()).unwrap_or_default()
    }

    /// A copy with only one of its versions raised, as a later release will be, and that version.
    pub fn next_release(&self, key: &str) -> Result<(PathBuf, String)> {
        let version = raised(self.version(key));
        let mut metadata = self.metadata.clone();
        metadata.insert(key.into(), version.clone().into());
        let copy = copy::plain_copy(&self.helm, &self.ready)?;
        fs::write(copy.join("Chart.yaml"), serde_yaml::to_string(&metadata)?)?;
        Ok((copy, version))
    }

    /// Whether it has admission webhooks under these values, as far as can be told without a cluster.
    pub async fn has_webhooks(&self, values: &[OsString]) -> Result<bool> {
        let arguments = [&["template".into(), RELEASE.into()], values].concat();
        let rendered = self.helm.on_chart(&self.ready, &arguments).await?.printed;
        Ok(rendered.lines().any(|line| line.starts_with("kind:") && line.contains("WebhookConfiguration")))
    }

    /// A finding about the whole chart.
    pub fn finding(&self, kind: FindingType, message: &str) -> Finding {
        finding(&self.path, kind, message)
    }
}

/// The next patch of a version.
fn raised(version: &str) -> String {
    let release = version.split(['-', '+']).next().unwrap_or_default();
    let mut parts = release.split('.');
    let (major, minor) = (parts.next().unwrap_or("0"), parts.next().unwrap_or("0"));
    let patch: u64 = parts.next().and_then(|patch| patch.parse().ok()).unwrap_or(0);
    format!("{major}.{minor}.{}", patch + 1)
}

/// A finding about the whole of the chart at a path.
fn finding(chart: &Path, kind: FindingType, message: &str) -> Finding {
    let absolute = std::path::absolute(chart).unwrap_or_default();
    let title = format!("Chart/{}", absolute.file_name().unwrap_or_default().display());
    Finding::new(kind, title, shown(&chart.join("Chart.yaml")), message)
}

/// The files that match a glob which starts from a chart's folder, as the glob spells them.
pub fn files_matching(chart: &Path, glob: &str) -> Result<Vec<PathBuf>, InputError> {
    let matcher = patterns::matcher(glob)?;
    let mut files = patterns::candidates(chart, glob)?;
    files.retain(|file| matcher.is_match(file) && chart.join(file).is_file());
    Ok(files)
}

/// Whether a chart, or one inside it, has anything to render.
pub fn has_templates(chart: &Path) -> Result<bool> {
    let files = copy::file_names(chart)?;
    Ok(files.iter().flatten().any(|part| part == "templates" || part == "crds"))
}
