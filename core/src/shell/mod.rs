//! Shell text. Even with `-euo pipefail` bash goes on after many failures, so the text is parsed, and those places get
//! a note through which bash tells what happened there.

mod lost;
mod programs;
mod slips;
mod syntax;
mod walk;
mod watched;

pub use self::slips::{folded_line, lenient_shell, operator_among};
pub use self::syntax::ShellText;
pub use self::watched::{NOTES_VARIABLE, Review, Watched};

#[cfg(test)]
mod tests;
