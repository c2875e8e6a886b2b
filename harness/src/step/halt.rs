//! Why a step ends without an outcome, and how answers and programs' endings become outcomes.

use kubematrix_core::diagnostic::InputError;
use kubematrix_core::judge::{Failure, Outcome, is_warning};

use crate::api::{ApiError, Reply};
use crate::host::{self, Finished};

/// A shell exits with these if it cannot run a program, or if a signal ends one.
const SHELL_CRASH_CODES: std::ops::RangeInclusive<i32> = 126..=192;

/// Why a step has no [`Outcome`] to judge.
#[derive(Debug)]
pub enum Halt {
    /// No `expect` can turn this into a pass.
    Failed(Failure),
    /// The harness or the cluster broke.
    Broken(String),
    /// A `check` lacked something that it needed for a verdict. Nothing broke.
    Inconclusive(String),
    /// It turns out to need Pods that really run.
    NeedsContainers(String),
    /// An outcome after all, passed up with `?`.
    Refused(Box<Outcome>),
}

impl Halt {
    /// For an error that may be a mistake in the user's files.
    pub fn of_input(error: anyhow::Error) -> Self {
        error.downcast::<InputError>().map_or_else(Self::from, Self::from)
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(format!("{error:#}"))
    }
}

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// Mistakes that show only while a scenario runs come from what its commands printed.
impl From<InputError> for Halt {
    fn from(error: InputError) -> Self {
        Failure::untried(error.to_string()).into()
    }
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        let (message, status, warnings) = match error {
            ApiError::Unreachable(_) => return Self::Broken(error.to_string()),
            ApiError::NotServed(_) => return failure_of(error).into(),
            ApiError::Refused { code, message, warnings } => (message, code, warnings),
        };
        Self::Refused(Box::new(Outcome {
            body: message.clone(),
            refusal: Some(message),
            status: Some(status),
            warnings,
            ..Outcome::default()
        }))
    }
}

/// The failure of a step that could not read what it is about.
pub fn failure_of(error: ApiError) -> Failure {
    match &error {
        ApiError::Refused { message, .. } => Failure::new(message).saying(message),
        ApiError::NotServed(_) | ApiError::Unreachable(_) => Failure::untried(error.to_string()),
    }
}

/// The outcome of a command that ended by itself. `complaint` is the stream in which it says why it failed.
pub fn outcome_of(name: &str, finished: &Finished, complaint: &host::Capture) -> Outcome {
    let failed = finished.status.filter(|status| !status.success());
    // A warning that comes with a refusal is not its reason.
    let reasons = || complaint.text().lines().filter(|line| is_warning(line).is_none()).collect::<Vec<_>>().join("\n");
    Outcome {
        refusal: failed.map(|_| reasons()),
        ending: failed.map(|status| format!("{name} {}", host::describe_exit(status))),
        crashed: failed.is_some_and(|status| status.code().is_none_or(|code| SHELL_CRASH_CODES.contains(&code))),
        stdout: finished.stdout.text(),
        output: finished.log.text(),
        warnings: finished.stderr.noted().warnings,
        exit_code: finished.status.and_then(|status| status.code()),
        ..Outcome::default()
    }
}

/// Adds the answer to one more request.
pub fn add_reply(outcome: &mut Outcome, reply: &Reply) {
    outcome.warnings.extend(reply.warnings());
    outcome.status = Some(reply.code);
    outcome.body = String::from_utf8_lossy(&reply.body).into();
}
