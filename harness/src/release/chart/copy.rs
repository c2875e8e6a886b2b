//! Builds a chart's dependencies in a copy, so that the user's folder stays as it is.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use indexmap::IndexSet;
use kubematrix_core::diagnostic::{InputError, SETTINGS_LIMIT, shown};
use kubematrix_core::text;
use kubematrix_core::yaml::{self, Node};
use walkdir::WalkDir;

use crate::tools::helm::Helm;

/// An entry of a chart's `dependencies`.
struct Dependency {
    name: String,
    repository: String,
}

impl Dependency {
    /// The folder that a `file://` repository names, if that exists. A chart that was published has only its package.
    fn folder(&self, chart: &Path) -> Option<PathBuf> {
        let folder = chart.join(self.repository.strip_prefix("file://")?);
        folder.is_dir().then_some(folder)
    }
}

pub async fn lacks_dependencies(helm: &Helm, chart: &Path) -> Result<bool> {
    let table = helm.on_chart(chart, &["dependency", "list"]).await?.printed;
    Ok(table.lines().any(|row| row.trim_end().ends_with("missing")))
}

/// A copy of a chart with all of its dependencies. Those from `file://` are packed anew, since a package that lies in
/// `charts/` may be older than their source.
pub async fn with_fresh_dependencies(helm: &Helm, chart: &Path) -> Result<PathBuf> {
    let root = tempfile::tempdir_in(&helm.dir)?.keep();
    let cannot = |why: String| {
        let why = why.replace(&*root.to_string_lossy(), "");
        InputError::new(format!("cannot build the dependencies of {}: {why}", shown(chart)))
    };
    let mut copies = Vec::new();
    if chart.is_file() {
        copies.push(plain_copy(helm, chart)?);
    } else {
        // Each keeps its whole path below the root, so `file://../common` still leads to its neighbour.
        for folder in in_build_order(chart) {
            let copy = root.join(folder.strip_prefix("/")?);
            copy_folder(&folder, &copy, helm).map_err(|error| cannot(error.to_string()))?;
            copies.push(copy);
        }
    }
    for copy in &copies {
        let mut is_refreshed = false;
        for dependency in dependencies(copy) {
            let Some(source) = dependency.folder(copy).filter(|source| !is_inside(source, &copy.join("charts"))) else {
                continue;
            };
            remove_packages(copy, &dependency.name)?;
            let mut package = helm.offline();
            package.arg("package").arg(source).arg("--destination").arg(copy.join("charts"));
            helm.finish(&mut package).await?.printed_or(cannot)?;
            is_refreshed = true;
        }
        if !needs_building(helm, copy, is_refreshed).await? {
            continue;
        }
        // With a lock file, Helm takes only the repositories that it knows.
        for Dependency { repository, .. } in dependencies(copy) {
            if repository.starts_with("http") {
                let name = text::digest(&repository, 8);
                helm.finish(helm.offline().args(["repo", "add", &name, &repository])).await?.printed_or(cannot)?;
            }
        }
        helm.on_chart(copy, &["dependency", "build"]).await?.printed_or(cannot)?;
    }
    copies.pop().context("the chart's folder is gone")
}

/// A copy of a chart, unpacked if it was packed.
pub fn plain_copy(helm: &Helm, chart: &Path) -> Result<PathBuf> {
    let root = tempfile::tempdir_in(&helm.dir)?.keep();
    if chart.is_dir() {
        copy_folder(chart, &root, helm)?;
        return Ok(root);
    }
    tar::Archive::new(GzDecoder::new(File::open(chart)?)).unpack(&root)?;
    Ok(fs::read_dir(&root)?.next().context("the chart's archive is empty")??.path())
}

/// A source whose version the chart does not allow is left to `helm dependency build`, which says so.
async fn needs_building(helm: &Helm, chart: &Path, is_refreshed: bool) -> Result<bool> {
    if dependencies(chart).is_empty() {
        return Ok(false);
    }
    let table = helm.on_chart(chart, &["dependency", "list"]).await?.printed;
    for row in table.lines().map(str::trim_end) {
        let is_outdated = is_refreshed && row.contains("file://") && row.ends_with("wrong version");
        if is_outdated || row.ends_with("missing") {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_inside(path: &Path, folder: &Path) -> bool {
    match (path.canonicalize(), folder.canonicalize()) {
        (Ok(path), Ok(folder)) => path.starts_with(folder),
        _ => false,
    }
}

/// Removes what a chart's `charts/` has of a dependency, packed or unpacked.
fn remove_packages(chart: &Path, name: &str) -> Result<()> {
    for entry in fs::read_dir(chart.join("charts")).into_iter().flatten() {
        let path = entry?.path();
        if path.is_dir() && path.ends_with(name) {
            fs::remove_dir_all(path)?;
        } else if is_package(&path) && packed_names(&path)?.first().is_some_and(|file| file.starts_with(name)) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// The folders of a chart's own `file://` dependencies.
pub fn dependency_folders(chart: &Path) -> Vec<PathBuf> {
    dependencies(chart).iter().filter_map(|dependency| dependency.folder(chart)).collect()
}

/// The folders of a chart's `file://` dependencies and of theirs, each before those that need it, and last its own.
fn in_build_order(chart: &Path) -> IndexSet<PathBuf> {
    fn visit(chart: &Path, seen: &mut IndexSet<PathBuf>, ordered: &mut IndexSet<PathBuf>) {
        let Ok(folder) = chart.canonicalize() else { return };
        if !seen.insert(folder.clone()) {
            return;
        }
        for dependency in dependency_folders(&folder) {
            visit(&dependency, seen, ordered);
        }
        ordered.insert(folder);
    }
    let mut ordered = IndexSet::new();
    visit(chart, &mut IndexSet::new(), &mut ordered);
    ordered
}

/// Helm reports a file that cannot be read.
fn dependencies(chart: &Path) -> Vec<Dependency> {
    let mut found = Vec::new();
    for file in ["Chart.yaml", "requirements.yaml"] {
        for document in yaml::read_file(&chart.join(file), SETTINGS_LIMIT).unwrap_or_default() {
            for entry in document.get("dependencies").map(Node::items).unwrap_or_default() {
                let field = |key: &str| entry.get(key).and_then(Node::text).unwrap_or_default().to_owned();
                found.push(Dependency { name: field("name"), repository: field("repository") });
            }
        }
    }
    found
}

fn copy_folder(from: &Path, to: &Path, helm: &Helm) -> Result<()> {
    // A chart may be a repository's root, and may hold the temporary folder.
    let scratch = helm.dir.parent().unwrap_or(&helm.dir).canonicalize()?;
    let walk = WalkDir::new(from).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git" && entry.path() != scratch) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            // Not `fs::copy`, which would keep a file read-only.
            fs::write(copy, fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

fn is_package(path: &Path) -> bool {
    path.extension() == Some(OsStr::new("tgz"))
}

fn packed_names(package: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for packed in tar::Archive::new(GzDecoder::new(File::open(package)?)).entries()? {
        names.push(packed?.path()?.into_owned());
    }
    Ok(names)
}

/// The files in a chart and in the archives that it holds.
pub fn file_names(chart: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in WalkDir::new(chart).follow_links(true) {
        let path = entry?.into_path();
        if is_package(&path) {
            names.extend(packed_names(&path)?);
        }
        names.push(path.strip_prefix(chart)?.into());
    }
    Ok(names)
}
