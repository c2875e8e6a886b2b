//! A scenario with one value for each axis: a row of the matrix.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;

use super::compile::Compiler;
use super::{
    AllowRestarts, Body, Cases, Content, Defaults, Files, Header, Isolation, KnownFailure, KnownTest, Name, Notes,
    Requirement, Scenario, Script, Shared, Situation, Step, Truth, Vars, cluster, part, patterns,
};
use crate::diagnostic::InputError;
use crate::results::NodeKind;
use crate::settings::{Settings, Webhooks};
use crate::version::{OLDEST_MINOR, Range};
use crate::yaml::{self, Kind, Node};

const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// The values of `--var`.
pub type Overrides = IndexMap<Name, String>;
pub(super) type Axes = IndexMap<String, Vec<Node>>;

pub struct Variant {
    pub scenario: Arc<Scenario>,
    pub axes: IndexMap<String, String>,
    pub vars: Vars,
    pub kubernetes: Option<Range>,
    pub isolation: Isolation,
    pub timeout: Option<Duration>,
    pub step_timeout: Duration,
    pub simulate_jobs: bool,
    pub allow_restarts: AllowRestarts,
    pub setup: bool,
    requires_containers: bool,
    requires_linux: bool,
    /// These two are expanded for each version.
    cluster: Option<Node>,
    known_failure: Option<Node>,
    pub(super) notes: Arc<Notes>,
    /// The names that `--var` has set.
    pub(super) overridden: Vec<String>,
    pub(super) declared_axes: Arc<Axes>,
}

impl Scenario {
    /// Each axis with all of its values.
    fn declared_axes(&self) -> Result<Axes, InputError> {
        #[derive(Deserialize)]
        struct Pattern {
            glob: Node,
        }
        let mut axes = Axes::new();
        for (Name(name), declared) in &self.body.axes {
            let mut values = IndexMap::new();
            for item in declared.items() {
                let found = match item.is_map() {
                    true => patterns::files_matching(&self.dir, &item.read::<Pattern>()?.glob)?,
                    false => vec![item.clone()],
                };
                for value in found {
                    if values.insert(value.read::<String>()?, value).is_some() {
                        return Err(item.span.error(format!("the axis `{name}` has this value twice")));
                    }
                }
            }
            if values.is_empty() {
                return Err(declared.span.error(format!("the axis `{name}` has no values")));
            }
            axes.insert(name.clone(), values.into_values().collect());
        }
        Ok(axes)
    }

    /// How many variants there are, without making them.
    pub(crate) fn variant_count(&self, overrides: &Overrides) -> Result<usize, InputError> {
        let free = self.declared_axes()?.into_iter().filter(|(name, _)| !overrides.contains_key(&Name(name.clone())));
        Ok(free.fold(1, |count, (_, values)| count.saturating_mul(values.len())))
    }

    /// One variant for each combination of the axes' values. `--var` leaves an axis just its value.
    pub(crate) fn variants(
        self: &Arc<Self>,
        shared: &Shared<'_>,
        overrides: &Overrides,
    ) -> Result<Vec<Variant>, InputError> {
        let declared = Arc::new(self.declared_axes()?);
        let mut vars = Vars::new(&self.dir, shared.root, shared.notes.clone());
        for (Name(name), value) in shared.vars.iter().chain(&self.body.vars) {
            vars.declare(name, value.clone(), &value.span);
        }
        let mut free = Axes::clone(&declared);
        for (Name(name), text) in overrides {
            let value = vars.overriding(name, text);
            match free.get_mut(name) {
                Some(values) => {
                    let like_the_others =
                        if values[0].is(yaml::Scalar::Text) { Node::text_at(&value.span, text) } else { value };
                    *values = vec![
                        values.iter().find(|known| known.text() == Some(text)).cloned().unwrap_or(like_the_others),
                    ];
                }
                None => vars.set(name, value),
            }
        }
        let mut combinations = vec![(IndexMap::new(), vars)];
        for (name, values) in &free {
            let extend = |(axes, vars): &(IndexMap<String, String>, Vars), value: &Node| {
                let (mut axes, mut vars) = (axes.clone(), vars.clone());
                axes.insert(name.clone(), value.text().unwrap_or_default().into());
                // What only --var gave is not expanded.
                match declared[name].iter().any(|written| written.text() == value.text()) {
                    true => vars.declare(name, value.clone(), &self.body.axes[&Name(name.clone())].span),
                    false => vars.set(name, value.clone()),
                }
                (axes, vars)
            };
            combinations =
                combinations.iter().flat_map(|so_far| values.iter().map(|value| extend(so_far, value))).collect();
        }
        combinations.into_iter().map(|(axes, vars)| self.variant(shared, overrides, &declared, axes, vars)).collect()
    }

