//! What a verb can see and say while its step is compiled.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Compiler, INCLUDE_DEPTH_LIMIT, Needs};
use crate::diagnostic::{InputError, Span};
use crate::scenario::step::{Included, Options};
use crate::scenario::{CommandLine, Files, Late, Name, Truth, Vars, commands};
use crate::version::Wanted;
use crate::yaml::Node;

/// What a verb is given to plan one step.
pub struct Planning<'a, 'v> {
    pub(super) compiler: &'a mut Compiler<'v>,
    pub(super) span: &'a Span,
    pub(super) title: String,
    pub(super) runs: Truth,
    pub(super) included: Option<Included>,
    pub options: &'a Options,
}

impl<'v> Planning<'_, 'v> {
    pub fn files(&self) -> &'v Files {
        &self.compiler.variant.scenario.files
    }

    pub(crate) fn is_of_flags(&self) -> bool {
        self.compiler.variant.scenario.is_of_flags()
    }

    pub fn vars(&self) -> &Vars {
        &self.compiler.vars
    }

    /// The cluster's version at this step, unless the compilation is for no version.
    pub fn kubernetes(&self) -> Option<Wanted> {
        self.compiler.situation.kubernetes
    }

    pub fn needs(&mut self) -> &mut Needs {
        &mut self.compiler.needs
    }

    /// `what` is what the step does, such as "reads a Pod's log".
    pub(crate) fn needs_containers(&mut self, what: &str) {
        self.needs().containers = Some(format!("the step at {} {what}", self.span));
    }

    pub(crate) fn needs_own_cluster(&mut self, what: &str) {
        self.needs().disposable = Some(format!("the step at {} {what}", self.span));
    }

    pub(crate) fn changes_nodes(&mut self, what: &str) {
        self.needs_own_cluster(what);
        self.needs().changes_nodes = true;
        self.compiler.unfit_for_setup = Some(self.span.clone());
    }

    pub(crate) fn needs_skew(&mut self, what: &str) {
        self.needs().skew = Some(format!("the step at {} {what}", self.span));
    }

    pub(crate) fn needs_jobs(&mut self) {
        if !self.compiler.variant.simulate_jobs {
            self.needs_containers("waits for a Job");
        }
    }

    /// Those of the values that are known to be paths must exist.
    pub(crate) fn check_paths<'n>(&self, values: impl IntoIterator<Item = &'n Node>) -> Result<(), InputError> {
        let mut paths = values.into_iter().filter(|value| !value.is_map() && !value.has_later());
        paths.try_for_each(|path| self.files().find(path).map(drop))
    }

    pub fn warn(&self, warning: InputError) {
        self.compiler.variant.notes.warn(warning.or_at(self.span));
    }

    /// Whether a value names manifests that are known only later. Their templates may then use any variable.
    pub fn names_later_files(&self, value: &Node) -> bool {
        let is_later = value.items().iter().any(Node::is_later);
        if is_later {
            self.vars().note_read(|_| true);
        }
        is_later
    }

    /// Takes note of a command on this host and its working directory.
    pub fn runs_command(&mut self, line: &Late<CommandLine>, dir: &Late<Option<Node>>) -> Result<(), InputError> {
        let dir = dir.known().and_then(Option::as_ref).map(|dir| self.files().find_folder(dir)).transpose()?;
        let text = self.files().note_command(line, dir.as_deref());
        self.vars().note_read(|variable| commands::has_word(&text, variable));
        self.needs().may_use_helm |= commands::has_word(&text, "helm");
        Ok(())
    }

    /// Refuses a name that no step up to this one can have.
    pub fn check_step_name(&self, name: &str) -> Result<(), InputError> {
        let titles = &self.compiler.titles;
        match titles.iter().any(|title| title == name || title.contains("${")) {
            true => Ok(()),
            false => {
                Err(InputError::new(format!("no step before this one has the name `{name}`")).suggest(name, titles))
            }
        }
    }

    /// Notes that this step or a later one must have a name.
    pub fn awaits_step(&mut self, name: &str) {
        self.compiler.awaited.push((name.into(), self.span.clone()));
    }

    pub(crate) fn starts_program(&mut self) {
        self.needs().starts_programs = true;
        self.starts_something_to_stop();
    }

    /// The step leaves something running, which `stop` knows by the step's name.
    pub(crate) fn starts_something_to_stop(&mut self) {
        self.compiler.programs.insert(self.title.clone());
        self.compiler.unfit_for_setup = Some(self.span.clone());
    }

    pub(crate) fn runs_suite(&mut self) {
        self.needs().runs_suites = true;
        self.compiler.unfit_for_setup = Some(self.span.clone());
    }

    /// Whether a `start` step before this one has a name that is spelt so.
    pub(crate) fn is_program(&self, name: &str) -> bool {
        self.compiler.programs.contains(name)
    }

    /// A name with a variable in it may turn out to be any.
    pub(crate) fn may_be_program(&self, name: &str) -> bool {
        self.compiler.programs.iter().any(|known| known == name || known.contains("${"))
    }

    pub(crate) fn no_program(&self, name: &str) -> InputError {
        let error = InputError::new(format!("no `start` step before this one has the name `{name}`"));
        error.suggest(name, &self.compiler.programs)
    }

    pub(crate) fn upgrades_through(&mut self, hops: Vec<Wanted>) {
        let compiler = &mut *self.compiler;
        compiler.unfit_for_setup = Some(self.span.clone());
        compiler.minors = None;
        let Some(&last) = hops.last() else { return };
        compiler.situation.kubernetes = Some(last);
        compiler.needs.hops.extend(hops);
        match self.runs == Truth::Yes && !compiler.version_in_doubt {
            true => compiler.vars.set_kubernetes(last.minor),
            false => compiler.doubt_version(),
        }
    }

    /// Compiles a file of steps in place of this step, unless its name is known only later.
    pub fn include(&mut self, file: &Node, vars: &IndexMap<Name, Node>) -> Result<(), InputError> {
        if file.has_later() {
            // The file may use any variable, and have a step of any name.
            self.compiler.awaited.clear();
            self.vars().note_read(|_| true);
            return Ok(());
        }
        let files = self.files();
        let compiler = &mut *self.compiler;
        let path = files.find(file)?;
        let path = path.canonicalize().unwrap_or(path);
        if compiler.including.contains(&path) {
            return Err(InputError::new("this file includes itself"));
        } else if compiler.including.len() == INCLUDE_DEPTH_LIMIT {
            return Err(InputError::new(format!("includes are nested more than {INCLUDE_DEPTH_LIMIT} deep")));
        }
        let nodes = files.steps(file)?;
        compiler.needs.steps -= 1;
        compiler.including.push(path);
        let outer = std::mem::replace(&mut compiler.reached, self.runs);
        let hidden = compiler.vars.enter(vars);
        let steps = compiler.steps(&nodes)?;
        compiler.vars.leave(hidden);
        compiler.reached = outer;
        compiler.including.pop();
        // A late value inside a list or a map would be looked up among the file's own variables, which may hide it.
        let is_final = vars.values().all(|value| value.is_later() || !value.has_later());
        self.included = is_final.then(|| Included { source: Arc::clone(&nodes[0].span.source), steps: steps.into() });
        Ok(())
    }
}
