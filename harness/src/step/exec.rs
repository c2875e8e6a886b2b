//! `exec`: a command in a Pod.

use serde_json::Value;

use super::{Call, Cell, Failure, Halt, Outcome, pods};
use crate::api::object;
use crate::scenario::CommandLine;
use crate::scenario::verbs::Exec;

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, exec: &Exec) -> Result<Outcome, Halt> {
    let query = exec.exec.query(&exec.selector, call.namespace);
    let pods = pods::behind(&cell.api(), &query).await?;
    let running = |pod: &&Value| pod["status"]["phase"] == "Running" && !object::is_being_deleted(pod);
    // Not a refusal: a command that never ran must not pass for one that failed as expected.
    let pod = pods.iter().find(running).ok_or_else(|| Failure::new(format!("{query} has no running Pod")))?;
    let mut command = cell.shell.kubectl(call.namespace)?;
    command
        .args(["exec", object::name(pod)])
        .args(exec.container.iter().map(|name| format!("--container={name}")))
        .arg("--");
    match &exec.command {
        CommandLine::Shell(text) => command.args(["sh", "-c", text]),
        CommandLine::Argv(words) => command.args(words),
    };
    let finished = cell.finish(call, "the command", &mut command).await?;
    let outcome = Outcome::of_command("the command", &finished, &finished.log);
    // kubectl exits with 1 for troubles of its own too, and says this only if the command did run.
    if outcome.refusal.is_some()
        && call.expect.error.is_none()
        && !outcome.output.contains("command terminated with exit code")
    {
        return Err(Failure::new(format!("the command did not run: {}", finished.log.last_lines(5))).into());
    }
    Ok(outcome)
}
