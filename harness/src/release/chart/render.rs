//! A chart's objects: as it renders with the capabilities of a real cluster, or as Helm recorded them.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use indexmap::IndexMap;
use kubematrix_core::diagnostic::{InputError, MANIFEST_LIMIT, Source, shown};
use kubematrix_core::manifest::documents;
use kubematrix_core::release::{Finding, FindingType, Manifest, Origin, manifest};
use regex::Regex;
use tokio::process::Command;
use walkdir::WalkDir;

use super::{Chart, RELEASE, finding};
use crate::tools::helm::{self, Record};

const SOURCE: &str = "---\n# Source: ";

/// What came of rendering a chart.
#[derive(Default)]
pub struct Rendering {
    pub manifests: Vec<Manifest>,
    /// Why it does not render on this version. There are no manifests then.
    pub refusal: Option<Finding>,
    /// Of objects that Helm leaves out.
    pub warnings: Vec<Finding>,
}

impl Rendering {
    fn refused(refusal: Finding) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }
}

impl Chart {
    /// Renders it with a Helm that is aimed at a cluster.
    ///
    /// Offline, Helm claims every API that it was built with. `--validate` makes it ask the server instead, and with
    /// `--output-dir` it is then left nothing to validate, so the first bad object does not hide the others.
    pub async fn render(&self, mut aimed: Command, options: &[OsString]) -> Result<Rendering> {
        let out = tempfile::tempdir_in(&self.helm.dir)?;
        aimed.args(["template", RELEASE]).arg(&self.ready).args(options);
        // Helm 4 takes only one of the two, and with either its `lookup` is live.
        aimed.arg(if self.helm.is_helm_3() { "--validate" } else { "--dry-run=server" });
        aimed.arg("--output-dir").arg(out.path());
        let reply = self.helm.finish(&mut aimed).await?;
        if let Some(said) = &reply.refusal {
            return Ok(Rendering::refused(self.refusal(said)));
        }
        let mut manifests = Vec::new();
        for entry in WalkDir::new(out.path()).min_depth(2).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_dir() {
                continue;
            }
            let file = below_chart(entry.path().strip_prefix(out.path())?);
            let rendered = Source::from_reader(&file, File::open(entry.path())?, MANIFEST_LIMIT)?;
            match objects(&self.path, &rendered) {
                Ok(objects) => manifests.extend(objects),
                Err(error) => {
                    let file = shown(&self.path.join(file));
                    return Ok(Rendering::refused(Finding { file, ..self.refusal(&error.message) }));
                }
            }
        }
        Ok(Rendering { manifests, refusal: None, warnings: skipped_hooks(&self.path, &reply.log) })
    }

    /// Helm's error as a finding, at the template's line if it names one.
    pub fn refusal(&self, said: &str) -> Finding {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[^/\s(]+/((?:charts|templates)/[^:\s]+):(\d+)").expect("it is a valid pattern")
        });
        let mut finding = self.finding(FindingType::Rejected, said);
        if let Some(place) = PLACE.captures(said) {
            finding.file = shown(&self.path.join(&place[1]));
            finding.line = place[2].parse().unwrap_or(1);
        }
        finding
    }
}

/// The objects and hooks of a revision of the chart at a path.
pub fn recorded(chart: &Path, record: &Record) -> Result<Vec<Manifest>, InputError> {
    let mut files: IndexMap<&str, String> = IndexMap::new();
    let manifest = format!("\n{}", record.manifest);
    let separator = format!("\n{SOURCE}");
    for part in manifest.split(&separator) {
        if let Some((path, text)) = part.split_once('\n').filter(|(path, _)| !path.is_empty()) {
            *files.entry(path).or_default() += &format!("{SOURCE}{path}\n{text}\n");
        }
    }
    for hook in &record.hooks {
        *files.entry(&hook.path).or_default() += &format!("{SOURCE}{}\n{}\n", hook.path, hook.manifest);
    }
    let mut manifests = Vec::new();
    for (path, text) in files {
        let rendered = Source::new(below_chart(Path::new(path)), text);
        manifests.extend(objects(chart, &rendered)?);
    }
    Ok(manifests)
}

/// A warning for each hook that Helm's log says it does not know, at the first line of the chart that has it.
pub fn skipped_hooks(chart: &Path, log: &str) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for events in helm::unknown_hooks(log) {
        let message = format!("Helm does not know the hook `{events}`, and leaves out every object that has it");
        let mut warning = finding(chart, FindingType::Warning, &message);
        if let Some((file, line)) = place_of_hook(chart, &events) {
            warning.file = shown(&file);
            warning.line = line;
        }
        warnings.push(warning);
    }
    warnings
}

fn place_of_hook(chart: &Path, events: &str) -> Option<(PathBuf, u32)> {
    for entry in WalkDir::new(chart).sort_by_file_name().into_iter().flatten() {
        let Ok(template) = Source::read(entry.path(), MANIFEST_LIMIT) else { continue };
        for (number, line) in (1..).zip(template.text.lines()) {
            if line.contains("helm.sh/hook") && line.trim_end_matches(['"', '\'', ' ', '}']).ends_with(events) {
                return Some((entry.into_path(), number));
            }
        }
    }
    None
}

/// The objects in what one file of the chart gave.
fn objects(chart: &Path, rendered: &Arc<Source>) -> Result<Vec<Manifest>, InputError> {
    let path = chart.join(&rendered.path);
    let template = Source::read(&path, MANIFEST_LIMIT).ok();
    // Past each `charts/NAME` comes `crds` or `templates`.
    let folder = rendered.path.iter().step_by(2).find(|part| *part != "charts");
    let in_crds = folder.is_some_and(|part| part == "crds");
    let mut manifests = Vec::new();
    for (body, rendered) in manifest::objects(&documents(rendered)?)? {
        let origin = Origin::Chart { rendered, file: shown(&path), template: template.clone(), in_crds };
        manifests.push(Manifest { body, origin });
    }
    Ok(manifests)
}

/// Helm's paths start with the chart's name.
fn below_chart(path: &Path) -> PathBuf {
    path.components().skip(1).collect()
}
