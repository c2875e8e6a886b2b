//! `--watch`: waiting until one of a scenario's files is saved.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use kubematrix_core::diagnostic::shown;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// An editor saves in several steps, which are one change.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Watch {
    _watcher: RecommendedWatcher,
    changes: UnboundedReceiver<()>,
}

impl Watch {
    /// What is saved from now on counts, less the reports in `out` and editors' own files.
    pub fn start(paths: &[PathBuf], out: &Path) -> Result<Self> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| resolved(path)).collect();
        let (watched, out) = (paths.clone(), resolved(out));
        let (sender, changes) = unbounded_channel();
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let Ok(event) = event else { return };
            let is_written = !matches!(event.kind, EventKind::Access(_));
            if is_written && event.paths.iter().any(|path| !path.starts_with(&out) && counts(path, &watched)) {
                // Once the watch has ended there is nobody to tell.
                let _ = sender.send(());
            }
        })?;
        for path in &paths {
            // An editor replaces a file rather than writing to it, so it is the folder that has to be watched.
            let is_covered = paths.iter().any(|other| other != path && path.starts_with(other));
            let (folder, depth) = match path.parent() {
                _ if is_covered => continue,
                Some(parent) if !path.is_dir() => (parent, RecursiveMode::NonRecursive),
                _ => (path.as_path(), RecursiveMode::Recursive),
            };
            if folder.exists() {
                watcher.watch(folder, depth).with_context(|| format!("cannot watch {}", shown(folder)))?;
            }
        }
        Ok(Self { _watcher: watcher, changes })
    }

    pub async fn changed(mut self) {
        self.changes.recv().await;
        while let Ok(Some(())) = tokio::time::timeout(PAUSE, self.changes.recv()).await {}
    }
}

/// As the system will name it in its events.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

fn counts(path: &Path, watched: &[PathBuf]) -> bool {
    let is_incidental = |name: &std::ffi::OsStr| {
        let name = name.to_string_lossy();
        name.starts_with(['.', '#']) || name.ends_with('~') || name == "target"
    };
    let is_below = |root: &PathBuf| path.strip_prefix(root).is_ok_and(|below| !below.iter().any(is_incidental));
    !path.is_dir() && watched.iter().any(is_below)
}
