//! From the command line to the rows: which releases, from what, with which values and on which versions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use clap::ValueEnum;
use indexmap::IndexSet;
use kubematrix_core::diagnostic::{InputError, MANIFEST_LIMIT, shown};
use kubematrix_core::plan::{CommandWords, GeneratedRow, Plan};
use kubematrix_core::release::render::VALUES_AXIS;
use kubematrix_core::release::{Location, Phase, input};
use kubematrix_core::scenario::verbs::Method;
use kubematrix_core::scenario::{Overrides, Scenario};
use kubematrix_core::text::shell_line;
use kubematrix_core::version::Wanted;
use kubematrix_core::yaml;
use serde_json::json;

use super::{DEFAULT_NAMESPACE, Question, Versions};
use crate::cli::Error;
use crate::cluster::Context;
use crate::release::{self, Opened, Parts, Shelf, chart};

/// The name of the scenario where there is one release.
const CHECK_NAME: &str = "check";

/// One release with one set of values.
#[derive(Clone)]
pub struct Row {
    /// Its path, under `--each`.
    pub release: Option<String>,
    pub opened: Arc<Opened>,
    paths: Vec<PathBuf>,
    /// Its file of `--each-values`, from the chart's folder.
    own_values: Option<PathBuf>,
    versions: Vec<Wanted>,
}

/// Makes the rows, and finds all that is wrong before a cluster boots.
pub struct Planner<'a> {
    question: &'a Question,
    context: &'a Context,
    /// Empty under `--k8s declared`.
    versions: Vec<Wanted>,
    pub shelf: Arc<Shelf>,
}

fn locations(paths: &[PathBuf]) -> Vec<Location> {
    paths.iter().map(|path| Location::parse(path)).collect()
}

impl<'a> Planner<'a> {
    pub fn new(question: &'a Question, context: &'a Context) -> Result<Self, InputError> {
        let versions = match &question.k8s {
            Some(Versions::Declared) => Vec::new(),
            Some(Versions::Range(range)) => context.config.versions(Some(range))?,
            None => context.config.versions(None)?,
        };
        let is_commit = |from: &Location| matches!(from, Location::Commit(_));
        if question.each && !locations(&question.from).iter().all(is_commit) {
            let error = InputError::new("with --each, every release needs its own previous one");
            return Err(error.help("write --from git:REF"));
        }
        if let Some(setting) = question.set.iter().find(|setting| !setting.contains('=')) {
            return Err(InputError::new(format!("--set {setting} has no value")).help("write KEY=VALUE"));
        }
        Ok(Self { question, context, versions, shelf: Arc::new(Shelf::new(question.each)) })
    }

    pub async fn rows(&self) -> Result<Vec<Row>> {
        let question = self.question;
        let releases = self.releases()?;
        let mut rows = Vec::new();
        for paths in &releases {
            if !self.has_changed(&paths[0]).await? {
                continue;
            }
            let parts = Parts {
                release: locations(paths),
                previous: locations(&question.from),
                dependencies: locations(&question.with),
                ignore_kube_version: question.ignore_kube_version,
            };
            let opened = self.shelf.open(&parts, self.context, &self.versions).await?;
            if question.each && opened.release.charts.iter().any(|chart| chart.is_library) {
                continue;
            }
            let versions = self.versions_of(&opened).await?;
            let release = question.each.then(|| Location::parse(&paths[0]).to_string());
            rows.extend(self.with_values(Row { release, opened, paths: paths.clone(), own_values: None, versions })?);
        }
        for row in &rows {
            for file in self.values_of(row) {
                if Location::parse(&file).is_pipe() {
                    let error =
                        InputError::new(format!("{} is a pipe, but Helm reads values again and again", shown(&file)));
                    return Err(error.help("save it to a file").into());
                }
                yaml::read_file(&file, MANIFEST_LIMIT)?;
            }
        }
        self.refuse_unmatched_glob(&releases, &rows)?;
        // What has changed may well be a release that has no use for them.
        if question.changed_since.is_none() {
            self.refuse_unused_options(&rows)?;
        }
        Ok(rows)
    }

    /// The paths of each release.
    fn releases(&self) -> Result<Vec<Vec<PathBuf>>, InputError> {
        if !self.question.each {
            return Ok(vec![self.question.paths.clone()]);
        }
        let mut releases = IndexSet::new();
        for path in &self.question.paths {
            let below = input::below(path)?;
            if below.charts.is_empty() {
                releases.insert(path.clone());
                continue;
            }
            releases.extend(below.charts);
            for other in below.others.iter().filter(|other| !self.is_named(other)) {
                let name = shown(other);
                crate::cli::complain(&format!("note: {name} is not checked, since it is no chart; name it as a PATH"));
            }
        }
        Ok(releases.into_iter().map(|path| vec![path]).collect())
    }

