//! The syntax tree of shell text, and its statements as bash groups them.

use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

/// Words that bash never takes for the name of a command. Where the parser did, it has misread the text.
const RESERVED: [&str; 15] =
    ["!", "{", "}", "if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac"];

pub struct ShellText {
    pub(super) text: String,
    tree: Tree,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    And,
    Or,
}

/// Commands that `|` joins, or one alone.
#[derive(Default)]
pub(super) struct Pipeline<'t> {
    pub negation: Option<Node<'t>>,
    pub commands: Vec<Command<'t>>,
    pub followed_by: Option<Operator>,
}

/// A simple or a compound command, with its redirections.
pub(super) struct Command<'t> {
    pub node: Node<'t>,
    /// It ends before the body of a here-document.
    pub bytes: Range<usize>,
    pub redirections: Vec<Node<'t>>,
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

pub(super) fn is_statement(node: Node<'_>) -> bool {
    node.is_named() && node.kind() != "comment"
}

pub(super) fn is_background(statement: Node<'_>) -> bool {
    statement.next_sibling().is_some_and(|next| next.kind() == "&")
}

/// The node and all below it, in the order of the text.
pub(super) fn descendants(node: Node<'_>) -> Vec<Node<'_>> {
    let mut found = Vec::new();
    let mut pending = vec![node];
    while let Some(next) = pending.pop() {
        found.push(next);
        pending.extend(children(next).into_iter().rev());
    }
    found
}

impl ShellText {
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits the parser");
        let tree = parser.parse(text, None).expect("nothing cancels the parser");
        Self { text: text.into(), tree }
    }

    pub(super) fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub(super) fn spelling(&self, node: Node<'_>) -> &str {
        &self.text[node.byte_range()]
    }

    /// The name of a simple command as it is spelt. That of a test is its bracket.
    pub(super) fn name(&self, node: Node<'_>) -> Option<&str> {
        match node.kind() {
            "command" => node.child_by_field_name("name").map(|name| self.spelling(name)),
            "test_command" => Some("["),
            _ => None,
        }
    }

    /// The names of the simple commands at or below a node.
    pub(super) fn names(&self, node: Node<'_>) -> Vec<&str> {
        descendants(node).into_iter().filter_map(|each| self.name(each)).collect()
    }

    pub(super) fn defines_function(&self, name: &str) -> bool {
        for node in descendants(self.root()) {
            let defined = node.child_by_field_name("name").filter(|_| node.kind() == "function_definition");
            if defined.is_some_and(|defined| self.spelling(defined) == name) {
                return true;
            }
        }
        false
    }

    pub(super) fn calls_a_function(&self, node: Node<'_>) -> bool {
        self.names(node).iter().any(|name| self.defines_function(name))
    }

    /// Whether it refers to its background jobs one by one.
    pub(super) fn knows_its_jobs(&self) -> bool {
        let by_name = self.names(self.root()).iter().any(|name| ["kill", "jobs", "disown"].contains(name));
        by_name || ["$!", "${!}", "wait -n", "wait %"].iter().any(|words| self.text.contains(words))
    }

    /// Where the first statement begins that the parser may have misread. Nothing from there on is trusted.
    pub(super) fn understood_length(&self) -> usize {
        if self.root().is_error() {
            return 0;
        }
        for statement in children(self.root()) {
            if statement.has_error() || descendants(statement).into_iter().any(|node| self.is_misread(node)) {
                return statement.start_byte();
            }
        }
        self.text.len()
    }

    fn is_misread(&self, node: Node<'_>) -> bool {
        if self.name(node).is_some_and(|name| RESERVED.contains(&name)) {
            return true;
        }
        if !matches!(node.kind(), "command" | "redirected_statement" | "file_redirect") {
            return false;
        }
        // Only a backslash lets a command go on in the next line.
        let has_line_break = |pair: &[Node<'_>]| {
            let between = &self.text[pair[0].end_byte()..pair[1].start_byte()];
            between.replace("\\\n", "").contains('\n') || self.spelling(pair[1]).starts_with('\n')
        };
        children(node).windows(2).any(has_line_break)
    }
}

impl Pipeline<'_> {
    pub fn bytes(&self) -> Range<usize> {
        let start = self.negation.map_or(self.commands[0].bytes.start, |negation| negation.start_byte());
        start..self.commands[self.commands.len() - 1].bytes.end
    }
}

/// The pipelines of a statement. The parser binds `!`, `&&` and redirections otherwise than bash does, so only the
/// order of the parts is taken from it.
pub(super) fn pipelines(statement: Node<'_>) -> Vec<Pipeline<'_>> {
    let mut grouping = Grouping { pipelines: vec![Pipeline::default()], needs_command: true };
    grouping.add(statement);
    grouping.pipelines.retain(|pipeline| !pipeline.commands.is_empty());
    grouping.pipelines
}

struct Grouping<'t> {
    pipelines: Vec<Pipeline<'t>>,
    /// The next part begins a command. Otherwise it belongs to the last one.
    needs_command: bool,
}

impl<'t> Grouping<'t> {
    fn add(&mut self, node: Node<'t>) {
        let pipeline = self.pipelines.last_mut().expect("there is always one");
        match node.kind() {
            "list" | "pipeline" | "redirected_statement" | "negated_command" | "heredoc_redirect" => {
                for child in children(node) {
                    self.add(child);
                }
            }
            "comment" | "heredoc_end" | "\n" => {}
            "!" => pipeline.negation = Some(node),
            "|" | "|&" => self.needs_command = true,
            "&&" | "||" => {
                pipeline.followed_by = Some(if node.kind() == "&&" { Operator::And } else { Operator::Or });
                self.pipelines.push(Pipeline::default());
                self.needs_command = true;
            }
            _ if self.needs_command => {
                pipeline.commands.push(Command { node, bytes: node.byte_range(), redirections: Vec::new() });
                self.needs_command = false;
            }
            kind => {
                let command = pipeline.commands.last_mut().expect("a command has begun");
                command.redirections.push(node);
                if kind != "heredoc_body" {
                    command.bytes.end = node.end_byte();
                }
            }
        }
    }
}
