//! `run`: a command on this host.

use kubematrix_core::judge::is_overload;
use kubematrix_core::scenario::Name;
use kubematrix_core::scenario::verbs::Run;
use kubematrix_core::text;

use super::{Call, Cell, Failure, Halt, Outcome, command, outcome_of};

/// Variables reach commands through the environment, which takes no more.
const CAPTURE_LIMIT: usize = 120 << 10;

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, run: &Run) -> Result<Outcome, Halt> {
    let (mut command, unrun) = command::of_user(cell, call, &run.run, &run.dir)?;
    let finished = command::finish(cell, call, "the command", command.envs(cell.value(&run.env)?.iter())).await?;
    let mut outcome = outcome_of("the command", &finished, &finished.log);
    // Commands often end in `2>&1`.
    outcome.warnings.extend(finished.stdout.noted().warnings);
    unrun.mark(cell, &finished, &mut outcome)?;
    if let Some(refusal) = &outcome.refusal
        && refusal.lines().any(|line| line.starts_with("Error from server") && is_overload(line))
    {
        // The command may have done half of its work, so it is not run again.
        return Err(Halt::Broken(format!("the API server is overloaded: {}", text::last_lines(refusal, 5))));
    }
    if let Some(Name(name)) = &run.capture {
        let value = outcome.stdout.trim();
        if value.len() > CAPTURE_LIMIT || value.contains('\0') {
            return Err(Failure::untried(format!("`capture` takes text of up to {} KiB", CAPTURE_LIMIT >> 10)).into());
        }
        cell.vars.set_text(name, value);
    }
    Ok(outcome)
}