    /// Whether it lies in another of the command's paths that is a release, or that is installed beside them.
    fn is_named(&self, file: &Path) -> bool {
        let is_a_release = |path: &&PathBuf| input::below(path).is_ok_and(|below| below.charts.is_empty());
        let mut named = self.question.paths.iter().filter(is_a_release).chain(&self.question.with);
        named.any(|path| file.starts_with(path))
    }

    async fn has_changed(&self, release: &Path) -> Result<bool> {
        let question = self.question;
        let Some(reference) = &question.changed_since else { return Ok(true) };
        if Location::parse(release).local().is_none() {
            return Ok(true);
        }
        let mut also_read = question.values.clone();
        also_read.extend(self.context.config.path.clone());
        for location in locations(&question.with) {
            // Git cannot vouch for what lies elsewhere.
            let Location::Local(path) = location else { return Ok(true) };
            also_read.push(path);
        }
        if let Some(glob) = question.each_values.as_ref().filter(|_| release.is_dir()) {
            also_read.extend(chart::files_matching(release, glob)?.iter().map(|file| release.join(file)));
        }
        if let Some(absent) = also_read.iter().find(|path| !path.exists()) {
            return Err(InputError::new(format!("{} does not exist", shown(absent))).into());
        }
        release::has_changed(reference, release, &also_read, self.context.workdir.path()).await
    }

    async fn versions_of(&self, opened: &Opened) -> Result<Vec<Wanted>> {
        match (&self.question.k8s, &opened.release.charts[..]) {
            (Some(Versions::Declared), [chart]) => chart.declared_minors().await,
            (Some(Versions::Declared), _) => Err(one_chart("--k8s declared").into()),
            _ => Ok(self.versions.clone()),
        }
    }

    /// The row once for each file of `--each-values`. A chart that has none is checked with its defaults.
    fn with_values(&self, row: Row) -> Result<Vec<Row>, InputError> {
        let files = match (&self.question.each_values, &row.opened.release.charts[..]) {
            (None, _) | (_, []) => Vec::new(),
            (Some(glob), [only]) => chart::files_matching(&only.path, glob)?,
            (Some(_), _) => return Err(one_chart("--each-values")),
        };
        if files.is_empty() {
            return Ok(vec![row]);
        }
        Ok(files.into_iter().map(|file| Row { own_values: Some(file), ..row.clone() }).collect())
    }

    fn values_of(&self, row: &Row) -> Vec<PathBuf> {
        let own = row.own_values.iter().map(|file| row.opened.release.charts[0].path.join(file));
        own.chain(self.question.values.iter().cloned()).collect()
    }

    /// A glob is held against the releases that have not changed too, so that a slip in it cannot pass for that.
    fn refuse_unmatched_glob(&self, releases: &[Vec<PathBuf>], rows: &[Row]) -> Result<(), InputError> {
        let Some(glob) = &self.question.each_values else { return Ok(()) };
        let mut has_match = rows.iter().any(|row| row.own_values.is_some());
        for path in releases.iter().flatten().filter(|path| path.is_dir()) {
            has_match = has_match || !chart::files_matching(path, glob)?.is_empty();
        }
        let has_chart = rows.iter().any(|row| !row.opened.release.charts.is_empty());
        if has_match || (!has_chart && self.question.changed_since.is_none()) {
            return Ok(());
        }
        Err(InputError::new(format!("no file matches `{glob}`")).help("the glob starts from the chart's folder"))
    }

    fn refuse_unused_options(&self, rows: &[Row]) -> Result<(), InputError> {
        let question = self.question;
        if rows.is_empty() {
            return Err(InputError::new("there are only library charts, which cannot be installed"));
        }
        let has_chart = |row: &Row| !row.opened.release.charts.is_empty() || !row.opened.previous.charts.is_empty();
        let for_charts = [
            (!question.values.is_empty() || !question.set.is_empty(), "--values and --set are"),
            (question.each_values.is_some(), "--each-values is"),
            (question.ignore_kube_version, "--ignore-kube-version is"),
            (question.mode == Some(Method::Helm), "--mode helm is"),
        ];
        match for_charts.iter().find(|(is_given, _)| *is_given) {
            Some((_, option)) if !rows.iter().any(has_chart) => {
                Err(InputError::new(format!("{option} for a chart, and the input has none")))
            }
            _ => Ok(()),
        }
    }

