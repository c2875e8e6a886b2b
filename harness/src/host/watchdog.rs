//! A second process that cleans up when the first is killed and cannot.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::workdir::{Workdir, remove_if_dead};

/// The hidden subcommand that runs [`watch`].
pub const SUBCOMMAND: &str = "watchdog";

pub struct Watchdog(Child);

impl Watchdog {
    pub fn start(workdir: &Workdir) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).arg(workdir.path()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(command.spawn().context("cannot start the watchdog")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Waits for standard input to close, which it does when the harness dies, however that happens.
pub fn watch(workdir: &Path) {
    let _ = std::io::stdin().read_to_end(&mut Vec::new());
    // The harness's lock goes a moment after its pipe, and a dying child may write one more file.
    for _ in 0..40 {
        if remove_if_dead(workdir) || !workdir.exists() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
