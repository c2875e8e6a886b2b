//! Ways of writing in which a failure is sure to be lost, and which no note from bash would show.

use tree_sitter::Node;

use super::slips::lenient_shell;
use super::syntax::{ShellText, children, descendants, is_statement};
use crate::diagnostic::InputError;

/// Programs whose failure is what a step is about.
const DOING_THE_WORK: [&str; 4] = ["kubectl", "helm", "oc", "kustomize"];

impl ShellText {
    /// A warning for each way that the text has.
    pub(crate) fn lost_failures(&self) -> Vec<InputError> {
        let nodes = descendants(self.root());
        let finders = [Self::lenient_inner_shell, Self::lenient_find, Self::bare_exit, Self::lost_flag];
        finders.iter().filter_map(|finder| nodes.iter().find_map(|node| finder(self, *node))).collect()
    }

    /// The words of a simple command.
    fn words(&self, node: Node<'_>) -> Vec<String> {
        if node.kind() != "command" {
            return Vec::new();
        }
        shlex::split(self.spelling(node)).unwrap_or_default()
    }

    /// A shell that goes on after a failure, with its text as an argument or in a here-document.
    fn lenient_inner_shell(&self, node: Node<'_>) -> Option<InputError> {
        let mut words = self.words(node);
        let redirections = node.parent().filter(|parent| parent.kind() == "redirected_statement").map(children);
        let mut parts = redirections.into_iter().flatten().flat_map(children);
        if let Some(document) = parts.find(|part| part.kind() == "heredoc_body") {
            words.extend(["-c".into(), self.spelling(document).into()]);
        }
        lenient_shell(&words.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn lenient_find(&self, node: Node<'_>) -> Option<InputError> {
        let words = self.words(node);
        let at = words.iter().position(|word| word == "-exec")?;
        let program = words.get(at + 1).filter(|program| DOING_THE_WORK.contains(&program.as_str()))?;
        if words[0] != "find" || words.last()? != ";" {
            return None;
        }
        let warning = InputError::new(format!("`find -exec … \\;` succeeds even if `{program}` fails"));
        Some(warning.help("write `find … -print0 | xargs -0 -n1`"))
    }

    /// As in `a || { echo failed; exit; }`.
    fn bare_exit(&self, node: Node<'_>) -> Option<InputError> {
        let is_after_or = node.prev_sibling().is_some_and(|before| before.kind() == "||");
        if node.kind() != "compound_statement" || !is_after_or {
            return None;
        }
        let statements: Vec<Node<'_>> = children(node).into_iter().filter(|child| is_statement(*child)).collect();
        let [.., before, last] = statements[..] else { return None };
        let has_printed = matches!(self.names(before).first(), Some(&("echo" | "printf")));
        let warning = InputError::new("`exit` with no status succeeds, since the message before it did");
        (has_printed && self.spelling(last) == "exit").then(|| warning.help("write `exit 1`"))
    }

    /// As in `a | while read …; do b || failed=1; done; exit $failed`.
    fn lost_flag(&self, node: Node<'_>) -> Option<InputError> {
        let is_after_pipe = node.prev_sibling().is_some_and(|before| before.kind() == "|");
        if node.kind() != "while_statement" || !is_after_pipe || self.text.contains("lastpipe") {
            return None;
        }
        let mut set_inside = Vec::new();
        for assignment in descendants(node).into_iter().filter(|inner| inner.kind() == "variable_assignment") {
            set_inside.extend(assignment.child(0).map(|name| self.spelling(name)));
        }
        for later in descendants(self.root()) {
            let name = self.spelling(later);
            if later.start_byte() < node.end_byte() || later.kind() != "variable_name" || !set_inside.contains(&name) {
                continue;
            }
            if later.parent().is_some_and(|parent| matches!(parent.kind(), "simple_expansion" | "expansion")) {
                let warning = InputError::new(format!("a loop after `|` runs apart, so it sets `{name}` in vain"));
                return Some(warning.help("write `while …; done < <(command)`"));
            }
            // It is set anew.
            set_inside.retain(|own| *own != name);
        }
        None
    }
}