    fn variant(
        self: &Arc<Self>,
        shared: &Shared<'_>,
        overrides: &Overrides,
        declared: &Arc<Axes>,
        axes: IndexMap<String, String>,
        vars: Vars,
    ) -> Result<Variant, InputError> {
        let settings = self.root.with_keys(|key| !yaml::keys_of::<Content>().contains(&key));
        let expanded = vars.expand(&settings)?;
        let header: Header = part(&expanded)?;
        let own: Defaults = part(&expanded)?;
        let defaults = shared.defaults;
        let requires = own.requires.as_ref().or(defaults.requires.as_ref());
        let variant = Variant {
            scenario: self.clone(),
            axes,
            vars,
            kubernetes: header.kubernetes,
            isolation: own.isolation.or(defaults.isolation).unwrap_or_default(),
            timeout: own.timeout.or(defaults.timeout).map(|limit| limit.0),
            step_timeout: own.step_timeout.or(defaults.step_timeout).map_or(STEP_TIMEOUT, |limit| limit.0),
            simulate_jobs: header.simulate_jobs,
            allow_restarts: header.allow_restarts,
            setup: header.setup.unwrap_or(true) && shared.setup.is_some(),
            requires_containers: requires.is_some_and(|all| all.contains(&Requirement::Containers)),
            requires_linux: requires.is_some_and(|all| all.contains(&Requirement::Linux)),
            cluster: settings.get("cluster").or(defaults.cluster.as_ref()).cloned(),
            known_failure: settings.get("knownFailure").cloned(),
            notes: shared.notes.clone(),
            overridden: overrides.keys().map(|Name(name)| name.clone()).collect(),
            declared_axes: declared.clone(),
        };
        variant.lint()?;
        Ok(variant)
    }

    /// matrix.toml's `setup`, as a scenario whose folder is that of its file.
    pub(crate) fn setup(shared: &Shared<'_>, overrides: &Overrides) -> Result<Option<Variant>, InputError> {
        let Some(named) = shared.setup else { return Ok(None) };
        let from_root = Files::new(shared.root, shared.root);
        let (steps, file) = (from_root.steps(named)?, from_root.find(named)?);
        let dir = file.parent().unwrap_or(shared.root).to_owned();
        let root = Node { span: steps[0].span.clone(), kind: Kind::Map([].into()) };
        let body = Content {
            _description: None,
            tags: Vec::new(),
            vars: IndexMap::new(),
            axes: IndexMap::new(),
            steps,
            finally: Vec::new(),
        };
        let scenario = Arc::new(Self { name: "setup".into(), files: Files::new(&dir, shared.root), dir, root, body });
        let setup = scenario.variants(shared, overrides)?.remove(0);
        let mut compiler = setup.compiler(Situation::default());
        compiler.steps(&setup.scenario.body.steps)?;
        match compiler.unfit_for_setup {
            Some(step) => {
                Err(step.error("`setup` cannot start a program or a probe, run a suite or upgrade the cluster"))
            }
            None => Ok(Some(setup)),
        }
    }
}

fn cases<T: serde::de::DeserializeOwned>(list: Option<&Node>, vars: &Vars) -> Result<Cases<T>, InputError> {
    Cases::read(list.map(|list| vars.expand(list)).transpose()?.as_ref())
}

