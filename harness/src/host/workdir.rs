//! The run's private temporary folder. A lock inside it tells a live run from one that was killed.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::marks;

const PREFIX: &str = "kubematrix-run-";
const LOCK: &str = "run.lock";

/// Names this process's folder and marks its children and containers.
pub fn run_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| super::secret()[..10].into());
    &ID
}

pub struct Workdir {
    dir: TempDir,
    _lock: File,
}

impl Workdir {
    pub fn create() -> Result<Self> {
        let parent = std::path::absolute(std::env::temp_dir())?;
        let dir = tempfile::Builder::new()
            .prefix(&format!("{PREFIX}{}-", run_id()))
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .with_context(|| format!("cannot make a folder in {}; set TMPDIR to a writable one", parent.display()))?;
        // The lock gets its name only once it is held, so that no sweep finds it free.
        let lock = tempfile::NamedTempFile::new_in(dir.path())?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(dir.path().join(LOCK))?, dir })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// A new folder inside, removed when it is dropped.
    pub fn folder(&self, purpose: &str) -> Result<TempDir> {
        let made = tempfile::Builder::new().prefix(&format!("{purpose}-")).tempdir_in(self.path());
        made.with_context(|| format!("cannot make a folder in {}", self.path().display()))
    }

    /// Whether the run with this id still holds its lock in the temporary folder.
    pub fn is_live(id: &str) -> bool {
        let Ok(entries) = fs::read_dir(std::env::temp_dir()) else { return true };
        let prefix = format!("{PREFIX}{id}-");
        let mut folders = entries.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
        folders.any(|entry| File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err()))
    }

    /// Ends the processes and removes the folders that this user's killed runs left. Returns the folders.
    pub fn sweep() -> Vec<PathBuf> {
        let entries = fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
        let ours =
            |entry: &fs::DirEntry| entry.metadata().is_ok_and(|data| data.uid() == nix::unistd::geteuid().as_raw());
        entries.filter(ours).map(|entry| entry.path()).filter(|dir| remove_if_dead(dir)).collect()
    }
}

pub(super) fn remove_if_dead(dir: &Path) -> bool {
    let id = dir.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX)?.split('-').next());
    let Some((id, lock)) = id.and_then(|id| Some((id, File::open(dir.join(LOCK)).ok()?))) else { return false };
    if lock.try_lock().is_err() {
        return false;
    }
    marks::kill_all(&format!("{}=", marks::name(id)));
    remove(dir).is_ok()
}

/// The lock goes last. A removal fails while a node still writes there, and only the lock lets a later one take it up.
fn remove(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else if entry.file_name() != LOCK {
            fs::remove_file(entry.path())?;
        }
    }
    fs::remove_dir_all(dir)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn a_folder_that_is_still_written_to_can_be_removed_later() {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join(format!("{PREFIX}0123456789-a"));
        let (node, stopped) = (dir.join("node"), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for number in (0..).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                    let _ = File::create(node.join(format!("{number}")));
                }
            });
            let keeps_its_lock = (0..20).all(|_| {
                fs::create_dir_all(&node).unwrap();
                File::create(dir.join(LOCK)).unwrap();
                while fs::read_dir(&node).unwrap().count() < 20 {}
                remove_if_dead(&dir) || dir.join(LOCK).exists()
            });
            stopped.store(true, Ordering::Relaxed);
            assert!(keeps_its_lock);
        });
        remove_if_dead(&dir);
        assert!(!dir.exists());
    }
}
