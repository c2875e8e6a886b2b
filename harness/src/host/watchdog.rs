//! A second process that cleans up when the first is killed and cannot.

use std::collections::HashSet;
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::workdir::{Workdir, remove_if_dead};

/// The hidden subcommand that runs [`watch`].
pub const SUBCOMMAND: &str = "watchdog";

/// The watchdog's input: a line `+ID` when a process group starts, and `-ID` when it has been ended.
static PIPE: Mutex<Option<ChildStdin>> = Mutex::new(None);

pub struct Watchdog(Child);

impl Watchdog {
    pub fn start(workdir: &Workdir) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SUBCOMMAND).arg(workdir.path()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().context("cannot start the watchdog")?;
        *PIPE.lock() = child.stdin.take();
        Ok(Self(child))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
        *PIPE.lock() = None;
    }
}

/// Has a process group killed if the harness dies. That takes no list of processes, and no mark that one could shed.
pub(super) fn guard(group: Pid) {
    tell(&format!("+{group}\n"));
}

/// From now on the group's id may be someone else's.
pub(super) fn forget(group: Pid) {
    tell(&format!("-{group}\n"));
}

fn tell(line: &str) {
    if let Some(pipe) = PIPE.lock().as_mut() {
        let _ = pipe.write_all(line.as_bytes());
    }
}

/// The groups that are guarded when the input ends.
fn groups_left(input: impl BufRead) -> HashSet<Pid> {
    let mut groups = HashSet::new();
    for line in input.lines().map_while(Result::ok) {
        // To `killpg`, 0 and 1 are not ids.
        match line.parse::<i32>() {
            Ok(id @ 2..) => groups.insert(Pid::from_raw(id)),
            Ok(id @ ..0) => groups.remove(&Pid::from_raw(id.saturating_neg())),
            _ => continue,
        };
    }
    groups
}

/// Waits for standard input to close, which it does when the harness dies, however that happens.
pub fn watch(workdir: &Path, remove_containers: impl FnOnce()) {
    for group in groups_left(std::io::stdin().lock()) {
        let _ = killpg(group, Signal::SIGKILL);
    }
    remove_folder(workdir);
    remove_containers();
    // The programs in a node write to the folder until their container is gone.
    remove_folder(workdir);
}

/// The harness's lock goes a moment after its pipe, and a dying child may write one more file.
fn remove_folder(workdir: &Path) {
    for _ in 0..40 {
        if remove_if_dead(workdir) || !workdir.exists() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_has_ended_is_not_killed() {
        let left = groups_left(&b"+70\n+71\n-70\n+0\n+1\nnoise\n"[..]);
        assert_eq!(left, [Pid::from_raw(71)].into());
    }
}
