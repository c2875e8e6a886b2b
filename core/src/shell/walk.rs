//! Finds the places at which bash would go on after a failure.

use std::ops::Range;

use tree_sitter::Node;

use super::programs::Purpose;
use super::syntax::{
    Command, Operator, Pipeline, ShellText, children, descendants, is_background, is_statement, pipelines,
};

/// Real scripts nest far less. Below this nothing is watched, which bounds the recursion.
const DEPTH_LIMIT: usize = 50;
/// The status above which bash says that it could not run a program, or that a signal ended it.
pub(super) const HIGHEST_OWN_STATUS: u8 = 125;

/// A part of the text whose failure is to be noted.
pub(super) struct Watch {
    pub bytes: Range<usize>,
    pub concern: Concern,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Concern {
    /// A pipeline with `!`, at whose failure errexit does not stop.
    Negation,
    /// What stands before `&&` in a list whose status nothing looks at.
    BeforeAnd,
    /// A command whose status is lost, or taken for an answer. Up to this status it is one.
    Command { highest_answer: u8, is_path: bool },
}

#[derive(Default)]
pub(super) struct Survey {
    /// What encloses comes before what it encloses.
    pub watches: Vec<Watch>,
    /// The programs after whose failure `||` or `else` tries something else.
    pub with_fallback: Vec<String>,
}

/// What becomes of a statement's status.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Fate {
    /// It is that of the script, of a function or of an assignment.
    #[default]
    Returned,
    /// `if`, `while`, `&&` or `||` decides by it.
    Tested,
    /// The next statement overwrites it.
    Dropped,
}

#[derive(Clone, Copy, Default)]
struct Place {
    fate: Fate,
    /// In `$(…)` or `<(…)`, where a failure does not end the script.
    is_substituted: bool,
    /// In a function, a group or a loop whose status is tested or lost, or after `set +e`, where errexit is off.
    is_unguarded: bool,
    /// In a background job whose status nothing asks for.
    is_abandoned: bool,
    /// In a loop that tries until something succeeds.
    is_polled: bool,
    depth: usize,
}

impl Place {
    fn with(self, fate: Fate) -> Self {
        Self { fate, ..self }
    }

    fn stops_at_failure(self) -> bool {
        !self.is_substituted && !self.is_unguarded && !self.is_abandoned
    }

    /// In the condition of `if` or `while`, under `!`, or before `&&` or `||`.
    fn tested(self) -> Self {
        Self { fate: Fate::Tested, is_unguarded: true, ..self }
    }
}

struct Walk<'s> {
    shell: &'s ShellText,
    understood_length: usize,
    survey: Survey,
    /// The functions that are called with errexit off.
    unguarded: Vec<String>,
}

pub(super) fn survey(shell: &ShellText) -> Survey {
    let understood_length = shell.understood_length();
    let mut walk = Walk { shell, understood_length, survey: Survey::default(), unguarded: Vec::new() };
    let place = Place::default();
    walk.block(&children(shell.root()), place);
    // A function stands before its calls, so only a second walk knows how it is called.
    if !walk.unguarded.is_empty() {
        walk.survey = Survey::default();
        walk.block(&children(shell.root()), place);
    }
    walk.survey
}

/// The children after the first of a kind.
fn children_after<'t>(node: Node<'t>, kind: &str) -> Vec<Node<'t>> {
    children(node).into_iter().skip_while(|child| child.kind() != kind).skip(1).collect()
}

