//! The small kinds of value that several keys take.

use std::fmt;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

use super::Late;
use crate::diagnostic::InputError;
use crate::query::{Query, Subject};
use crate::report::text::clean;
use crate::version::Wanted;
use crate::yaml::{Kind, Node};

/// A duration such as `90s` or `3m`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Seconds(pub Duration);

impl TryFrom<String> for Seconds {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
        match humantime::parse_duration(&text) {
            Ok(duration) if !duration.is_zero() && duration <= WEEK => Ok(Self(duration)),
            Ok(_) => Err(format!("`{text}` is not between 1ms and 7 days")),
            Err(_) if text.parse::<u32>().is_ok() => Err(format!("`{text}` has no unit; did you mean `{text}s`?")),
            Err(_) => Err(format!("`{text}` is not a duration such as 90s or 3m")),
        }
    }
}

/// A substring, or `{matches: REGEX}`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Node")]
pub enum Text {
    Contains(String),
    Matches(Regex),
}

impl TryFrom<Node> for Text {
    type Error = String;

    fn try_from(node: Node) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Pattern {
            matches: String,
        }
        let text = match node.is_map() {
            true => node.read::<Pattern>().map(|pattern| pattern.matches),
            false => node.read::<String>(),
        };
        match text.map_err(InputError::without_place)? {
            text if text.is_empty() => Err("empty text would match anything".into()),
            text if node.is_map() => Regex::new(&text).map(Self::Matches).map_err(|error| error.to_string()),
            text => Ok(Self::Contains(text)),
        }
    }
}

impl Text {
    pub fn is_in(&self, text: &str) -> bool {
        match self {
            Self::Contains(part) => text.contains(part),
            // `$` should match where the output ends, though programs end it with a line break.
            Self::Matches(pattern) => pattern.is_match(text) || pattern.is_match(text.trim_end()),
        }
    }

    /// The same without the line end that YAML's `|` and `>` add, with which it would be missed inside a line.
    pub fn without_line_end(&self) -> Self {
        match self {
            Self::Contains(part) if !part.trim().is_empty() => Self::Contains(part.trim_end_matches('\n').into()),
            other => other.clone(),
        }
    }

    /// The first line of a log that has it, as it was printed or as reports show it. For text that spans lines, the
    /// line is empty.
    pub fn line_in(&self, log: &str) -> Option<String> {
        let shown = clean(log);
        if let Some(line) = shown.lines().chain(log.lines()).find(|line| self.is_in(line)) {
            return Some(line.into());
        }
        (self.is_in(&shown) || self.is_in(log)).then(String::new)
    }

    /// How often it is in a log, in the same way.
    pub fn count_in_log(&self, log: &str) -> usize {
        let shown = clean(log);
        let lines = shown.lines().filter(|line| self.is_in(line)).count();
        lines.max(self.count_in(&shown)).max(self.count_in(log))
    }

    /// How often it is in a text.
    fn count_in(&self, text: &str) -> usize {
        match self {
            Self::Contains(part) => text.matches(part).count(),
            Self::Matches(pattern) => pattern.find_iter(text).count().max(self.is_in(text).into()),
        }
    }

    /// A warning if it is plain text that looks like a pattern, and so would never be found.
    pub(super) fn warning_of_a_pattern(&self) -> Option<InputError> {
        let Self::Contains(part) = self else { return None };
        let has_alternatives = part.contains('|') && !part.contains(" |") && !part.contains("| ");
        let has_signs = part.starts_with('^') || [".*", ".+", "\\d", "\\s", "(?i)"].iter().any(|it| part.contains(*it));
        if !has_alternatives && !has_signs {
            return None;
        }
        Some(InputError::new(format!("{self} is looked for as plain text")).help("write a pattern as `{matches: …}`"))
    }

    /// A warning if it is a pattern that any text has, such as `a|` or `.*`.
    pub(super) fn warning(&self) -> Option<InputError> {
        let is_always_there = ["", "x", "Two\nlines 0"].iter().all(|text| self.is_in(text));
        is_always_there.then(|| InputError::new(format!("any text has {self}, so this checks nothing")))
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Contains(part) => write!(f, "`{part}`"),
            Self::Matches(pattern) => write!(f, "a match of /{pattern}/"),
        }
    }
}

/// `kind/name`, `resource.version.group/name`, or a kind alone that needs a `selector`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Target {
    pub kind: String,
    pub name: String,
}

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or((&text, ""));
        let plain = |c: char| c.is_alphanumeric() || ".-_".contains(c);
        if kind.is_empty() || !kind.chars().all(plain) || name.contains('/') || text.ends_with('/') {
            return Err(format!("`{text}` is not a target such as deployment/web or deployments.v1.apps/web"));
        }
        Ok(Self { kind: kind.into(), name: name.into() })
    }
}

