//! `exec`: a command in a Pod.

use kubematrix_core::object;
use kubematrix_core::query::Query;
use kubematrix_core::scenario::CommandLine;
use kubematrix_core::scenario::verbs::Exec;
use kubematrix_core::shell::ShellText;
use serde_json::Value;

use super::{Call, Cell, Failure, Halt, Outcome, command, failure_of, outcome_of, pods, target};

/// What kubectl says only if the command did run.
const RAN: &str = "command terminated with exit code";

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, exec: &Exec) -> Result<Outcome, Halt> {
    let query = target::query(cell, call, &exec.exec, &exec.selector)?;
    let pods = pods::behind(&cell.api(), &query).await.map_err(failure_of)?;
    let running = |pod: &&Value| pod["status"]["phase"] == "Running" && !object::is_being_deleted(pod);
    // Not a refusal: a command that never ran must not pass for one that failed as expected.
    let pod = pods.iter().find(running).ok_or_else(|| no_running_pod(&query, &pods))?;
    let mut command = cell.shell.kubectl(call.namespace)?;
    command
        .args(["exec", object::name(pod)])
        .args(cell.value(&exec.container)?.iter().map(|name| format!("--container={name}")))
        .arg("--");
    match &*cell.value(&exec.command)? {
        CommandLine::Shell(text) => command.args(["sh", "-ec", &ShellText::parse(text).stopping_at_negations()]),
        CommandLine::Argv(words) => command.args(words),
    };
    let finished = command::finish(cell, call, "the command", &mut command).await?;
    let mut outcome = outcome_of("the command", &finished, &finished.log);
    let Some(refusal) = &outcome.refusal else { return Ok(outcome) };
    // kubectl exits with 1 for troubles of its own too. Of those, only the server's refusal can be what is expected.
    let is_refused = call.expect.error.is_some() && refusal.starts_with("Error from server (Forbidden)");
    if !refusal.contains(RAN) && !is_refused {
        return Err(Failure::untried(format!("the command did not run: {}", finished.log.last_lines(5))).into());
    }
    // A container's shell that may not write a file says something about the container, so only this is left out.
    outcome.unrun = finished.stderr.noted().shell_complaints.into_iter().find(|line| line.ends_with("not found"));
    Ok(outcome)
}

fn no_running_pod(query: &Query, pods: &[Value]) -> Failure {
    let message = format!("{query} has no running Pod");
    if pods.is_empty() { Failure::absent(message) } else { Failure::new(message) }
}
