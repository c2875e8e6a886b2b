//! The manifests in a folder.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::diagnostic::{InputError, shown};
use crate::manifest;

/// No manifest is left out unless `recursive` says so: a step would pass without it.
pub(super) fn manifests(folder: &Path, recursive: Option<bool>) -> Result<Vec<PathBuf>, InputError> {
    let descends = recursive != Some(false);
    let walk = WalkDir::new(folder).min_depth(1).max_depth(if descends { usize::MAX } else { 1 });
    let walk = walk.follow_links(descends).sort_by_file_name();
    let mut manifests = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_hidden_folder(entry)) {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(error) => match error.path().filter(|path| path.is_symlink()) {
                Some(link) => link.to_owned(),
                None => return Err(InputError::new(format!("cannot read {}: {error}", shown(folder)))),
            },
        };
        let is_scenario = path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("scenario"));
        if !manifest::has_manifest_ending(&path) || manifest::is_litter(&path) || is_scenario || path.is_dir() {
            continue;
        }
        if recursive.is_none() && path.parent() != Some(folder) {
            let error = InputError::new(format!("subfolders would be left out, and with them {}", shown(&path)));
            return Err(error.help("say `recursive: true`, or `recursive: false` if that is meant"));
        }
        if !path.exists() {
            return Err(InputError::new(format!("the link {} leads nowhere", shown(&path))));
        }
        manifests.push(path);
    }
    Ok(manifests)
}

fn is_hidden_folder(entry: &walkdir::DirEntry) -> bool {
    entry.file_type().is_dir() && entry.file_name().as_encoded_bytes().starts_with(b".")
}
