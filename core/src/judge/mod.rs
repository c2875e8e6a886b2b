//! Whether a step came to what `expect` asked for, and a cell to what `knownFailure` declared.
//!
//! Both judge only the words of the software under test. Ours, which quote the expectation, would match too easily.

mod failure;
mod outcome;
mod words;

pub use self::failure::{Cause, Failure};
pub use self::outcome::Outcome;
pub use self::words::{
    NOBODY_SERVES, NOT_LISTENING, is_misuse_of_kubectl, is_overload, is_shell_complaint, is_warning,
};

#[cfg(test)]
mod tests;
