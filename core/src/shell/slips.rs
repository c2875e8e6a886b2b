//! The slips in a command that show before it runs.

use tree_sitter::Node;

use super::syntax::{ShellText, children, descendants, is_background, is_statement};
use crate::diagnostic::InputError;

/// What scripts commonly begin a line with, and seldom give to another program.
const COMMON_PROGRAMS: &str = "kubectl helm kustomize oc kubematrix test [ [[ ! echo printf grep diff cmp jq yq curl \
    sleep cd exit make git go bash sh python python3 pytest cat rm cp mv mkdir touch export set false true";
/// After these a command may well go on with the name of a program.
const LAUNCHERS: [&str; 12] =
    ["timeout", "env", "xargs", "sudo", "exec", "nohup", "time", "docker", "podman", "ssh", "watch", "go"];
const SELDOM_FAIL: [&str; 7] = ["echo", "printf", "sleep", "trap", "set", "true", "date"];
const OPERATORS: [&str; 9] = ["|", "||", "&&", ";", ">", ">>", "<", "2>&1", "&"];
/// These take such words as arguments.
const TAKE_OPERATORS: [&str; 9] = ["find", "ssh", "watch", "tr", "expr", "test", "[", "cut", "parallel"];

/// A warning if a list of arguments holds what only a shell would act on.
pub fn operator_among(words: &[&str]) -> Option<InputError> {
    let at = words.iter().position(|word| OPERATORS.contains(word))?;
    let is_a_delimiter = at > 0 && ["-d", "-F", "-t", "-e", "--delimiter"].contains(&words[at - 1]);
    if is_a_delimiter || words[..at].iter().any(|word| TAKE_OPERATORS.contains(word)) {
        return None;
    }
    let warning =
        InputError::new(format!("no shell reads a list of arguments, so `{}` is just an argument", words[at]));
    Some(warning.help("write the command as text"))
}

/// A warning if a command's words give a shell several commands, of which only the last would count.
pub fn lenient_shell(words: &[&str]) -> Option<InputError> {
    let at = words.iter().position(|word| matches!(word.rsplit('/').next(), Some("bash" | "sh")))?;
    let flags = words[at + 1..].iter().take_while(|word| word.starts_with('-')).copied().collect::<Vec<_>>();
    let text = words.get(at + 1 + flags.len())?;
    let has_flag = |letter: char| flags.iter().any(|flag| !flag.starts_with("--") && flag.contains(letter));
    if !has_flag('c') || has_flag('e') || text.contains("set -e") || text.contains("$?") {
        return None;
    }
    let shell = ShellText::parse(text);
    let mut statements = children(shell.root());
    statements.retain(|node| is_statement(*node) && !is_background(*node));
    statements.pop();
    let may_fail = |statement: &Node<'_>| {
        let is_handled = shell.spelling(*statement).contains("||");
        let is_simple = matches!(statement.kind(), "command" | "pipeline" | "list" | "redirected_statement");
        is_simple && !is_handled && shell.names(*statement).iter().any(|name| !SELDOM_FAIL.contains(name))
    };
    let warning = InputError::new(format!("`{}` goes on after a failure, so only its last command counts", words[at]));
    statements.iter().any(may_fail).then(|| warning.help("give it `-e`"))
}

/// A warning if YAML has joined a line that looks like a command of its own to the one before it. `written` is the
/// scalar as it stands in the file.
pub fn folded_line(shell: &ShellText, written: &str) -> Option<InputError> {
    let mut searched = 0;
    for line in written.trim().trim_matches(['"', '\'']).lines().map(str::trim) {
        let Some(first_word) = line.split_whitespace().next() else { continue };
        let Some(offset) = shell.text[searched..].find(first_word) else { continue };
        let start = searched + offset;
        searched = start + if shell.text[start..].starts_with(line) { line.len() } else { first_word.len() };
        let before = shell.text[..start].trim_end_matches([' ', '\t']);
        if !before.is_empty() && !before.ends_with('\n') && shell.swallows(start, first_word) {
            let warning = InputError::new(format!("YAML joins `{line}` to the line before it, so it does not run"));
            return Some(warning.help("begin text of several lines with `|`"));
        }
    }
    None
}