    pub fn plan(&self, rows: &[Row]) -> Result<Plan, Error> {
        let config = &self.context.config;
        let mut generated = Vec::new();
        for row in rows {
            let scenario = self.scenario(row)?;
            let mut words = self.words(row, Location::to_string);
            words.extend(row.opened.piped.iter().map(|digest| format!("input={digest}")));
            let subject = shell_line(words);
            generated.push(GeneratedRow {
                scenario,
                versions: row.versions.clone(),
                subject,
                command: self.repro(row),
            });
        }
        let mut plan = Plan::generated(config, &generated, &Overrides::new())?;
        plan.filtered = self.question.changed_since.is_some();

        let named = self.question.upgrade_to.as_ref().map(|range| config.versions(Some(range))).transpose()?;
        let row_of_each_cell = rows.iter().flat_map(|row| row.versions.iter().map(move |_| row));
        for (cell, row) in plan.cells.iter_mut().zip(row_of_each_cell) {
            let targets = named.as_ref().unwrap_or(&row.versions);
            let next = targets.iter().rfind(|target| target.minor == cell.kubernetes.minor + 1);
            cell.hop = next.copied().filter(|_| self.upgrades_clusters(row));
            if let (Some(hop), Some(command)) = (cell.hop, &mut cell.command) {
                command.leading.push(format!("--upgrade-to={hop}"));
            }
        }
        Ok(plan)
    }

    fn upgrades_clusters(&self, row: &Row) -> bool {
        let Question { phases, mode, .. } = self.question;
        let uses_helm = !row.opened.release.charts.is_empty() && mode.is_none_or(|mode| mode == Method::Helm);
        uses_helm && (phases.is_empty() || phases.contains(&Phase::ClusterUpgrade))
    }

    fn scenario(&self, row: &Row) -> Result<Arc<Scenario>> {
        let question = self.question;
        let mut step = json!({
            "check": texts(&row.paths)?,
            "name": CHECK_NAME,
            "from": texts(&question.from)?,
            "with": texts(&question.with)?,
            "namespace": question.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE),
            "values": texts(&self.values_of(row))?,
            "set": question.set,
            "allow": question.allow,
            "phases": question.phases,
            "ignoreKubeVersion": question.ignore_kube_version,
        });
        if let Some(mode) = question.mode {
            step["mode"] = json!(mode);
        }
        // matrix.toml's defaults and `setup` are for its scenarios.
        let mut keys = json!({
            "setup": false, "cluster": [{}], "requires": [], "isolation": "cluster", "timeout": "7d",
            "simulateJobs": true, "steps": [step],
        });
        if let Some(file) = &row.own_values {
            keys["axes"] = json!({VALUES_AXIS: [file.display().to_string()]});
        }
        let here = std::env::current_dir().context("no working directory")?;
        let name = row.release.as_deref().unwrap_or(CHECK_NAME);
        Ok(Scenario::of_flags(name, &keys, &here, &self.context.config.root)?)
    }

    /// The arguments that change a row's answer.
    fn words(&self, row: &Row, spell: fn(&Location) -> String) -> Vec<String> {
        let question = self.question;
        let mut words = vec![CHECK_NAME.to_owned()];
        words.extend(locations(&row.paths).iter().map(spell));
        for from in locations(&question.from) {
            if !row.opened.new_since.contains(&from) {
                words.push(format!("--from={}", spell(&from)));
            }
        }
        words.extend(locations(&question.with).iter().map(|with| format!("--with={}", spell(with))));
        let mode = question.mode.and_then(|mode| mode.to_possible_value());
        words.extend(mode.map(|mode| format!("--mode={}", mode.get_name())));
        let namespace = question.namespace.as_ref().filter(|namespace| *namespace != DEFAULT_NAMESPACE);
        words.extend(namespace.map(|namespace| format!("--namespace={namespace}")));
        words.extend(self.values_of(row).iter().map(|file| format!("--values={}", shown(file))));
        words.extend(question.set.iter().map(|setting| format!("--set={setting}")));
        words.extend(question.allow.iter().map(|kind| format!("--allow={}", kind.name())));
        words.extend(question.phases.iter().map(|phase| format!("--phases={}", phase.name())));
        if question.ignore_kube_version {
            words.push("--ignore-kube-version".into());
        }
        words
    }

    fn repro(&self, row: &Row) -> CommandWords {
        CommandWords { leading: self.words(row, Location::with_credentials), trailing: Vec::new() }
    }
}

fn texts(paths: &[PathBuf]) -> Result<Vec<&str>, InputError> {
    let mut texts = Vec::new();
    for path in paths {
        texts.push(path.to_str().ok_or_else(|| InputError::new(format!("the name {} is not UTF-8", shown(path))))?);
    }
    Ok(texts)
}

fn one_chart(option: &str) -> InputError {
    InputError::new(format!("{option} needs a release of one chart")).help("--each makes each chart a release")
}
