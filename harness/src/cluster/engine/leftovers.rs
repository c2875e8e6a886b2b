//! Names for containers and volumes, by which they are removed on every way out.
//!
//! A name holds the run's id and a mark of the temporary folder in which that run keeps its lock. So a sweep takes
//! only containers whose run it can itself see to be dead.

use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use anyhow::{Result, ensure};
use kubematrix_core::text;

use crate::host::{Workdir, run_id};

static OWNER: LazyLock<String> = LazyLock::new(|| {
    let folder = std::env::temp_dir().metadata().map(|data| (data.dev(), data.ino())).ok();
    format!("kubematrix-{}-", text::digest(format!("{} {folder:?}", nix::unistd::geteuid()), 8))
});

/// The containers and volumes of one cluster, whose names start with the family's and a dash. Dropping it removes them.
pub struct Family {
    name: String,
    removed: AtomicBool,
}

impl Family {
    pub fn create() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("{}{}-{}", *OWNER, run_id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Self { name, removed: false.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn member(&self, role: &str) -> String {
        format!("{}-{role}", self.name)
    }

    pub async fn remove(&self) -> Result<()> {
        let prefix = self.member("");
        tokio::task::spawn_blocking(move || remove(&prefix, |_| true)).await??;
        self.removed.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if !*self.removed.get_mut() {
            let _ = remove(&self.member(""), |_| true);
        }
    }
}

/// Removes the containers of dead runs, and perhaps of this one. Returns their names. It blocks.
pub fn sweep(including_ours: bool) -> Vec<String> {
    let is_over = |rest: &str| match rest.split('-').next() {
        Some(id) if id == run_id() => including_ours,
        id => id.is_some_and(|id| !Workdir::is_live(id)),
    };
    remove(&OWNER, is_over).unwrap_or_default()
}

/// Removes those containers, and then volumes, with a prefix of which `chosen` accepts the rest of the name.
fn remove(prefix: &str, chosen: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let is_doomed = |name: &str| name.strip_prefix(prefix).is_some_and(&chosen);
    let containers = ["ps", "--all", "--format", "{{.Names}}"];
    let mut names = remove_listed(&containers, &["rm", "--force", "--volumes"], is_doomed)?;
    names.extend(remove_listed(&["volume", "ls", "--quiet"], &["volume", "rm", "--force"], is_doomed)?);
    Ok(names)
}

fn remove_listed(list: &[&str], remove: &[&str], is_doomed: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let find = || -> Result<Vec<String>> {
        Ok(docker(list, &[])?.lines().filter(|name| is_doomed(name)).map(String::from).collect())
    };
    let names = find()?;
    if !names.is_empty()
        && let Err(error) = docker(remove, &names)
    {
        // Another run may have been sweeping the same ones.
        ensure!(find()?.is_empty(), error);
    }
    Ok(names)
}

/// Not a [`crate::host::Child`]: a removal should outlive the harness.
fn docker(args: &[&str], names: &[String]) -> Result<String> {
    use std::os::unix::process::CommandExt;
    let output = Command::new("docker").args(args).args(names).stdin(Stdio::null()).process_group(0).output()?;
    ensure!(output.status.success(), "docker {}: {}", args[0], String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
