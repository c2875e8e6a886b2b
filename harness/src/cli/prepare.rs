//! matrix.toml's `prepare`.

use std::io::{BufRead, BufReader, PipeReader};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use kubematrix_core::redact::KNOWN;
use kubematrix_core::report::text::count;
use kubematrix_core::text;
use tokio::process::Command;

use super::complain;
use super::session::Session;
use crate::host::{self, Child};

/// How long a program that has escaped the command may hold its output open.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// Runs the entries that the scenarios need. Their output is progress, so it goes to stderr.
pub async fn prepare(session: &Session, scenarios: &[&str]) -> Result<()> {
    let config = &session.context.config;
    let scripts = config.preparations(scenarios);
    if !scripts.is_empty() {
        session.note(&format!("{:>13} with {} from matrix.toml", "preparing", count(scripts.len(), "command")));
    }
    for script in scripts {
        KNOWN.learn_text(script);
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new("bash");
        command.args(["-euo", "pipefail", "-c", script]).current_dir(&config.root).env("ROOT_DIR", &config.root);
        let mut child = Child::spawn(command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer))?;
        // It holds the pipe open.
        drop(command);
        let relaying = tokio::task::spawn_blocking(move || relay(reader));
        let status = child.wait().await.context("prepare")?;
        let _ = tokio::time::timeout(LAST_OUTPUT, relaying).await;

        let cut = if script.trim().contains('\n') { "… " } else { "" };
        let named = KNOWN.redact(text::last_lines(script, 1).trim());
        ensure!(status.success(), "`prepare` failed: `{cut}{named}` {}", host::describe_exit(status));
    }
    Ok(())
}

fn relay(output: PipeReader) {
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        complain(&KNOWN.redact(&String::from_utf8_lossy(&line)));
    }
}
