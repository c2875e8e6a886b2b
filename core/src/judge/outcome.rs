//! A step that ran to its end, well or badly.

use super::words::{NOBODY_SERVES, NOT_LISTENING};
use super::{Cause, Failure};
use crate::scenario::{Expect, Text};
use crate::text;

/// What kubectl says of a kind that the server does not have.
const UNKNOWN_KIND: [&str; 2] = ["no matches for kind", "the server doesn't have a resource type"];
const NO_SUCH_OBJECT: &str = "Error from server (NotFound)";

#[derive(Debug, Default)]
pub struct Outcome {
    /// What the server or the program said in refusing. This alone can satisfy `expect.error`.
    pub refusal: Option<String>,
    /// Our words before the refusal, such as how a program ended.
    pub ending: Option<String>,
    /// Our words after it.
    pub note: String,
    /// It failed by a signal, or with the exit code of a shell that could not run it.
    pub crashed: bool,
    /// A shell's complaint that it could not run part of the command, which need not show in the exit code.
    pub unrun: Option<String>,
    /// The refusal is about a webhook that a program of the scenario served until it was stopped.
    pub webhook_was_stopped: bool,
    /// The files that the program was given. A refusal names them, but their names are not its reason.
    pub files: Vec<String>,
    pub stdout: String,
    /// All that there is to show.
    pub output: String,
    pub warnings: Vec<String>,
    pub exit_code: Option<i32>,
    pub status: Option<u16>,
    pub body: String,
    /// The fields of a patch that the server accepted and did not store.
    pub dropped: Vec<String>,
    /// There was nothing to do, so the step is skipped.
    pub idle: bool,
    /// Something else was checked in place of the answer, as a caveat says, so `expect` has nothing to judge.
    pub is_stand_in: bool,
}

impl Outcome {
    pub fn said(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { stdout: text.clone(), output: text, ..Self::default() }
    }

    /// Puts what came before this outcome in front of it.
    pub fn after(mut self, mut earlier: Self) -> Self {
        earlier.warnings.append(&mut self.warnings);
        Self {
            stdout: earlier.stdout + &self.stdout,
            output: earlier.output + &self.output,
            warnings: earlier.warnings,
            ..self
        }
    }

    /// Says how the outcome falls short of the expectation, if it does.
    pub fn judge(&self, expect: &Expect) -> Result<(), Failure> {
        if self.is_stand_in {
            return Ok(());
        }
        self.check_that_it_was_tried(expect)?;
        match (&expect.error, &self.refusal) {
            (Some(wanted), None) => return Err(self.instead_of(&format!("an error with {wanted}"))),
            (Some(wanted), Some(_)) if !wanted.is_in(&self.reason(&wanted.to_string())) => {
                let message = format!("expected an error with {wanted}, but got another: {}", self.described());
                return Err(self.failure(message));
            }
            (None, Some(_)) if !expect.wants_failure() => return Err(self.failure(self.described())),
            _ => {}
        }
        if let Some(code) = expect.exit_code.filter(|code| self.exit_code != Some(*code)) {
            return Err(self.instead_of(&format!("exit code {code}")));
        }
        if let Some(status) = expect.status.filter(|status| self.status != Some(*status)) {
            let got = self.status.map_or("none".into(), |got| got.to_string());
            return Err(self.failure(format!("expected status {status}, but got {got}")).saying(&got));
        }
        let warned = self.warnings.join("\n");
        if expect.no_warnings && !self.warnings.is_empty() {
            return Err(Failure::new(format!("expected no warning, but got: {warned}")).saying(&warned));
        }
        let texts: [(&str, &[Text], &str); 3] = [
            ("a warning with", &expect.warning, &warned),
            ("stdout with", &expect.stdout, &self.stdout),
            ("a body with", &expect.body, &self.body),
        ];
        for (what, wanted, seen) in texts {
            if let Some(missing) = wanted.iter().find(|wanted| !wanted.is_in(seen)) {
                let shown = if seen.is_empty() { "none" } else { text::last_lines(seen, 20) };
                return Err(Failure::new(format!("expected {what} {missing}, but got: {shown}")).saying(seen));
            }
        }
        self.check_dropped_fields(expect)
    }

