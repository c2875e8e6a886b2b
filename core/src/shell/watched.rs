//! Shell text with notes in it, and what the notes of a run mean.
//!
//! A watched part `P` becomes `{ P || kubematrix_note NUMBER $?; }`. That has the status of `P` and adds no line, and
//! errexit stops at it even if `P` begins with `!`.

use std::cmp::Reverse;

use super::syntax::{ShellText, descendants};
use super::walk::{self, Concern, HIGHEST_OWN_STATUS, Survey, Watch};

/// The environment variable that names the file to which bash appends its notes.
pub const NOTES_VARIABLE: &str = "KUBEMATRIX_NOTES";

/// A missing program shows in no exit code under `!` or `if`, and in no output under `2>/dev/null`. The script's
/// own exported functions take the first function along.
const PRELUDE: &str = concat!(
    r#"kubematrix_note() { echo "$1 $2" >>"${KUBEMATRIX_NOTES:-/dev/null}" || :; return "$2"; }; "#,
    r#"command_not_found_handle() { echo "missing $1" >>"$KUBEMATRIX_NOTES"; "#,
    r#"echo "bash: $1: command not found" >&2; return 127; }; "#,
    "export -f kubematrix_note; ",
);
/// A script's own trap can turn the status with which errexit ended it into 0, so that ending is noted.
const NOTE_STOP: &str = concat!(
    r#"set -E; trap '[[ $- != *e* || $BASH_SUBSHELL != 0 ]] || "#,
    r#"echo "stopped $LINENO" >>"$KUBEMATRIX_NOTES"' ERR; "#,
);
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub struct Watched {
    /// What bash is to run.
    pub text: String,
    /// The text has `||`, so its writer may have reckoned with a complaint of the shell's.
    pub has_or: bool,
    original: String,
    survey: Survey,
    variables: Vec<String>,
}

/// What bash went on after.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Review {
    /// Why part of the text did not run. That fails the step.
    pub unrun: Option<String>,
    /// Failures that look like slips, if the text as a whole has succeeded.
    pub warnings: Vec<String>,
    /// The `!` that failed last, which says nothing itself.
    pub negation: Option<String>,
    /// How errexit ended the text, which must then not count as a success.
    pub stop: Option<String>,
}

/// `text` with braces around each watched part, in which `on_failure` is given the part's number.
fn wrap<'w>(text: &str, watches: impl Iterator<Item = &'w Watch>, on_failure: fn(usize) -> String) -> String {
    let mut insertions = Vec::new();
    for (number, watch) in watches.enumerate() {
        insertions.push((watch.bytes.start, Reverse(number), "{ ".to_owned()));
        insertions.push((watch.bytes.end, Reverse(number), format!(" || {}; }}", on_failure(number))));
    }
    // Of two that end together, the inner one closes first.
    insertions.sort();
    let mut wrapped = String::new();
    let mut copied = 0;
    for (at, _, insertion) in insertions {
        wrapped += &text[copied..at];
        wrapped += &insertion;
        copied = at;
    }
    wrapped + &text[copied..]
}

impl ShellText {
    /// For bash on this host.
    pub fn watched(&self) -> Watched {
        let survey = walk::survey(self);
        let wrapped = wrap(&self.text, survey.watches.iter(), |number| format!("kubematrix_note {number} $?"));
        let mut has_or = false;
        let mut variables = Vec::new();
        for node in descendants(self.root()) {
            has_or |= node.kind() == "||";
            if node.kind() == "variable_name" {
                variables.push(self.spelling(node).to_owned());
            }
        }
        // A script that traps errors itself would replace our trap, and `-E` would change how its own works.
        let needs_stop_noted = self.names(self.root()).contains(&"trap") && !self.text.contains(" ERR");
        let note_stop = if needs_stop_noted { NOTE_STOP } else { "" };
        Watched {
            text: format!("{PRELUDE}{note_stop}{wrapped}"),
            has_or,
            original: self.text.clone(),
            survey,
            variables,
        }
    }

    /// For `sh -e` in a container, from which no note comes back: it only makes a `!` that fails end the script.
    pub fn stopping_at_negations(&self) -> String {
        let survey = walk::survey(self);
        let negations = survey.watches.iter().filter(|watch| watch.concern == Concern::Negation);
        wrap(&self.text, negations, |_| "false".into())
    }
}

impl Watched {
    /// `notes` is the file that bash appended to, and `complaints` are the lines in which a shell complained.
    pub fn review(&self, notes: &str, complaints: &[String]) -> Review {
        let mut review = Review { unrun: self.unset_variable(complaints), ..Review::default() };
        for note in notes.lines() {
            let Some((subject, detail)) = note.split_once(' ') else { continue };
            if subject == "stopped" {
                review.stop.get_or_insert(format!("it stopped at a failure in line {detail}, which its `trap` hid"));
                continue;
            }
            review.negation = None;
            if subject == "missing" {
                self.add_unrun(&mut review, detail, format!("{detail}: command not found"));
            } else if let (Ok(number), Ok(status)) = (subject.parse::<usize>(), detail.parse::<u8>())
                && let Some(watch) = self.survey.watches.get(number)
            {
                self.add_failure(&mut review, watch, status);
            }
        }
        review
    }

    /// An unset variable ends only the subshell that it is in. A program's own scripts are not our concern.
    fn unset_variable(&self, complaints: &[String]) -> Option<String> {
        for complaint in complaints {
            let Some(start) = complaint.strip_suffix(": unbound variable") else { continue };
            let spelt = start.rsplit(": ").next().unwrap_or_default();
            let name = spelt.trim_start_matches('$').split('[').next().unwrap_or_default();
            if self.variables.iter().any(|variable| variable == name) {
                return Some(format!("the variable `{name}` is not set"));
            }
        }
        None
    }

    fn add_unrun(&self, review: &mut Review, program: &str, why: String) {
        if self.survey.with_fallback.iter().any(|name| name == program) {
            review.warn(format!("part of the command did not run, and another way was tried: {why}"));
        } else {
            review.unrun.get_or_insert(why);
        }
    }

    fn add_failure(&self, review: &mut Review, watch: &Watch, status: u8) {
        let part = &self.original[watch.bytes.clone()];
        let line = self.original[..watch.bytes.start].matches('\n').count() + 1;
        let quote = part.lines().next().unwrap_or_default();
        let place = format!("`{quote}` in line {line} of the command");
        match watch.concern {
            Concern::Negation => {
                let failure = format!("{place} failed: what follows its `!` succeeded");
                // Bash goes on even so in `$(…)`, and in a function whose status is tested.
                if !self.original.contains("set +e") {
                    review.warn(failure.clone());
                }
                review.negation = Some(failure);
            }
            Concern::BeforeAnd => review.warn(format!(
                "{place} failed, and bash went on since `&&` follows it; give it a line of its own, or use `if`"
            )),
            Concern::Command { is_path: true, .. } if [NOT_EXECUTABLE, NOT_FOUND].contains(&status) => {
                let program = part.split_whitespace().next().unwrap_or_default();
                self.add_unrun(review, program, format!("{place} could not be run"));
            }
            Concern::Command { highest_answer, .. } if status > highest_answer && status <= HIGHEST_OWN_STATUS => {
                review.warn(format!(
                    "{place} exited with code {status}, and bash went on without its result; mend it, or \
                     redirect its errors if it may fail"
                ));
            }
            Concern::Command { .. } => {}
        }
    }
}

impl Review {
    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
