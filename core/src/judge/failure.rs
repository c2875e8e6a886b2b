//! A step that did not pass.

use super::words::{NOBODY_SERVES, NOT_LISTENING, is_shell_complaint};
use crate::scenario::Text;

const TIMED_OUT: &str = "timed out";

/// The software under test misbehaved.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub message: String,
    pub diff: String,
    pub output: String,
    pub cause: Cause,
    /// The software's own words about it, and the paths and values that were seen.
    pub said: Vec<String>,
    /// The time that ran out while it stood, if any did.
    pub time_limit: Option<Box<str>>,
}

/// Of several causes the last in this order counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The software did something wrong, or did not do something in time.
    #[default]
    Wrong,
    /// What the step is about has never been there, so its name may be misspelt.
    Absent,
    /// The step never got as far as the software: its kind is misspelt, say, or its program has died.
    Untried,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn untried(message: impl Into<String>) -> Self {
        Self { cause: Cause::Untried, ..Self::new(message) }
    }

    pub fn absent(message: impl Into<String>) -> Self {
        Self { cause: Cause::Absent, ..Self::new(message) }
    }

    pub fn is_timeout(&self) -> bool {
        self.time_limit.is_some()
    }

    /// Adds what the software printed, less the lines that are a shell's or that quote our proxy.
    pub fn saying(mut self, words: &str) -> Self {
        let is_theirs =
            |line: &&str| !is_shell_complaint(line) && !line.contains(NOBODY_SERVES) && !line.contains(NOT_LISTENING);
        self.said.push(words.lines().filter(is_theirs).collect::<Vec<_>>().join("\n"));
        self
    }

    /// The failure of a step whose time ran out while this one stood.
    pub fn after(self, limit: &str) -> Self {
        let message = format!("{TIMED_OUT} after {limit}: {}", self.message);
        Self { message, time_limit: Some(limit.into()), ..self }
    }

    /// Several as one.
    pub fn all(failures: Vec<Self>) -> Self {
        let joined = |part: fn(&Self) -> &str| {
            failures.iter().map(part).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
        };
        Self {
            message: joined(|failure| &failure.message),
            diff: joined(|failure| &failure.diff),
            output: joined(|failure| &failure.output),
            cause: failures.iter().map(|failure| failure.cause).max().unwrap_or_default(),
            time_limit: None,
            said: failures.iter().flat_map(|failure| failure.said.clone()).collect(),
        }
    }

    /// Whether it is the failure that a known failure's `error` describes.
    pub fn shows(&self, wanted: &Text) -> bool {
        let names_a_timeout = |phrase: &str| wanted.to_string().contains("timed") && wanted.is_in(phrase);
        let is_our_timeout =
            self.time_limit.as_ref().is_some_and(|limit| names_a_timeout(&format!("{TIMED_OUT} after {limit}")));
        // Any program may say these words, and they do not show that what the step is about was tried.
        if (is_our_timeout || names_a_timeout(TIMED_OUT)) && self.cause != Cause::Wrong {
            return false;
        }
        is_our_timeout || self.said.iter().any(|words| wanted.is_in(words))
    }
}
