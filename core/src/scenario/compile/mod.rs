//! Compiles steps for a situation. The one pass finds their mistakes, says what they need, and gives what a cell runs.

mod conditions;
mod planning;

use std::path::PathBuf;

use indexmap::IndexSet;

use super::step::{self, Body, Included};
use super::verbs::Verb;
use super::{KnownFailure, KnownTest, Late, Name, Situation, Step, Truth, Variant, Vars, When, commands};
use crate::diagnostic::{InputError, Span};
use crate::settings::Settings;
use crate::version::Wanted;
use crate::yaml::Node;

pub(super) use self::planning::Planning;

pub const INCLUDE_DEPTH_LIMIT: usize = 16;
const STEP_LIMIT: usize = 10_000;

/// A variant, compiled for one version and backend.
pub struct Script {
    pub steps: Vec<Step>,
    pub finally: Vec<Step>,
    pub needs: Needs,
    pub settings: Settings,
    /// The entry of `knownFailure` that applies.
    pub known_failure: Option<Late<KnownFailure>>,
    /// Those of its entries with `test` that apply.
    pub known_tests: Vec<Late<KnownTest>>,
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// How many steps may run, not counting `finally`.
    pub steps: usize,
    /// Why it needs Pods that really run.
    pub containers: Option<String>,
    /// Why it needs a cluster that is the harness's own.
    pub disposable: Option<String>,
    /// Why it needs a kubelet of another version than the control plane.
    pub skew: Option<String>,
    /// Whether it needs this host to run Linux.
    pub linux: bool,
    /// The versions that the cluster is upgraded through.
    pub hops: Vec<Wanted>,
    /// The versions whose server `checkApis` asks.
    pub consulted: Vec<Wanted>,
    pub kubectls: Vec<Wanted>,
    pub helm: bool,
    /// Whether a command names `helm`, which is then worth fetching before the cell starts.
    pub may_use_helm: bool,
    /// Whether part of a step needs Pods that really run, and the rest is worth running without.
    pub prefers_containers: bool,
    pub starts_programs: bool,
    pub runs_suites: bool,
    /// Whether it drains or stops nodes.
    pub changes_nodes: bool,
    pub checks_releases: bool,
    /// Whether a suite boots a control plane of its own from the version's programs.
    pub own_control_plane: bool,
    /// Ports of this host that its programs insist on.
    pub fixed_ports: Vec<u16>,
}

pub(super) struct Compiler<'a> {
    variant: &'a Variant,
    /// Where the next step runs, if every upgrade so far has.
    situation: Situation,
    /// An upgrade before the next step may or may not have happened.
    version_in_doubt: bool,
    /// Whether the conditions of the includes around the next step hold.
    reached: Truth,
    /// The minors on which the next step can be reached, unless there has been an upgrade.
    minors: Option<Vec<u32>>,
    /// The titles of the steps so far.
    titles: IndexSet<String>,
    pub vars: Vars,
    pub needs: Needs,
    /// The names that steps have been given, as they are spelt.
    pub names: IndexSet<String>,
    /// A step whose effect ends with its scenario.
    pub unfit_for_setup: Option<Span>,
    programs: IndexSet<String>,
    /// The steps that an `until` names and that have not ended yet, each with the place that names it.
    awaited: Vec<(String, Span)>,
    including: Vec<PathBuf>,
    visited: usize,
}

impl<'a> Compiler<'a> {
    pub fn new(variant: &'a Variant, situation: Situation, mut vars: Vars) -> Self {
        if let Some(version) = situation.kubernetes {
            vars.set_kubernetes(version.minor);
        }
        Self {
            variant,
            situation,
            version_in_doubt: false,
            reached: Truth::Yes,
            minors: Some(conditions::minors_in(variant.kubernetes.as_ref())),
            titles: IndexSet::new(),
            vars,
            needs: Needs::default(),
            names: IndexSet::new(),
            unfit_for_setup: None,
            programs: IndexSet::new(),
            awaited: Vec::new(),
            including: Vec::new(),
            visited: 0,
        }
    }

    pub fn steps(&mut self, nodes: &[Node]) -> Result<Vec<Step>, InputError> {
        nodes.iter().map(|node| self.step(node).map_err(|error| error.or_at(&node.span))).collect()
    }

