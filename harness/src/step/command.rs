//! Running a command for a step.

use std::path::{Path, PathBuf};

use kubematrix_core::judge::{Failure, Outcome, is_misuse_of_kubectl, is_shell_complaint};
use kubematrix_core::scenario::{CommandLine, Late};
use kubematrix_core::shell::{NOTES_VARIABLE, Review, ShellText, Watched};
use kubematrix_core::yaml::Node;
use tokio::process::Command;

use super::{Call, Cell, Halt};
use crate::host::{Capture, Finished, Program};

/// How to tell afterwards whether all of a command ran, and after which failures bash went on.
pub struct Unrun {
    /// The file to which bash appends its notes.
    notes: PathBuf,
    /// None for a list of arguments.
    shell: Option<Watched>,
}

/// A command of the user's, with the scenario's variables in its environment.
pub fn of_user(
    cell: &Cell<'_>,
    call: &Call<'_>,
    line: &Late<CommandLine>,
    dir: &Late<Option<Node>>,
) -> Result<(Command, Unrun), Halt> {
    of_line(cell, call, &*cell.value(line)?, &working_dir(cell, dir)?)
}

pub fn working_dir(cell: &Cell<'_>, dir: &Late<Option<Node>>) -> Result<PathBuf, Halt> {
    Ok(match &*cell.value(dir)? {
        Some(dir) => cell.files().find_folder(dir)?,
        None => cell.scenario_dir().into(),
    })
}

pub fn of_line(cell: &Cell<'_>, call: &Call<'_>, line: &CommandLine, dir: &Path) -> Result<(Command, Unrun), Halt> {
    let shell = match line {
        CommandLine::Shell(text) => Some(ShellText::parse(text).watched()),
        CommandLine::Argv(_) => None,
    };
    let argv = match &shell {
        Some(watched) => CommandLine::Shell(watched.text.clone()).argv(),
        None => line.argv(),
    };
    let notes = cell.shell.write("notes", "")?;
    let path = cell.shell.path()?;
    let program = which::which_in(&argv[0], Some(&path), dir)
        .map_err(|_| Failure::untried(format!("cannot run `{}`: there is no such program", argv[0])))?;
    let mut command = cell.shell.aimed(program, call.namespace)?;
    let variables = cell.vars.environment().into_iter().filter(|(name, _)| name != "KUBECONFIG");
    command.args(&argv[1..]).current_dir(dir).envs(variables).env("NAMESPACE", call.namespace).env("PATH", path);
    command.env(NOTES_VARIABLE, &notes);
    Ok((command, Unrun { notes, shell }))
}

impl Unrun {
    /// What bash has noted so far, of a command with these two streams.
    pub fn review(&self, streams: [&Capture; 2]) -> std::io::Result<Review> {
        let Some(shell) = &self.shell else { return Ok(Review::default()) };
        let notes = std::fs::read(&self.notes)?;
        Ok(shell.review(&String::from_utf8_lossy(&notes), &complaints(streams)))
    }

    /// Keeps a command that the shell could not run from counting as one that ran, whether it then failed or not.
    pub fn mark(&self, cell: &Cell<'_>, finished: &Finished, outcome: &mut Outcome) -> std::io::Result<()> {
        let streams = [&finished.stderr, &finished.stdout];
        let review = self.review(streams)?;
        outcome.unrun = review.unrun;
        let said = finished.stderr.text();
        for line in said.lines() {
            if line.starts_with("+ ") || line.starts_with("++") {
                // Under `set -x`, bash prints what a sourced file assigns.
                cell.secrets.learn_text(line.trim_start_matches('+'));
            } else if self.shell.is_some()
                && line.contains("here-document")
                && line.contains("delimited by end-of-file")
            {
                outcome.unrun.get_or_insert_with(|| line.into());
            }
        }
        let Some(refusal) = &mut outcome.refusal else {
            outcome.unrun = outcome.unrun.take().or(review.stop);
            for warning in review.warnings {
                cell.warn(warning);
            }
            // Under `!` or `if`, that passes for a refusal of the server's.
            if let Some(misuse) = said.lines().find(|line| self.shell.is_some() && is_misuse_of_kubectl(line)) {
                cell.warn(format!("the command succeeded although a part of it was called wrongly: {misuse}"));
            }
            return Ok(());
        };
        if let Some(negation) = review.negation {
            outcome.note += &format!("\nnote: {negation}");
        }
        if !self.shell.as_ref().is_some_and(|shell| shell.has_or) {
            outcome.unrun = outcome.unrun.take().or(complaints(streams).into_iter().next());
        } else if !outcome.crashed {
            let own_lines: Vec<&str> = refusal.lines().filter(|line| !is_shell_complaint(line)).collect();
            *refusal = own_lines.join("\n");
        }
        Ok(())
    }
}

fn complaints(streams: [&Capture; 2]) -> Vec<String> {
    streams.map(|stream| stream.noted().shell_complaints).concat()
}

/// Runs a command to its end. Reaching the deadline first is a failure.
pub async fn finish(cell: &Cell<'_>, call: &Call<'_>, name: &str, command: &mut Command) -> Result<Finished, Halt> {
    let finished = Program::start(command, cell.shell.dir())?.finish(call.deadline).await?;
    if finished.status.is_none() {
        tracing::debug!("the wait for {name} ended at its deadline");
        let output = finished.log.text();
        let failure = Failure::new(format!("{name} was still running")).saying(&output);
        return Err(call.timed_out(Failure { output, ..failure }).into());
    }
    Ok(finished)
}
