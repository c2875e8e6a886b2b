//! A walk through the steps without a cluster. It finds their mistakes, and what they will need.

use std::path::PathBuf;

use indexmap::IndexSet;

use super::variant::Axes;
use super::verbs::{Apply, Assert, Goal, Helm, Include, PatchKind};
use super::when::Conditional;
use super::{Action, Files, Name, Situation, Step, Target, Variant, Vars};
use crate::diagnostic::{InputError, Span};
use crate::version::Wanted;
use crate::yaml::{Kind, Node};

pub const INCLUDE_DEPTH_LIMIT: usize = 16;
const STEP_LIMIT: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// How many steps will run, not counting `finally`.
    pub steps: usize,
    /// Why it needs Pods that really run.
    pub containers: Option<String>,
    /// Why it needs a cluster that is the harness's own.
    pub disposable: Option<String>,
    /// The versions that the cluster is upgraded through.
    pub hops: Vec<Wanted>,
    /// The versions whose server `checkApis` asks.
    pub consulted: Vec<Wanted>,
    pub kubectls: Vec<Wanted>,
    pub helm: bool,
    /// Ports of this host that its programs insist on.
    pub fixed_ports: Vec<u16>,
}

pub(super) struct Survey<'a> {
    pub needs: Needs,
    /// The names that steps have been given.
    pub names: IndexSet<String>,
    /// A step whose effect ends with its scenario.
    pub unfit_for_setup: Option<Span>,
    variant: &'a Variant,
    axes: &'a Axes,
    situation: Situation,
    pub vars: Vars,
    programs: IndexSet<String>,
    including: Vec<PathBuf>,
    visited: usize,
}

impl<'a> Survey<'a> {
    pub fn new(variant: &'a Variant, axes: &'a Axes, situation: Situation) -> Self {
        let mut survey = Self {
            needs: Needs::default(),
            names: IndexSet::new(),
            unfit_for_setup: None,
            variant,
            axes,
            situation,
            vars: variant.vars.clone(),
            programs: IndexSet::new(),
            including: Vec::new(),
            visited: 0,
        };
        situation.kubernetes.inspect(|version| survey.vars.set_kubernetes(version.minor));
        survey
    }

