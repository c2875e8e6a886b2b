//! What the failure of a command means, as far as its words tell.

use super::syntax::{Command, Pipeline, ShellText, children, descendants};

/// They answer "no" with the status 1, also when another program runs them, as in `kubectl exec … -- grep`.
const SEARCHES: [&str; 7] = ["grep", "egrep", "fgrep", "pgrep", "diff", "cmp", "can-i"];
const TESTS: [&str; 2] = ["test", "["];
/// They answer "no" too, and scripts ask them to choose what to do.
const LOOKUPS: [&str; 11] =
    ["command", "type", "which", "hash", "printenv", "read", "kill", "getopts", "expr", "let", "false"];
const COMPARISONS: [&str; 10] = ["=", "==", "!=", "=~", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const JUMPS: [&str; 4] = ["break", "continue", "exit", "return"];
const PRINTS: [&str; 2] = ["echo", "printf"];
/// With those above, what a script runs after `||` when it has no other way to get the work done.
const FILLERS: [&str; 3] = ["true", ":", "sleep"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It is meant to succeed.
    Work,
    /// It compares or searches, as an assertion does.
    Check,
    /// It asks whether a file, a program or a value is there.
    Lookup,
}

impl ShellText {
    pub(super) fn purpose(&self, command: &Command<'_>) -> Purpose {
        let Some(name) = self.name(command.node) else {
            let is_arithmetic = self.spelling(command.node).starts_with("((");
            return if is_arithmetic { Purpose::Lookup } else { Purpose::Work };
        };
        let words: Vec<&str> = children(command.node).into_iter().map(|word| self.spelling(word)).collect();
        if TESTS.contains(&name) {
            let compares = descendants(command.node).into_iter().any(|it| COMPARISONS.contains(&self.spelling(it)));
            return if compares { Purpose::Check } else { Purpose::Lookup };
        }
        let is_query = ["jq", "yq"].contains(&name) && words.contains(&"-e");
        let is_flag = name.starts_with('$') && words.len() == 1;
        if LOOKUPS.contains(&name) || is_flag {
            Purpose::Lookup
        } else if is_query || words.iter().any(|word| SEARCHES.contains(word)) {
            Purpose::Check
        } else {
            Purpose::Work
        }
    }

    /// Whether it sends its errors elsewhere, which shows that its writer reckons with them.
    pub(super) fn redirects_errors(&self, command: &Command<'_>) -> bool {
        let is_of_errors = |text: &str| text.starts_with("2>") || text.starts_with("&>");
        command.redirections.iter().any(|redirection| is_of_errors(self.spelling(*redirection)))
    }

    pub(super) fn names_in(&self, pipelines: &[Pipeline<'_>]) -> Vec<&str> {
        let mut names = Vec::new();
        for pipeline in pipelines {
            for command in &pipeline.commands {
                names.extend(self.names(command.node));
            }
        }
        names
    }

    /// Whether these run a program, and do not just say something or go on.
    pub(super) fn run_a_program(&self, pipelines: &[Pipeline<'_>]) -> bool {
        let built_in = [&TESTS[..], &LOOKUPS, &JUMPS, &PRINTS, &FILLERS].concat();
        self.names_in(pipelines).iter().any(|name| !built_in.contains(name) && !self.defines_function(name))
    }

    /// Whether `left && rest` reads as "all of these must succeed", and not as "if this, then that".
    pub(super) fn is_meant_to_succeed(&self, left: &Pipeline<'_>, rest: &[Pipeline<'_>]) -> bool {
        let names = self.names_in(rest);
        let last = &left.commands[left.commands.len() - 1];
        // With no command in it, the rest sets a variable.
        if names.is_empty() || names.iter().any(|name| JUMPS.contains(name)) {
            return false;
        }
        let only_prints = names.iter().all(|name| PRINTS.contains(name));
        let is_question = |command: &Command<'_>| self.purpose(command) != Purpose::Work || self.is_function(command);
        let only_asks = rest.iter().all(|it| it.negation.is_some() || it.commands.last().is_some_and(is_question));
        let is_check = left.negation.is_some() || self.is_function(last) || self.redirects_errors(last);
        match self.purpose(last) {
            Purpose::Lookup => only_asks,
            Purpose::Work if !is_check => true,
            Purpose::Work | Purpose::Check => only_asks || only_prints,
        }
    }

    pub(super) fn is_function(&self, command: &Command<'_>) -> bool {
        self.name(command.node).is_some_and(|name| self.defines_function(name))
    }
}