/// The substitutions in a node, less those inside others.
fn substitutions(node: Node<'_>) -> Vec<Node<'_>> {
    let mut found: Vec<Node<'_>> = Vec::new();
    for each in descendants(node) {
        let is_inside = found.last().is_some_and(|outer| each.start_byte() < outer.end_byte());
        if matches!(each.kind(), "command_substitution" | "process_substitution") && !is_inside {
            found.push(each);
        }
    }
    found
}

impl Walk<'_> {
    fn watch(&mut self, bytes: Range<usize>, concern: Concern) {
        self.survey.watches.push(Watch { bytes, concern });
    }

    /// The statements among `nodes`, of which the last has the place's own fate.
    fn block(&mut self, nodes: &[Node<'_>], place: Place) {
        if place.depth > DEPTH_LIMIT {
            return;
        }
        let mut place = Place { depth: place.depth + 1, ..place };
        let statements: Vec<Node<'_>> = nodes.iter().copied().filter(|node| is_statement(*node)).collect();
        for (index, statement) in statements.iter().enumerate() {
            if statement.end_byte() > self.understood_length {
                continue;
            }
            if is_background(*statement) {
                self.background(*statement, place);
                continue;
            }
            let fate = match statements.get(index + 1) {
                None => place.fate,
                Some(next) if self.reads_status(*next) => Fate::Tested,
                Some(_) => Fate::Dropped,
            };
            self.statement(*statement, place.with(fate));
            place.is_unguarded |= self.ends_errexit(*statement);
        }
    }

    /// Whether it is a `set +e` that nothing undoes. One that is undone was meant for just the lines between.
    fn ends_errexit(&self, statement: Node<'_>) -> bool {
        let rest = &self.shell.text[statement.start_byte()..];
        let is_undone = rest.contains("set -e") || rest.contains("set -o errexit");
        (rest.starts_with("set +e") || rest.starts_with("set +o errexit")) && !is_undone
    }

    fn background(&mut self, job: Node<'_>, place: Place) {
        // Braces would change what `$!` is, and `||` after a function would turn errexit off.
        if !self.shell.knows_its_jobs() && !self.shell.calls_a_function(job) {
            self.statement(job, Place { is_abandoned: true, ..place.with(Fate::Dropped) });
        }
    }

    fn reads_status(&self, statement: Node<'_>) -> bool {
        let first_line = self.shell.spelling(statement).lines().next().unwrap_or_default();
        first_line.contains("$?") || first_line.contains("PIPESTATUS")
    }

    fn statement(&mut self, statement: Node<'_>, place: Place) {
        let all = pipelines(statement);
        for (index, pipeline) in all.iter().enumerate() {
            let rest = &all[index + 1..];
            let ends_in_or = all[index..].iter().any(|it| it.followed_by == Some(Operator::Or));
            let has_fallback = ends_in_or && self.shell.run_a_program(rest);
            if has_fallback {
                let names = self.shell.names_in(&all[index..=index]);
                self.survey.with_fallback.extend(names.into_iter().map(String::from));
            }
            let is_dropped = place.fate == Fate::Dropped;
            let mut is_quiet = place.is_polled || has_fallback;
            if is_dropped && rest.is_empty() && pipeline.negation.is_some() {
                self.watch(pipeline.bytes(), Concern::Negation);
            } else if is_dropped && !ends_in_or && !is_quiet && self.shell.is_meant_to_succeed(pipeline, rest) {
                self.watch(pipeline.bytes(), Concern::BeforeAnd);
                is_quiet = true;
            }
            let is_tested = !rest.is_empty() || pipeline.negation.is_some();
            self.pipeline(pipeline, if is_tested { place.tested() } else { place }, is_quiet);
        }
    }

    /// If `is_quiet`, only a program that cannot be run is of concern.
    fn pipeline(&mut self, pipeline: &Pipeline<'_>, place: Place, is_quiet: bool) {
        let is_lost = place.is_substituted && place.fate == Fate::Dropped;
        let last = pipeline.commands.len() - 1;
        let ends_in_a_check = self.shell.purpose(&pipeline.commands[last]) == Purpose::Check;
        for (index, command) in pipeline.commands.iter().enumerate() {
            let name = self.shell.name(command.node);
            let is_function = self.shell.is_function(command);
            if is_function
                && !place.is_polled
                && (place.is_substituted || place.is_unguarded || place.fate == Fate::Tested)
            {
                self.unguarded.extend(name.map(String::from));
            }
            // The same function may also be called with errexit on, which `||` would turn off for those that it calls.
            let is_passed = (place.is_unguarded || place.is_abandoned) && place.fate == Fate::Dropped && !is_function;
            if let Some(name) = name.filter(|name| self.can_be_wrapped(name))
                && (is_lost || is_passed || place.fate == Fate::Tested)
            {
                let highest_answer = match self.shell.purpose(command) {
                    _ if is_quiet || self.shell.redirects_errors(command) => HIGHEST_OWN_STATUS,
                    _ if is_passed && !place.is_substituted => 0,
                    Purpose::Check | Purpose::Lookup => 1,
                    // A search finds nothing in the output of a program that failed.
                    Purpose::Work if is_lost || (index < last && ends_in_a_check) => 0,
                    Purpose::Work => HIGHEST_OWN_STATUS,
                };
                let is_path = name.contains('/');
                if is_path || highest_answer < HIGHEST_OWN_STATUS {
                    self.watch(command.bytes.clone(), Concern::Command { highest_answer, is_path });
                }
            }
            self.inside(command, place);
        }
    }

    /// These would work otherwise inside `{ … || …; }`.
    fn can_be_wrapped(&self, name: &str) -> bool {
        !["time", "coproc", "exec", "eval", "source", "."].contains(&name)
    }

    fn inside(&mut self, command: &Command<'_>, place: Place) {
        let node = command.node;
        for redirection in &command.redirections {
            self.substituted(*redirection, place);
        }
        match node.kind() {
            "compound_statement" if !self.shell.spelling(node).starts_with("((") => self.block(&children(node), place),
            "subshell" if place.fate == Fate::Dropped && place.stops_at_failure() => {
                self.block(&children(node), place.with(Fate::Returned));
            }
            "subshell" => self.block(&children(node), place),
            "function_definition" => {
                let name = node.child_by_field_name("name").map_or("", |name| self.shell.spelling(name));
                let is_unguarded = self.unguarded.iter().any(|function| function == name);
                let place = Place { is_unguarded, ..place.with(Fate::Returned) };
                self.block(node.child_by_field_name("body").as_slice(), place);
            }
            "if_statement" => self.branches(node, place),
            "case_statement" => self.cases(node, place),
            "for_statement" | "c_style_for_statement" | "while_statement" => self.repetition(node, place),
            "variable_assignment" | "variable_assignments" => self.assignment(node, place),
            _ => self.substituted(node, place),
        }
    }

    /// `if` or `elif`, with all that follows.
    fn branches(&mut self, node: Node<'_>, place: Place) {
        let condition: Vec<Node<'_>> = children(node).into_iter().take_while(|it| it.kind() != "then").collect();
        self.block(&condition, place.tested());
        let (others, body): (Vec<_>, Vec<_>) =
            children_after(node, "then").into_iter().partition(|it| matches!(it.kind(), "elif_clause" | "else_clause"));
        self.block(&body, place);
        // With another branch it asks whether a program is there, unless the first is how the script fails.
        let shell = self.shell;
        let gives_up = body.iter().flat_map(|it| shell.names(*it)).any(|name| ["exit", "false"].contains(&name));
        if !others.is_empty() && !gives_up {
            for part in &condition {
                self.survey.with_fallback.extend(shell.names(*part).into_iter().map(String::from));
            }
        }
        for other in others {
            match other.kind() {
                "elif_clause" => self.branches(other, place),
                _ => self.block(&children(other), place),
            }
        }
    }

    fn cases(&mut self, node: Node<'_>, place: Place) {
        for child in children(node) {
            match child.kind() {
                "case_item" => self.block(&children_after(child, ")"), place),
                _ => self.substituted(child, place),
            }
        }
    }

    fn repetition(&mut self, node: Node<'_>, place: Place) {
        let Some(body) = node.child_by_field_name("body") else { return };
        let tries_again = self.shell.names(body).iter().any(|name| ["sleep", "break"].contains(name));
        let head: Vec<Node<'_>> = children(node).into_iter().filter(|child| *child != body).collect();
        if node.kind() == "while_statement" {
            self.block(&head, Place { is_polled: true, ..place.tested() });
        } else {
            for part in head {
                self.substituted(part, place);
            }
        }
        self.block(&children(body), Place { is_polled: place.is_polled || tries_again, ..place.with(Fate::Dropped) });
    }

    /// An assignment has the status of its last substitution.
    fn assignment(&mut self, node: Node<'_>, place: Place) {
        let all = substitutions(node);
        let is_stopped_at = place.fate == Fate::Dropped && place.stops_at_failure();
        for (index, substitution) in all.iter().enumerate() {
            let fate = match index + 1 == all.len() {
                false => Fate::Dropped,
                true if is_stopped_at => Fate::Returned,
                true => place.fate,
            };
            self.block(&children(*substitution), Place { is_substituted: true, ..place.with(fate) });
        }
    }

    fn substituted(&mut self, node: Node<'_>, place: Place) {
        for substitution in substitutions(node) {
            // In `<(…)` errexit is on, and `||` after a function would turn it off.
            if substitution.kind() == "command_substitution" || !self.shell.calls_a_function(substitution) {
                self.block(&children(substitution), Place { is_substituted: true, ..place.with(Fate::Dropped) });
            }
        }
    }
}