impl Variant {
    fn compiler(&self, situation: Situation) -> Compiler<'_> {
        Compiler::new(self, situation, self.vars.clone())
    }

    /// The entries of `knownFailure` that are about the cell, and each of those that are about tests.
    fn known(&self, vars: &Vars) -> Result<(Cases<KnownFailure>, Vec<Cases<KnownTest>>), InputError> {
        let list = self.known_failure.as_ref().map(|list| vars.expand(list)).transpose()?;
        let (of_tests, of_cell): (Vec<&Node>, Vec<&Node>) =
            list.iter().flat_map(Node::items).partition(|entry| entry.get("test").is_some());
        Ok((Cases::of(of_cell)?, of_tests.into_iter().map(|entry| Cases::of([entry])).collect::<Result<_, _>>()?))
    }

    /// Finds every mistake that can be found without knowing the version.
    fn lint(&self) -> Result<(), InputError> {
        let mut compiler = self.compiler(Situation::default());
        let (known_failures, known_tests) = self.known(&compiler.vars)?;
        compiler.check_cases(&known_failures)?;
        known_tests.iter().try_for_each(|entry| compiler.check_cases(entry))?;
        // Any version shows the mistakes in `cluster`.
        let mut vars = self.vars.clone();
        vars.set_kubernetes(OLDEST_MINOR);
        let clusters: Cases<cluster::Entry> = cases(self.cluster.as_ref(), &vars)?;
        compiler.check_cases(&clusters)?;
        for case in &clusters.0 {
            case.value.get(&vars)?.settings()?;
        }

        compiler.steps(&self.scenario.body.steps)?;
        compiler.check_awaited()?;
        compiler.finally(&self.scenario.body.finally)?;
        compiler.check_awaited()?;
        for (Name(name), value) in &self.scenario.body.vars {
            // Even one that only a command's environment would use.
            compiler.vars.unnoted().get(name, &value.span)?;
        }
        let of_tests = known_tests.iter().flat_map(|entry| &entry.0).map(|case| (&case.when, &case.written));
        for (when, written) in known_failures.0.iter().map(|case| (&case.when, &case.written)).chain(of_tests) {
            if when.truth(Situation::default(), &self.vars)? == Truth::No {
                continue;
            }
            if let Some(test) = written.get("test").filter(|_| !compiler.needs.runs_suites) {
                return Err(test.span.error("no `suite` step runs, so there is no test"));
            }
            if let Some((node, step)) = written.get("step").and_then(|node| Some((node, node.text()?)))
                && !compiler.names.contains(step)
            {
                return Err(node.span.error(format!("no step has the name `{step}`")).suggest(step, &compiler.names));
            }
        }
        Ok(())
    }

    pub fn compile(&self, situation: Situation) -> Result<Script, InputError> {
        let mut compiler = self.compiler(situation);
        let vars = &compiler.vars;
        let cluster = cases::<cluster::Entry>(self.cluster.as_ref(), vars)?.get(situation, vars)?;
        let mut settings = cluster.map_or(Ok(Settings::default()), |entry| entry.settings())?;
        let (of_cell, of_tests) = self.known(vars)?;
        let known_failure = of_cell.first(situation, vars)?.cloned();
        let mut known_tests = Vec::new();
        for entry in &of_tests {
            known_tests.extend(entry.first(situation, vars)?.cloned());
        }
        let steps = compiler.steps(&self.scenario.body.steps)?;
        let finally = compiler.finally(&self.scenario.body.finally)?;
        let mut needs = compiler.needs;
        needs.linux = self.requires_linux;
        if self.requires_containers {
            needs.containers = Some("it has `requires: [containers]`".into());
        }
        if needs.checks_releases {
            settings.allow_checks(situation.kubernetes);
        }
        if situation.backend.is_some_and(|backend| backend.abilities().node == NodeKind::Real) {
            settings.webhooks = Webhooks::Call;
        } else if settings.webhooks == Webhooks::Ignore && needs.starts_programs {
            settings.webhooks = Webhooks::IgnoreUnserved;
        }
        if settings.kubelet.is_some() {
            needs.skew = Some("it has `cluster.kubelet`".into());
        }
        if settings != Settings::default() && !needs.checks_releases {
            needs.disposable = Some("it has `cluster` settings".into());
        }
        Ok(Script { steps, finally, needs, settings, known_failure, known_tests })
    }

    /// The steps of an `include` in a running cell, whose `vars` hold the step's own. They are compiled here only if
    /// the file was not known before, or has been written since.
    pub fn included(
        &self,
        include: &Body,
        file: &Node,
        situation: Situation,
        vars: &Vars,
    ) -> Result<Arc<[Step]>, InputError> {
        let nodes = self.scenario.files.steps(file)?;
        if let Some(included) = include.included.as_ref().filter(|it| it.source.text == nodes[0].span.source.text) {
            return Ok(included.steps.clone());
        }
        let mut compiler = Compiler::new(self, situation, vars.clone());
        compiler.assume_programs();
        compiler.steps(&nodes).map(Arc::from)
    }
}
