//! The command that runs one cell again.

use std::path::{Path, PathBuf};

use kubematrix_core::diagnostic::shown;
use kubematrix_core::discover::{self, Found};
use kubematrix_core::plan::{Cell, CommandWords};
use kubematrix_core::scenario::{Name, Overrides, Scenario};
use kubematrix_core::text;

use crate::cluster::{Context, Spec};

pub struct Repro<'a> {
    context: &'a Context,
    known: Found,
    out: PathBuf,
    overrides: &'a Overrides,
    /// What ends the command, if it is `suite`.
    suite_words: Option<&'a [String]>,
}

impl<'a> Repro<'a> {
    pub fn new(context: &'a Context, out: &Path, overrides: &'a Overrides, suite_words: Option<&'a [String]>) -> Self {
        let known = discover::all(&context.config).unwrap_or_default();
        // Pasting the command must leave this run's reports alone.
        Self { context, known, out: out.join("repro"), overrides, suite_words }
    }

    /// `spec` is the cell's cluster, if it gets one.
    pub fn of(&self, cell: &Cell, spec: Option<&Spec>) -> String {
        let command = match (&cell.command, self.suite_words) {
            (Some(command), _) => command.clone(),
            (None, Some(words)) => CommandWords { leading: vec!["suite".into()], trailing: words.to_vec() },
            (None, None) => {
                CommandWords { leading: vec!["run".into(), self.name_of(&cell.variant.scenario)], trailing: Vec::new() }
            }
        };
        let mut words = vec!["kubematrix".to_owned()];
        words.extend(command.leading);
        let existing = self.context.existing.as_ref();
        let flags = [
            ("--k8s", Some(spec.map_or(cell.kubernetes, |spec| spec.version.into()).to_string())),
            ("--backend", spec.map(|spec| spec.backend.to_string())),
            ("--config", self.context.config.path.as_deref().map(shown)),
            ("--kubeconfig", existing.map(|existing| shown(&existing.kubeconfig))),
            ("--context", existing.and_then(|existing| existing.context.clone())),
            ("--out", Some(shown(&self.out))),
        ];
        words.extend(flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten());
        let axes = &cell.variant.axes;
        let given = self.overrides.iter().map(|(Name(name), value)| (name, value));
        // A command's own words say which of its rows is meant.
        let picked = axes.iter().filter(|_| cell.command.is_none());
        for (name, value) in picked.chain(given.filter(|(name, _)| !axes.contains_key(*name))) {
            words.extend(["--var".into(), format!("{name}={value}")]);
        }
        text::shell_line(words.iter().chain(&command.trailing))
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
