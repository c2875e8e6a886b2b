//! Whether anything that a release's check would read has changed since a commit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kubematrix_core::release::input::{self, Input};
use walkdir::WalkDir;

use super::git::Commit;
use super::{chart, kustomize};

/// `also_read` are the files and folders that the check reads beside the release. Whatever git cannot vouch for counts
/// as changed.
pub async fn has_changed(reference: &str, release: &Path, also_read: &[PathBuf], scratch: &Path) -> Result<bool> {
    let commit = Commit::find(reference, release, scratch).await?;
    let mut reading = Reading::default();
    reading.follow(release);
    for path in also_read {
        reading.follow(path);
    }
    if reading.paths.iter().any(|path| !path.starts_with(&commit.root)) {
        return Ok(true);
    }
    // A link outside the repository, such as one to the checkout itself, is no part of the input.
    let links = reading.links.into_iter().filter(|link| link.starts_with(&commit.root));
    let paths: Vec<PathBuf> = reading.paths.into_iter().chain(links).collect();

    let committed = commit.files(&paths).await?;
    let is_committed = |path: &PathBuf| committed.iter().any(|file| file.starts_with(path));
    if !paths.iter().all(is_committed) || !commit.differing(&paths).await?.is_empty() {
        return Ok(true);
    }
    let ignored = commit.ignored(&paths).await?;
    Ok(ignored.iter().any(|file| !is_derived(file)))
}

/// Whether Helm makes a file from the others, or it is one that no check reads.
fn is_derived(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_dependency = name.ends_with(".tgz") && file.parent().is_some_and(|folder| folder.ends_with("charts"));
    is_dependency || name.starts_with('.') || name == "Chart.lock" || name == "requirements.lock"
}

/// What a check reads.
#[derive(Default)]
struct Reading {
    /// Files and folders, with no link in their paths.
    paths: BTreeSet<PathBuf>,
    /// The links on the way to them.
    links: BTreeSet<PathBuf>,
}

impl Reading {
    fn follow(&mut self, path: &Path) {
        let Ok(absolute) = std::path::absolute(path) else { return };
        for link in absolute.ancestors().filter(|ancestor| ancestor.is_symlink()) {
            if let (Some(Ok(folder)), Some(name)) = (link.parent().map(Path::canonicalize), link.file_name()) {
                self.links.insert(folder.join(name));
            }
        }
        let Ok(real) = absolute.canonicalize() else { return };
        if !self.paths.insert(real.clone()) {
            return;
        }
        for entry in WalkDir::new(&real).into_iter().filter_entry(|entry| entry.file_name() != ".git").flatten() {
            if entry.path_is_symlink() {
                self.follow(entry.path());
            } else {
                for named in named_by(entry.path()) {
                    self.follow(&named);
                }
            }
        }
    }
}

/// The local files and folders that the chart or kustomization at a path is built from.
fn named_by(path: &Path) -> Vec<PathBuf> {
    match input::package(path) {
        Some(Input::Chart(chart)) => chart::dependency_folders(&chart).into_iter().chain([chart]).collect(),
        Some(Input::Kustomization(file)) => kustomize::named_paths(&file),
        _ => Vec::new(),
    }
}
