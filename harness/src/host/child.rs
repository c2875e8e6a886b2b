//! Child processes that end together with everything they started.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use kubematrix_core::redact::Redactor;
use kubematrix_core::text;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::Command;

use super::{Capture, marks, run_id, watchdog};

/// Leads its own process group, and carries a mark in its environment that its descendants inherit, so that those
/// which leave the group are found too. Dropping it kills them all.
pub struct Child {
    process: tokio::process::Child,
    /// None once the family has been killed, after which the id may be someone else's.
    group: Option<Pid>,
    mark: String,
}

impl Child {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (name, number) = (marks::name(run_id()), COUNT.fetch_add(1, Ordering::Relaxed));
        tracing::debug!("running {}", command_line(command));
        let process = command.env(&name, number.to_string()).process_group(0).kill_on_drop(true).spawn();
        let process = process.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        let group = process.id().map(|id| Pid::from_raw(id as i32));
        if let Some(group) = group {
            watchdog::guard(group);
        }
        Ok(Self { process, group, mark: format!("{name}={number}\0") })
    }

    /// How it ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().ok().flatten().inspect(|_| self.kill_family())
    }

    pub async fn wait(&mut self) -> std::io::Result<ExitStatus> {
        self.process.wait().await.inspect(|_| self.kill_family())
    }

    /// Asks it to end, and kills it after `grace`.
    pub async fn stop(&mut self, grace: Duration) {
        if let Some(group) = self.group.filter(|_| !grace.is_zero()) {
            let _ = killpg(group, Signal::SIGTERM);
            let _ = tokio::time::timeout(grace, self.process.wait()).await;
        }
        self.kill_family();
        let _ = self.process.wait().await;
    }

    fn kill_family(&mut self) {
        if let Some(group) = self.group.take() {
            let _ = killpg(group, Signal::SIGKILL);
            watchdog::forget(group);
            marks::kill_all(&self.mark);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill_family();
    }
}

fn command_line(command: &Command) -> String {
    let command = command.as_std();
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<String> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    let secrets = Redactor::default();
    secrets.learn_words(&words);
    text::shell_line(words.iter().map(|word| secrets.redact(word)))
}

/// A child whose output is being collected.
pub struct Program {
    pub child: Child,
    /// Standard output alone.
    pub stdout: Capture,
    /// Standard error alone.
    pub stderr: Capture,
    /// Both, in the order in which they came.
    pub log: Capture,
    pumps: tokio::task::JoinSet<()>,
}

/// What a program left when it ended.
pub struct Finished {
    /// None if it was killed at its deadline.
    pub status: Option<ExitStatus>,
    pub stdout: Capture,
    pub stderr: Capture,
    pub log: Capture,
}

impl Program {
    /// Starts `command` with no input. Output spills into files in `scratch`.
    pub fn start(command: &mut Command, scratch: &Path) -> Result<Self> {
        let mut child = Child::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let [stdout, stderr, log] = [(); 3].map(|()| Capture::new(scratch));
        let mut pumps = tokio::task::JoinSet::new();
        pumps.spawn(Capture::pump(child.process.stdout.take().context("no pipe")?, [stdout.clone(), log.clone()]));
        pumps.spawn(Capture::pump(child.process.stderr.take().context("no pipe")?, [stderr.clone(), log.clone()]));
        Ok(Self { child, stdout, stderr, log, pumps })
    }

    /// Waits for the last output of a program that has ended.
    pub async fn drain(&mut self) {
        let drained = async { while self.pumps.join_next().await.is_some() {} };
        // A descendant that escaped both the group and the mark could hold the pipes for ever.
        let _ = tokio::time::timeout(Duration::from_secs(2), drained).await;
    }

    pub async fn finish(mut self, deadline: tokio::time::Instant) -> Result<Finished> {
        let status = tokio::time::timeout_at(deadline, self.child.wait()).await.ok().transpose()?;
        self.child.stop(Duration::ZERO).await;
        self.drain().await;
        Ok(Finished { status, stdout: self.stdout, stderr: self.stderr, log: self.log })
    }
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }
}

/// Runs a tool that has to succeed within `limit`, and returns its standard output.
pub async fn run(command: &mut Command, scratch: &Path, limit: Duration) -> Result<String> {
    let finished = Program::start(command, scratch)?.finish(tokio::time::Instant::now() + limit).await?;
    let name = command.as_std().get_program().display();
    let ending = finished.status.map_or_else(|| format!("did not end within {}s", limit.as_secs()), describe_exit);
    if !finished.succeeded() {
        let said = finished.log.last_lines(300);
        anyhow::bail!("{name} {ending}:\n{}", text::last_lines(&text::without_go_stacks(&said), 30));
    }
    Ok(finished.stdout.text())
}

pub fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal().and_then(|number| Signal::try_from(number).ok())) {
        (Some(code), _) => format!("exited with code {code}"),
        (_, Some(signal)) => format!("was killed by {signal}"),
        _ => "was killed".into(),
    }
}
