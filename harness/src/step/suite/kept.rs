//! Keeps what a suite has written among its cell's artifacts, whether it passed or failed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use kubematrix_core::diagnostic::shown;
use kubematrix_core::redact::{KNOWN, Redactor};
use walkdir::WalkDir;

use super::files::Folder;
use crate::step::Cell;

const FILE_LIMIT: u64 = 256 << 20;

/// Where a file lies among those that are kept of one step.
fn place_of(file: &Path, folder: &Folder) -> PathBuf {
    match (file.strip_prefix(&folder.report_dir), file.strip_prefix(&folder.dir)) {
        (Ok(name), _) => Path::new("report-dir").join(name),
        (_, Ok(name)) => Path::new("files").join(name),
        _ => Path::new("elsewhere").join(file.strip_prefix("/").unwrap_or(file)),
    }
}

/// Copies the files now, since a later step may write them again.
pub(super) fn take(cell: &mut Cell<'_>, folder: &Folder) -> Result<()> {
    if folder.written.is_empty() {
        return Ok(());
    }
    let copies = tempfile::tempdir_in(cell.shell.dir())?.keep();
    for file in &folder.written {
        let place = place_of(file, folder);
        let copy = copies.join(&place);
        fs::create_dir_all(copy.parent().unwrap_or(&copies))?;
        if file.metadata().is_ok_and(|data| data.len() > FILE_LIMIT) {
            cell.warn(format!("{} is not kept, since it is larger than {} MiB", shown(&place), FILE_LIMIT >> 20));
        } else if let Err(error) = fs::copy(file, copy) {
            cell.warn(format!("{} is not kept: {error}", shown(&place)));
        }
    }
    cell.suites.kept.push(copies);
    Ok(())
}

/// What is not text stays as it is.
fn redacted(bytes: Vec<u8>, secrets: &Redactor) -> Vec<u8> {
    if bytes.contains(&0) && str::from_utf8(&bytes).is_err() {
        return bytes;
    }
    let mut clean = Vec::new();
    for chunk in bytes.utf8_chunks() {
        clean.extend(KNOWN.redact(&secrets.redact(chunk.valid())).bytes());
        clean.extend(chunk.invalid());
    }
    clean
}

impl Cell<'_> {
    /// Writes the files into the cell's folder of artifacts, now that all its secrets are known. Each step, and each
    /// attempt, gets a folder of its own there. Returns whether there were any.
    pub fn save_suite_files(&self, artifacts: &Path) -> Result<bool> {
        for copies in &self.suites.kept {
            let mut target = artifacts.join("suite");
            let mut number = 1;
            while target.exists() {
                number += 1;
                target = artifacts.join(format!("suite-{number}"));
            }
            fs::create_dir_all(&target).with_context(|| format!("cannot make {}", shown(&target)))?;
            for entry in WalkDir::new(copies).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
                let path = target.join(entry.path().strip_prefix(copies)?);
                fs::create_dir_all(path.parent().unwrap_or(&target))?;
                let content = redacted(fs::read(entry.path())?, &self.secrets);
                fs::write(&path, content).with_context(|| format!("cannot write {}", shown(&path)))?;
            }
        }
        Ok(!self.suites.kept.is_empty())
    }
}
