//! The command that runs one cell again.

use std::path::{Path, PathBuf};

use kubematrix_core::diagnostic::shown;
use kubematrix_core::discover::{self, Found};
use kubematrix_core::plan::{Cell, CommandWords};
use kubematrix_core::redact::{Redactor, is_secret_name};
use kubematrix_core::scenario::{Name, Overrides, Scenario};
use kubematrix_core::text;

use crate::cluster::{Context, Spec};

/// What the commands of one run's cells have in common.
pub struct Repros<'a> {
    context: &'a Context,
    known: Found,
    out: PathBuf,
    overrides: &'a Overrides,
    /// `--test`.
    tests: &'a [String],
}

/// A cell's command. It is spelt anew whenever the run has learnt more secrets.
#[derive(Default)]
pub struct Repro(Vec<Words>);

enum Words {
    /// Those that name the cell, which every report does too.
    Ours(Vec<String>),
    /// Those that may hold a secret.
    Given(Vec<String>),
}

impl<'a> Repros<'a> {
    pub fn new(context: &'a Context, out: &Path, overrides: &'a Overrides, tests: &'a [String]) -> Self {
        let known = discover::all(&context.config).unwrap_or_default();
        // Pasting the command must leave this run's reports alone.
        Self { context, known, out: out.join("repro"), overrides, tests }
    }

    /// `spec` is the cell's cluster, if it gets one.
    pub fn of(&self, cell: &Cell, spec: Option<&Spec>) -> Repro {
        let CommandWords { leading, trailing } = cell.command.clone().unwrap_or_default();
        let (name, arguments) = leading.split_first().map_or(("run", &[][..]), |(name, rest)| (name.as_str(), rest));
        let mut start = vec!["kubematrix".to_owned(), name.to_owned()];
        start.extend(self.tests.iter().map(|name| format!("--test={name}")));
        if cell.command.is_none() {
            start.push(self.name_of(&cell.variant.scenario));
        }

        let (mut flags, mut end) = (self.cluster_flags(cell, spec), Vec::new());
        let axes = &cell.variant.axes;
        // A command's own words say which of its rows is meant.
        for (name, value) in axes.iter().filter(|_| cell.command.is_none()) {
            let words = if is_secret_name(name) { &mut end } else { &mut flags };
            words.extend(["--var".into(), format!("{name}={value}")]);
        }
        for (Name(name), value) in self.overrides.iter().filter(|(Name(name), _)| !axes.contains_key(name)) {
            end.extend(["--var".into(), format!("{name}={value}")]);
        }
        end.extend(trailing);
        Repro(vec![Words::Ours(start), Words::Given(arguments.to_vec()), Words::Ours(flags), Words::Given(end)])
    }

    fn cluster_flags(&self, cell: &Cell, spec: Option<&Spec>) -> Vec<String> {
        let existing = self.context.existing.as_ref();
        let is_temporary = self.out.starts_with(self.context.workdir.path());
        let flags = [
            ("--k8s", Some(spec.map_or(cell.kubernetes, |spec| spec.version.into()).to_string())),
            ("--backend", spec.map(|spec| spec.backend.to_string())),
            ("--config", self.context.config.path.as_deref().map(shown)),
            ("--kubeconfig", existing.map(|existing| shown(&existing.kubeconfig))),
            ("--context", existing.and_then(|existing| existing.context.clone())),
            ("--out", (!is_temporary).then(|| shown(&self.out))),
        ];
        let mut words = Vec::new();
        for (flag, value) in flags {
            if let Some(value) = value {
                words.extend([flag.into(), value]);
            }
        }
        words
    }

    fn name_of(&self, scenario: &Scenario) -> String {
        let is_known = self.known.get(&scenario.name).is_some_and(|file| file == scenario.file());
        if self.context.config.path.is_some() && is_known {
            scenario.name.clone()
        } else if discover::file_at(&scenario.dir).is_some_and(|file| file == scenario.file()) {
            shown(&scenario.dir)
        } else {
            shown(scenario.file())
        }
    }
}

impl Repro {
    pub fn has_given_words(&self) -> bool {
        self.0.iter().any(|words| matches!(words, Words::Given(words) if !words.is_empty()))
    }

    pub fn line(&self, secrets: &Redactor) -> String {
        let mut parts = Vec::new();
        for words in &self.0 {
            parts.push(match words {
                Words::Ours(words) => text::shell_line(words),
                Words::Given(words) => secrets.command_line(words),
            });
        }
        parts.retain(|part| !part.is_empty());
        parts.join(" ")
    }
}