impl Target {
    /// A target has a name or a selector: with neither, a step would act on everything.
    pub(super) fn check(&self, has_selector: bool) -> Result<(), InputError> {
        match (self.name.is_empty(), has_selector) {
            (true, false) => {
                Err(InputError::new(format!("`{0}` names no object; write `{0}/NAME`, or add `selector`", self.kind)))
            }
            (false, true) => Err(InputError::new("a target has a name or a `selector`, not both")),
            _ => Ok(()),
        }
    }

    pub fn query(&self, selector: &Selector, namespace: &str) -> Result<Query, InputError> {
        self.check(!selector.0.is_empty())?;
        let subject = Subject::Spelt(self.kind.clone());
        Ok(Query { subject, namespace: namespace.into(), name: self.name.clone(), selector: selector.0.clone() })
    }

    pub(crate) fn is_one_of(&self, kinds: &[&str]) -> bool {
        let kind = self.kind.split('.').next().unwrap_or_default();
        kinds.iter().any(|known| known.eq_ignore_ascii_case(kind))
    }
}

impl Late<Target> {
    /// The target as it is spelt, if at least its kind is known.
    pub(super) fn so_far(&self) -> Option<Target> {
        match self {
            Self::Known(target) => Some(Target::clone(target)),
            Self::Later(node) => node.spelling()?.to_owned().try_into().ok(),
        }
    }

    pub(super) fn check(&self, selector: &Late<Selector>) -> Result<(), InputError> {
        self.so_far().map_or(Ok(()), |target| target.check(selector.is_given()))
    }
}

impl Late<Selector> {
    pub(super) fn is_given(&self) -> bool {
        self.known().is_none_or(|selector| !selector.0.is_empty())
    }
}

/// The namespace of a step.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Namespace(pub String);

impl TryFrom<String> for Namespace {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.trim().is_empty() {
            true => Err("the namespace is empty, which to the server would mean every namespace"),
            false => Ok(Self(name)),
        }
    }
}

/// A label selector, as text or as a map of labels.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Node")]
pub struct Selector(pub String);

impl TryFrom<Node> for Selector {
    type Error = String;

    fn try_from(node: Node) -> Result<Self, String> {
        let labels = |labels: indexmap::IndexMap<String, String>| {
            labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
        };
        if node.is_map() { node.read().map(labels) } else { node.read() }.map(Self).map_err(InputError::without_place)
    }
}

/// Text for bash, or a program and its arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Node")]
pub enum CommandLine {
    Shell(String),
    Argv(Vec<String>),
}

impl TryFrom<Node> for CommandLine {
    type Error = String;

    fn try_from(node: Node) -> Result<Self, String> {
        let words: Vec<String> = node.read().map_err(|error| match node.is_map() {
            true => "expected a command, found a map; put text that holds `: ` in quotes".into(),
            false => error.without_place(),
        })?;
        match (&node.kind, words.first()) {
            (Kind::List(_), Some(program)) if !program.is_empty() => Ok(Self::Argv(words)),
            (_, Some(text)) if !text.trim().is_empty() => Ok(Self::Shell(text.clone())),
            _ => Err("the command is empty".into()),
        }
    }
}

impl CommandLine {
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(text) => ["bash", "-euo", "pipefail", "-c", text].map(String::from).into(),
            Self::Argv(words) => words.clone(),
        }
    }

    /// As [`Self::argv`], but text in which a shell would only split words gives those words.
    pub fn plain_words(&self) -> Vec<String> {
        let Self::Shell(text) = self else { return self.argv() };
        let is_plain = !text.trim().contains(|c| "\n$`|&;<>(){}[]*?~#!\\".contains(c));
        let words = shlex::split(text).filter(|words| is_plain && words.first().is_some_and(|it| !it.contains('=')));
        words.unwrap_or_else(|| self.argv())
    }
}

/// A version, given outright or as minors from the cluster's.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Skew {
    By(i8),
    To(Wanted),
}

impl TryFrom<String> for Skew {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            _ if text == "next" => Ok(Self::By(1)),
            Ok(minors) if text.starts_with(['+', '-']) => Ok(Self::By(minors)),
            _ => text.parse().map(Self::To).map_err(|cause| format!("{cause}, nor `next`, nor a skew such as +1")),
        }
    }
}

impl Skew {
    pub fn from(self, minor: u32) -> Wanted {
        match self {
            Self::By(minors) => Wanted::minor(minor.saturating_add_signed(minors.into())),
            Self::To(wanted) => wanted,
        }
    }

    /// The versions that an upgrade passes through. None if it would go down.
    pub fn hops(self, from: Wanted) -> Option<Vec<Wanted>> {
        let to = self.from(from.minor);
        match to.minor.cmp(&from.minor) {
            std::cmp::Ordering::Greater => Some((from.minor + 1..to.minor).map(Wanted::minor).chain([to]).collect()),
            std::cmp::Ordering::Equal if to.patch.is_none() || to == from => Some(Vec::new()),
            _ => (to > from).then(|| vec![to]),
        }
    }
}