impl ShellText {
    /// Whether a word that looks like a program has become part of a comment, or an argument.
    fn swallows(&self, start: usize, word: &str) -> bool {
        let Some(leaf) = self.root().descendant_for_byte_range(start, start + 1) else { return false };
        if leaf.kind() == "comment" {
            return leaf.start_byte() < start && !word.starts_with('#');
        }
        let mut command = leaf;
        while !matches!(command.kind(), "command" | "declaration_command" | "redirected_statement") {
            match command.parent() {
                Some(parent) if !matches!(command.kind(), "string" | "raw_string" | "command_name") => command = parent,
                _ => return false,
            }
        }
        let earlier: Vec<&str> = self.text[command.start_byte()..start].split_whitespace().collect();
        let (Some(name), Some(previous)) = (earlier.first(), earlier.last()) else { return false };
        if LAUNCHERS.contains(name) || *previous == "--" {
            return false;
        }
        let is_script = word.ends_with(".sh") && !["bash", "sh"].contains(name);
        word == *name || is_script || COMMON_PROGRAMS.split(' ').any(|program| program == word)
    }

    /// The names that it expands and never sets, each as it is spelt. `${a-b}` counts as the name `a-b` too.
    pub(crate) fn free_variables(&self) -> Vec<(&str, &str)> {
        let mut used = Vec::new();
        for node in descendants(self.root()) {
            if !matches!(node.kind(), "simple_expansion" | "expansion") {
                continue;
            }
            let spelt = self.spelling(node);
            if let Some(name) = children(node).into_iter().find(|child| child.kind() == "variable_name") {
                used.push((self.spelling(name), spelt));
            }
            used.push((spelt.trim_matches(['$', '{', '}']), spelt));
        }
        used.retain(|(name, _)| !self.may_set(name));
        used
    }

    /// Whether it has `${name}` in single quotes or a quoted here-document, where it stays as it is.
    pub(crate) fn quotes_variable(&self, name: &str) -> bool {
        let placeholder = format!("${{{name}}}");
        let is_literal =
            |node: &Node<'_>| matches!(node.kind(), "raw_string" | "heredoc_body") && node.child_count() == 0;
        let has_it = descendants(self.root()).iter().filter(|node| is_literal(node)).any(|node| {
            let literal = self.spelling(*node);
            literal.contains(&placeholder) && !literal.contains(&format!("{name}="))
        });
        has_it && !self.may_set(name)
    }

    fn may_set(&self, name: &str) -> bool {
        for node in descendants(self.root()) {
            let is_named = || children(node).into_iter().any(|child| self.spelling(child) == name);
            let sets_it = match (node.kind(), self.name(node)) {
                ("variable_assignment", _) => node.child(0).is_some_and(|target| self.spelling(target) == name),
                ("for_statement" | "declaration_command", _) => is_named(),
                (_, Some("read" | "mapfile" | "readarray" | "getopts")) => is_named(),
                (_, Some("printf")) => self.spelling(node).starts_with("printf -v") && is_named(),
                (_, Some("source" | "." | "eval")) => true,
                _ => false,
            };
            if sets_it {
                return true;
            }
        }
        false
    }

    /// A warning if it leaves a background job no time, or waits in the way that ignores how its jobs ended.
    pub(crate) fn ignored_jobs(&self) -> Option<InputError> {
        let last = children(self.root()).into_iter().rfind(|node| is_statement(*node));
        if last.is_some_and(is_background) {
            let warning = InputError::new("the last command runs in the background, and is ended with the step");
            return Some(warning.help("leave out the `&`, or use `start`"));
        }
        let nodes = descendants(self.root());
        let waits_for_all = nodes.iter().any(|node| node.kind() == "command" && self.spelling(*node) == "wait");
        if !waits_for_all || self.knows_its_jobs() {
            return None;
        }
        Some(InputError::new("`wait` alone succeeds even if a background job has failed").help("wait for each `$!`"))
    }

    /// A warning if a `!` stands where the parser has lost its way, and so is not watched.
    pub(crate) fn unwatched_negation(&self) -> Option<InputError> {
        let rest = &self.text[self.understood_length()..];
        let line = rest.trim_end().lines().rev().skip(1).map(str::trim).find(|line| line.starts_with("! "))?;
        let warning =
            InputError::new(format!("this text is too intricate to watch, so bash may go on if `{line}` fails"));
        Some(warning.help("write it as `if …; then exit 1; fi`"))
    }

    pub(crate) fn has_only_comments(&self) -> bool {
        children(self.root()).iter().all(|node| node.kind() == "comment")
    }
}