    /// A field may be dropped only if `dropped` names it, or a warning of the server's that is expected does.
    fn check_dropped_fields(&self, expect: &Expect) -> Result<(), Failure> {
        let is_expected = |warning: &&String| expect.warning.iter().any(|wanted| wanted.is_in(warning));
        let expected_warnings: Vec<&String> = self.warnings.iter().filter(is_expected).collect();
        let mut unexpected = Vec::new();
        for field in &self.dropped {
            let is_warned_of = |warning: &&String| warning.split('"').nth(1).is_some_and(|it| field.starts_with(it));
            if !expect.dropped.iter().any(|it| it.is_in(field)) && !expected_warnings.iter().any(is_warned_of) {
                unexpected.push(field.as_str());
            }
        }
        if !unexpected.is_empty() {
            let fields = unexpected.join(", ");
            let message = format!("the server dropped {fields}; if that is meant, add `expect: {{dropped: …}}`");
            return Err(Failure::new(message).saying(&fields));
        }
        match expect.dropped.iter().find(|wanted| !self.dropped.iter().any(|field| wanted.is_in(field))) {
            Some(kept) => Err(Failure::new(format!("expected the server to drop {kept}, but it did not"))),
            None => Ok(()),
        }
    }

    /// No expectation is met by a step that never reached the software, unless it spells out that it means this.
    fn check_that_it_was_tried(&self, expect: &Expect) -> Result<(), Failure> {
        let wanted = expect.error.as_ref().map(Text::to_string);
        let untried = |message: String| Err(Failure { cause: Cause::Untried, ..self.failure(message) });
        let means_the_shell = matches!(expect.exit_code, Some(126 | 127));
        if (self.crashed && expect.exit_code.is_none()) || (self.unrun.is_some() && !means_the_shell) {
            return untried(match (wanted, &self.unrun) {
                (Some(wanted), _) if self.refusal.is_some() => {
                    format!(
                        "expected an error with {wanted}, not a crash or a missing program, but {}",
                        self.described()
                    )
                }
                (_, Some(complaint)) if !self.crashed => format!("part of the command did not run: {complaint}"),
                _ => self.described(),
            });
        }
        let quotes_proxy = |refusal: &String| refusal.contains(NOBODY_SERVES) || refusal.contains(NOT_LISTENING);
        let means_the_outage = self.webhook_was_stopped && wanted.is_some_and(|wanted| wanted.contains("failed"));
        match self.refusal.as_ref().is_some_and(quotes_proxy) && !means_the_outage {
            true if expect.wants_failure() => {
                untried(format!("a webhook that was not reached has refused nothing: {}", self.described()))
            }
            true => untried(self.described()),
            false => Ok(()),
        }
    }

    fn instead_of(&self, expected: &str) -> Failure {
        self.failure(format!("expected {expected}, but {}", self.described()))
    }

    fn failure(&self, message: String) -> Failure {
        let Some(refusal) = &self.refusal else { return Failure::new(message).saying(&self.output).saying(&self.body) };
        let cause = if UNKNOWN_KIND.iter().any(|words| refusal.contains(words)) {
            Cause::Untried
        } else if self.misses_its_target(refusal) {
            Cause::Absent
        } else {
            Cause::Wrong
        };
        let without_files = self.files.iter().fold(refusal.clone(), |words, file| words.replace(file, ""));
        Failure { cause, ..Failure::new(message) }.saying(&without_files)
    }

    /// Whether the server has no object of the name or the labels that the step gave. What `apply` misses is not its
    /// own target, and nor is a path that the server or an application does not know.
    fn misses_its_target(&self, refusal: &str) -> bool {
        let names_an_object = refusal.contains("\" not found");
        let selects_nothing = self.ending.is_some();
        match self.status {
            Some(404) => names_an_object || selects_nothing,
            _ => names_an_object && refusal.contains(NO_SUCH_OBJECT) && self.files.is_empty(),
        }
    }

    fn described(&self) -> String {
        let Some(refusal) = &self.refusal else { return "the step succeeded".into() };
        let said = Some(text::last_lines(refusal, 20)).filter(|said| !said.is_empty());
        self.ending.as_deref().into_iter().chain(said).collect::<Vec<_>>().join(": ") + &self.note
    }

    /// The refusal, less our proxy's words and the names of files that `wanted` does not spell out.
    fn reason(&self, wanted: &str) -> String {
        let unnamed = self.files.iter().filter(|file| !wanted.contains(file.rsplit('/').next().unwrap_or(file)));
        let ours = unnamed.map(String::as_str).chain([NOBODY_SERVES, NOT_LISTENING]);
        ours.fold(self.refusal.clone().unwrap_or_default(), |reason, words| reason.replace(words, ""))
    }
}
