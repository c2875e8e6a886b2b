//! A scenario with one value for each axis: a row of the matrix.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;

use super::survey::Survey;
use super::when::{Conditional, first_match};
use super::{
    Body, Defaults, Files, Header, Isolation, KnownFailure, Name, Needs, Requirement, Scenario, Situation, Vars,
    cluster, discover, part,
};
use crate::cluster::Settings;
use crate::config::Config;
use crate::diagnostic::InputError;
use crate::version::Range;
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
    pub setup: bool,
    requires_containers: bool,
    cluster: Vec<cluster::Entry>,
    known_failures: Vec<KnownFailure>,
    declared_axes: Arc<Axes>,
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
                    true => discover::files_matching(&self.dir, &item.read::<Pattern>()?.glob)?,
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
    pub fn variant_count(&self, overrides: &Overrides) -> Result<usize, InputError> {
        let free = self.declared_axes()?.into_iter().filter(|(name, _)| !overrides.contains_key(&Name(name.clone())));
        Ok(free.fold(1, |count, (_, values)| count.saturating_mul(values.len())))
    }

    /// One variant for each combination of the axes' values. `--var` leaves an axis just its value.
    pub fn variants(self: &Arc<Self>, config: &Config, overrides: &Overrides) -> Result<Vec<Variant>, InputError> {
        let declared = Arc::new(self.declared_axes()?);
        let mut vars = Vars::new(&self.dir, &config.root);
        for (Name(name), value) in config.file.vars.iter().chain(&self.body.vars) {
            vars.declare(name, value.clone());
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
                None => drop(vars.set(name, value)),
            }
        }
        let mut combinations = vec![(IndexMap::new(), vars)];
        for (name, values) in &free {
            let extend = |(axes, vars): &(IndexMap<String, String>, Vars), value: &Node| {
                let (mut axes, mut vars) = (axes.clone(), vars.clone());
                axes.insert(name.clone(), value.text().unwrap_or_default().into());
                // What only --var gave is not expanded.
                match declared[name].iter().any(|written| written.text() == value.text()) {
                    true => vars.declare(name, value.clone()),
                    false => _ = vars.set(name, value.clone()),
                }
                (axes, vars)
            };
            combinations =
                combinations.iter().flat_map(|so_far| values.iter().map(|value| extend(so_far, value))).collect();
        }
        combinations.into_iter().map(|(axes, vars)| self.variant(config, &declared, axes, vars)).collect()
    }

    fn variant(
        self: &Arc<Self>,
        config: &Config,
        declared: &Arc<Axes>,
        axes: IndexMap<String, String>,
        vars: Vars,
    ) -> Result<Variant, InputError> {
        let settings = self.root.entries().filter(|(name, ..)| !yaml::keys_of::<Body>().contains(name));
        let settings = Kind::Map(settings.map(|(_, key, value)| (key.clone(), value.clone())).collect());
        let settings = vars.expand(&Node { span: self.root.span.clone(), kind: settings })?;
        let (header, own, shared): (Header, Defaults, _) =
            (part(&settings)?, part(&settings)?, config.file.defaults.clone());
        let variant = Variant {
            scenario: self.clone(),
            axes,
            vars,
            kubernetes: header.kubernetes,
            isolation: own.isolation.or(shared.isolation).unwrap_or_default(),
            timeout: own.timeout.or(shared.timeout).map(|limit| limit.0),
            step_timeout: own.step_timeout.or(shared.step_timeout).map_or(STEP_TIMEOUT, |limit| limit.0),
            simulate_jobs: header.simulate_jobs,
            setup: header.setup.unwrap_or(true) && config.file.setup.is_some(),
            requires_containers: own
                .requires
                .or(shared.requires)
                .unwrap_or_default()
                .contains(&Requirement::Containers),
            cluster: own.cluster.or(shared.cluster).unwrap_or_default(),
            known_failures: header.known_failure,
            declared_axes: declared.clone(),
        };
        variant.lint(&settings)?;
        Ok(variant)
    }

    /// matrix.toml's `setup`, as a scenario whose folder is that of its file.
    pub fn setup(config: &Config, overrides: &Overrides) -> Result<Option<Variant>, InputError> {
        let Some(named) = &config.file.setup else { return Ok(None) };
        let from_root = Files::new(&config.root, &config.root);
        let (steps, file) = (from_root.steps(named)?, from_root.find(named)?);
        let dir = file.parent().unwrap_or(&config.root).to_owned();
        let root = Node { span: steps[0].span.clone(), kind: Kind::Map([].into()) };
        let body = Body {
            _description: None,
            tags: Vec::new(),
            vars: IndexMap::new(),
            axes: IndexMap::new(),
            steps,
            finally: Vec::new(),
        };
        let scenario = Arc::new(Self { name: "setup".into(), files: Files::new(&dir, &config.root), dir, root, body });
        let setup = scenario.variants(config, overrides)?.remove(0);
        match setup.walk(Situation::default())?.unfit_for_setup {
            Some(step) => Err(step.error("`setup` cannot start a program or upgrade the cluster")),
            None => Ok(Some(setup)),
        }
    }
}

impl Variant {
    fn walk(&self, situation: Situation) -> Result<Survey<'_>, InputError> {
        let mut survey = Survey::new(self, &self.declared_axes, situation);
        survey.steps(self.scenario.steps())?;
        let steps = survey.needs.steps;
        survey.steps(self.scenario.finally())?;
        survey.needs.steps = steps;
        Ok(survey)
    }

    /// Finds every mistake that can be found without knowing the version.
    fn lint(&self, settings: &Node) -> Result<(), InputError> {
        let survey = self.walk(Situation::default())?;
        for (Name(name), value) in &self.scenario.body.vars {
            // Even one that only a command's environment would use.
            survey.vars.get(name, &value.span)?;
        }
        let conditions =
            self.cluster.iter().map(Conditional::when).chain(self.known_failures.iter().map(Conditional::when));
        for when in conditions.flatten() {
            when.check_axes(&self.declared_axes)?;
            when.holds(Situation::default(), &self.vars)?;
        }
        self.cluster.iter().try_for_each(|entry| entry.settings().map(drop))?;
        let declarations = settings.get("knownFailure").map(Node::items).unwrap_or_default();
        for (known, node) in self.known_failures.iter().zip(declarations) {
            let applies = known.when().map_or(Ok(true), |when| when.holds(Situation::default(), &self.vars))?;
            if applies && !survey.names.contains(&known.step) {
                let error =
                    node.get("step").unwrap_or(node).span.error(format!("no step has the name `{}`", known.step));
                return Err(error.suggest(&known.step, &survey.names));
            }
        }
        Ok(())
    }

    /// What the steps that will run in a situation need.
    pub fn needs(&self, situation: Situation) -> Result<Needs, InputError> {
        let mut needs = self.walk(situation)?.needs;
        if self.requires_containers {
            needs.containers = Some("it has `requires: [containers]`".into());
        }
        if self.settings(situation)? != Settings::default() {
            needs.disposable = Some("it has `cluster` settings".into());
        }
        Ok(needs)
    }

    pub fn settings(&self, situation: Situation) -> Result<Settings, InputError> {
        first_match(&self.cluster, situation, &self.vars)?.map_or(Ok(Settings::default()), cluster::Entry::settings)
    }

    pub fn known_failure(&self, situation: Situation) -> Result<Option<&KnownFailure>, InputError> {
        first_match(&self.known_failures, situation, &self.vars)
    }
}