    /// These run even if the steps before them ended short of an upgrade.
    pub fn finally(&mut self, nodes: &[Node]) -> Result<Vec<Step>, InputError> {
        if !self.needs.hops.is_empty() {
            self.doubt_version();
        }
        let counted = self.needs.steps;
        let steps = self.steps(nodes);
        self.needs.steps = counted;
        steps
    }

    /// For steps that are compiled in a running cell, whose earlier steps may have started any program.
    pub(crate) fn assume_programs(&mut self) {
        self.programs.insert("${any}".into());
        self.titles.insert("${any}".into());
    }

    fn doubt_version(&mut self) {
        self.version_in_doubt = true;
        self.vars.set_later("kubernetes");
    }

    fn step(&mut self, node: &Node) -> Result<Step, InputError> {
        self.visited += 1;
        if self.visited > STEP_LIMIT {
            return Err(InputError::new(format!("with its includes the scenario has more than {STEP_LIMIT} steps")));
        }
        let verb = step::verb_of(node)?;
        // The condition comes first, because the rest may use variables that exist only when it holds.
        let when = When::of(&self.vars.expand(&node.with_keys(|key| key == "when"))?)?;
        let truth = self.truth(&when)?;
        self.titles.insert(step::title(verb, node));
        let minors = self.reachable_minors(&when)?;
        if truth == Truth::No && self.situation.kubernetes.is_some() && !self.version_in_doubt {
            return Ok(Step::new(verb, node, None));
        }
        let ports = self.declare_ports(verb, node)?;
        let written = step::expand(verb, node, &self.vars)?;
        if let Some(name) = written.get("name").and_then(Node::spelling) {
            self.names.insert(name.into());
        }
        let mut body = Body::read(verb, &written, when, ports)?;
        self.titles.insert(step::title(verb, &written));
        let outer_minors = std::mem::replace(&mut self.minors, minors);
        self.check_cases(&body.options.expect)?;
        let mut warnings = body.warnings(&written);
        warnings.extend(commands::slips(verb, &written, &self.vars)?);
        for warning in warnings {
            self.variant.notes.warn(warning);
        }
        if truth != Truth::No {
            body.included = self.plan(verb, &written, &body, truth)?;
        }
        // An upgrade in this step leaves the minors unknown for all that follow.
        if self.minors.is_some() {
            self.minors = outer_minors;
        }
        if let Some(captured) = node.get("capture") {
            let Name(name) = captured.read()?;
            self.vars.set_later(&name);
        }
        self.note_end(&step::title(verb, &written));
        Ok(Step::new(verb, &written, Some(body)))
    }

    /// The variables that get a free port before a `start` step, which may use them itself.
    fn declare_ports(&mut self, verb: Verb, step: &Node) -> Result<Vec<Name>, InputError> {
        let ports: Vec<Name> = match step.get("ports") {
            Some(names) if verb == Verb::Start => names.read()?,
            _ => Vec::new(),
        };
        for Name(name) in &ports {
            self.vars.set_later(name);
        }
        Ok(ports)
    }

    /// Notes that a step has ended, for an `until` that names it. A title with a variable in it may be any.
    fn note_end(&mut self, title: &str) {
        self.awaited.retain(|(name, _)| name != title && !title.contains("${"));
    }

    /// Refuses an `until` whose step has not come.
    pub fn check_awaited(&self) -> Result<(), InputError> {
        let Some((name, span)) = self.awaited.first() else { return Ok(()) };
        Err(span.error(format!("no step from this one on has the name `{name}`")).suggest(name, &self.names))
    }

    fn plan(&mut self, verb: Verb, written: &Node, body: &Body, truth: Truth) -> Result<Option<Included>, InputError> {
        self.needs.steps += 1;
        let Some(action) = body.action.known() else {
            self.vars.note_read(|_| true);
            return Ok(None);
        };
        let mut planning = Planning {
            runs: truth.min(self.reached),
            compiler: self,
            span: &written.span,
            title: step::title(verb, written),
            options: &body.options,
            included: None,
        };
        action.plan(&mut planning)?;
        Ok(planning.included)
    }
}
