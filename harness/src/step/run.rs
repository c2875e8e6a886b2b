//! `run`: a command on this host.

use super::outcome::warnings_in;
use super::{Call, Cell, Failure, Halt, Outcome};
use crate::scenario::Name;
use crate::scenario::verbs::Run;

/// Variables reach commands through the environment, which takes no more.
const CAPTURE_LIMIT: usize = 120 << 10;

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, run: &Run) -> Result<Outcome, Halt> {
    let mut command = cell.command(call, &run.run, run.dir.as_ref())?;
    let finished = cell.finish(call, "the command", command.envs(&run.env)).await?;
    let mut outcome = Outcome::of_command("the command", &finished, &finished.log);
    // Commands often end in `2>&1`.
    outcome.warnings.extend(warnings_in(&outcome.stdout));
    if let Some(Name(name)) = &run.capture {
        let value = outcome.stdout.trim();
        if value.len() > CAPTURE_LIMIT || value.contains('\0') {
            return Err(Failure::new(format!("`capture` takes text of up to {} KiB", CAPTURE_LIMIT >> 10)).into());
        }
        cell.vars.set_text(name, value);
    }
    Ok(outcome)
}