    fn files(&self) -> &'a Files {
        &self.variant.scenario.files
    }

    pub fn steps(&mut self, nodes: &[Node]) -> Result<(), InputError> {
        nodes.iter().try_for_each(|node| self.step(node).map_err(|error| error.or_at(&node.span)))
    }

    fn step(&mut self, node: &Node) -> Result<(), InputError> {
        self.visited += 1;
        if self.visited > STEP_LIMIT {
            return Err(InputError::new(format!("with its includes the scenario has more than {STEP_LIMIT} steps")));
        }
        let condition = Step::condition(node, &self.vars)?;
        condition.iter().try_for_each(|when| when.check_axes(self.axes))?;
        let runs = condition.map_or(Ok(true), |when| when.holds(self.situation, &self.vars))?;
        if !runs && self.situation.kubernetes.is_some() {
            return Ok(());
        }
        Step::ports(node)?.iter().for_each(|Name(name)| self.vars.set_pending(name));
        let expanded = Step::expand(node, &self.vars)?;
        self.names.extend(expanded.get("name").and_then(Node::text).map(str::to_owned));
        match Step::read(&expanded) {
            Ok(step) => {
                for when in step.options.expect.iter().filter_map(Conditional::when) {
                    when.check_axes(self.axes)?;
                    when.holds(self.situation, &self.vars)?;
                }
                if runs {
                    self.action(&step, &expanded)?;
                }
            }
            // The stand-in for a value that is not known yet need not fit.
            Err(error) if error.span.as_ref().is_some_and(|span| is_pending_at(&expanded, span)) => {
                self.needs.steps += 1
            }
            Err(error) => return Err(error),
        }
        if let Some(captured) = node.get("capture") {
            self.vars.set_pending(&captured.read::<Name>()?.0);
        }
        Ok(())
    }

    fn action(&mut self, step: &Step, node: &Node) -> Result<(), InputError> {
        let checked = |target: &Target, selector| match node.has_pending() && target.name.is_empty() {
            true => Ok(()),
            false => target.check(selector).map_err(InputError::new),
        };
        let why = |what: &str| Some(format!("the step at {} {what}", step.span));
        self.needs.steps += usize::from(!matches!(step.action, Action::Include(_)));
        match &step.action {
            Action::Apply(apply) => self.apply(apply, step)?,
            Action::Assert(assert) if self.asserts_on_a_job(assert, step)? => self.needs_jobs(step),
            Action::Assert(_) => {}
            Action::Wait(wait) => {
                checked(&wait.wait, &wait.selector)?;
                if wait.wait.is_one_of(&["job", "jobs"]) && wait.goal != Goal::Delete {
                    self.needs_jobs(step);
                }
            }
            Action::Scale(scale) => checked(&scale.scale, &scale.selector)?,
            Action::Patch(patch) => {
                checked(&patch.patch, &patch.selector)?;
                match (&patch.with.kind, patch.kind == PatchKind::Json) {
                    (Kind::List(_), true) | (Kind::Map(_), false) => drop(patch.with.to_json()?),
                    (_, true) => return Err(patch.with.span.error("a JSON patch is a list of operations")),
                    _ => {
                        return Err(patch
                            .with
                            .span
                            .error("this patch must be a map")
                            .help("a list needs `type: json`"));
                    }
                }
            }
            Action::Delete(delete) if has_pending_path(&delete.delete) => {}
            Action::Delete(delete) => match delete.target(self.files())? {
                Some(target) => checked(&target, &delete.selector)?,
                None => {
                    let objects = self.files().all_objects(&delete.delete, delete.template.then_some(&self.vars))?;
                    if let Some(nameless) = objects.iter().find(|object| name_in(object).is_none()) {
                        return Err(nameless.span.error("an object to delete needs `metadata.name`"));
                    }
                }
            },
            Action::Run(run) => self.paths(&run.dir)?,
            Action::Include(include) => self.include(include, step)?,
            Action::Helm(helm) => self.helm(helm, step)?,
            Action::Start(start) => {
                self.paths(&start.dir)?;
                self.programs.insert(step.name.clone());
                self.unfit_for_setup = Some(step.span.clone());
                if let Some(serve) = &start.serve {
                    self.needs.disposable = why("routes webhooks to this host");
                    let is_free_port =
                        node.get("serve").and_then(|serve| serve.get("port")).is_some_and(Node::has_pending);
                    self.needs.fixed_ports.extend(serve.port.filter(|_| !is_free_port));
                }
            }
            Action::Stop(stop) if !self.programs.contains(&stop.stop) => return Err(self.no_program(&stop.stop)),
            Action::Stop(_) => {}
            Action::Logs(logs) if self.programs.contains(&logs.logs) => {}
            Action::Logs(logs) if !logs.logs.contains('/') && logs.selector.0.is_empty() => {
                return Err(self.no_program(&logs.logs));
            }
            Action::Logs(logs) => {
                checked(&Target::try_from(logs.logs.clone()).map_err(InputError::new)?, &logs.selector)?;
                self.needs.containers = why("reads a Pod's log");
            }
            Action::Exec(exec) => {
                checked(&exec.exec, &exec.selector)?;
                self.needs.containers = why("runs a command in a Pod");
            }
            Action::Http(http) => {
                if http.http.name.is_empty()
                    || !http.http.is_one_of(&["service", "services", "svc", "pod", "pods", "po"])
                {
                    return Err(InputError::new("`http` takes service/NAME or pod/NAME"));
                }
                if http.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
                    return Err(InputError::new(
                        "the API server, which relays the request, does not pass `Authorization` on",
                    ));
                }
                self.needs.containers = why("sends a request to a Pod");
            }
            Action::UpgradeCluster(upgrade) => {
                self.needs.disposable = why("upgrades the cluster");
                self.unfit_for_setup = Some(step.span.clone());
                if let Some(from) = self.situation.kubernetes {
                    let hops = upgrade.upgrade_cluster.hops(from).ok_or_else(|| {
                        InputError::new(format!("on {from} this would be a downgrade"))
                            .help("limit it with `when` or `kubernetes`")
                    })?;
                    self.situation.kubernetes = hops.last().copied().or(Some(from));
                    self.vars.set_kubernetes(hops.last().unwrap_or(&from).minor);
                    self.needs.hops.extend(hops);
                }
            }
            Action::CheckApis(check) => {
                self.needs.consulted.extend(self.situation.kubernetes.map(|from| check.check_apis.from(from.minor)));
            }
        }
        Ok(())
    }

    fn no_program(&self, name: &str) -> InputError {
        InputError::new(format!("no `start` step before this one has the name `{name}`")).suggest(name, &self.programs)
    }

    fn needs_jobs(&mut self, step: &Step) {
        if !self.variant.simulate_jobs {
            self.needs.containers = Some(format!("the step at {} waits for a Job", step.span));
        }
    }

    fn paths<'n>(&self, paths: impl IntoIterator<Item = &'n Node>) -> Result<(), InputError> {
        let mut known = paths.into_iter().filter(|path| !path.is_map() && !path.has_pending());
        known.try_for_each(|path| self.files().find(path).map(drop))
    }

    fn apply(&mut self, apply: &Apply, step: &Step) -> Result<(), InputError> {
        let skewed = apply.kubectl.zip(self.situation.kubernetes);
        self.needs.kubectls.extend(skewed.map(|(skew, version)| skew.from(version.minor)));
        if apply.kustomize {
            apply.apply.read::<String>()?;
            return self.paths([&apply.apply]);
        }
        if has_pending_path(&apply.apply) {
            return Ok(());
        }
        // A file that is expected to be refused may well be malformed.
        let must_be_sound = apply.template || !step.options.expect.iter().any(|expect| expect.wants_failure());
        for manifests in self.files().manifests(&apply.apply)? {
            if must_be_sound || matches!(manifests, super::Manifests::Inline(_)) {
                self.files().check(&manifests, apply.template.then_some(&self.vars))?;
            }
        }
        Ok(())
    }

    /// Checks the documents too.
    fn asserts_on_a_job(&self, assert: &Assert, step: &Step) -> Result<bool, InputError> {
        if let Some(holds) = assert.holds
            && step.options.timeout.is_some_and(|timeout| timeout.0 <= holds.0)
        {
            return Err(InputError::new("`holds` must be shorter than `timeout`"));
        }
        if has_pending_path(&assert.assert) {
            return Ok(false);
        }
        let documents = self.files().all_objects(&assert.assert, assert.template.then_some(&self.vars))?;
        for document in &documents {
            name_in(document).map(Node::read::<String>).transpose()?;
            // With `count: 0`, a document that nothing could ever match would pass.
            if let Some(variable) =
                unexpanded(document).filter(|_| !assert.template && assert.count == Some(0) && !assert.assert.is_map())
            {
                return Err(variable.error("this variable is not expanded").help("add `template: true` to the step"));
            }
        }
        let ends =
            |job: &Node| job.get("status").is_some_and(|status| status.entries().any(|(name, ..)| name != "active"));
        let reads_status = assert.cel.iter().any(|expression| expression.source.contains("status"));
        Ok(documents
            .iter()
            .any(|each| each.get("kind").and_then(Node::text) == Some("Job") && (ends(each) || reads_status)))
    }

    fn helm(&mut self, helm: &Helm, step: &Step) -> Result<(), InputError> {
        self.needs.helm = true;
        if helm.test {
            self.needs.containers = Some(format!("the step at {} runs `helm test`", step.span));
        }
        self.paths(helm.values.iter().chain((!helm.is_remote()).then_some(&helm.helm)))
    }

    fn include(&mut self, include: &Include, step: &Step) -> Result<(), InputError> {
        if step.options.retry || !step.options.expect.is_empty() {
            return Err(InputError::new("`include` takes no `expect` or `retry`").help("put it on a step in the file"));
        }
        if include.include.has_pending() {
            self.needs.steps += 1;
            return Ok(());
        }
        let path = self.files().find(&include.include)?;
        let path = path.canonicalize().unwrap_or(path);
        if self.including.contains(&path) {
            return Err(InputError::new("this file includes itself"));
        } else if self.including.len() == INCLUDE_DEPTH_LIMIT {
            return Err(InputError::new(format!("includes are nested more than {INCLUDE_DEPTH_LIMIT} deep")));
        }
        self.including.push(path);
        let hidden: Vec<_> =
            include.vars.iter().map(|(Name(name), value)| (name, self.vars.set(name, value.clone()))).collect();
        self.steps(&self.files().steps(&include.include)?)?;
        hidden.into_iter().for_each(|(name, variable)| self.vars.restore(name, variable));
        self.including.pop();
        Ok(())
    }
}

fn name_in(object: &Node) -> Option<&Node> {
    object.get("metadata")?.get("name")
}

fn has_pending_path(value: &Node) -> bool {
    value.items().iter().any(|item| !item.is_map() && item.has_pending())
}

fn is_pending_at(node: &Node, span: &Span) -> bool {
    node.scalars().any(|scalar| scalar.has_pending() && scalar.span == *span)
}

fn unexpanded(node: &Node) -> Option<&Span> {
    node.scalars().find(|scalar| scalar.text().is_some_and(|text| text.contains("${"))).map(|scalar| &scalar.span)
}
