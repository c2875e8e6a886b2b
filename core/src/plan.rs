//! The cells of a run. A plan depends only on the input, so every machine makes the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use indexmap::IndexSet;
use serde_json::json;
use walkdir::{DirEntry, WalkDir};

use crate::config::Config;
use crate::diagnostic::InputError;
use crate::discover::{self, Found};
use crate::redact::{MASK, Redactor, is_secret_name};
use crate::results::{CellResult, Shard};
use crate::scenario::{Name, Overrides, Scenario, Shared, Situation, Variant};
use crate::text;
use crate::version::Wanted;

const CELL_LIMIT: usize = 100_000;

pub struct Plan {
    /// A digest of the cells of the whole plan, also in a shard; then, after a `-`, one of the `--var` values if any.
    pub id: String,
    /// A digest of what the scenarios of the whole plan say.
    pub content_id: String,
    /// Whether the project has scenarios, or values of an axis, that were not chosen.
    pub filtered: bool,
    /// What is legal in the input, but probably not meant.
    pub warnings: Vec<InputError>,
    /// How many scenarios were read.
    pub scenarios: usize,
    /// By scenario, then axes, then version.
    pub cells: Vec<Cell>,
    pub setup: Option<Arc<Variant>>,
}

#[derive(Clone)]
pub struct Cell {
    pub variant: Arc<Variant>,
    pub kubernetes: Wanted,
    pub optional: bool,
    /// What is asked, beyond the scenario's name and axes. A result stands only for one with the same subject.
    pub subject: String,
    /// The command that made the scenario; none if a file holds it.
    pub command: Option<CommandWords>,
    /// The next minor, to which `check` may upgrade the cell's cluster.
    pub hop: Option<Wanted>,
    content_id: Arc<str>,
}

/// The words of a command that makes its own scenarios. A repro line has the flags for the cluster between the two.
#[derive(Clone, Debug, Default)]
pub struct CommandWords {
    /// Such as `check`, `chart`, `--from=old`.
    pub leading: Vec<String>,
    /// Such as `--`, `go`, `test`.
    pub trailing: Vec<String>,
}

/// A scenario that a command has made from its arguments.
#[derive(Clone)]
pub struct GeneratedRow {
    pub scenario: Arc<Scenario>,
    pub versions: Vec<Wanted>,
    /// The arguments that change the answer, as a shell line that is the same on every machine. The plan takes the
    /// secrets out.
    pub subject: String,
    pub command: CommandWords,
}

/// What to plan.
pub struct Selection<'a> {
    pub scenarios: &'a Found,
    /// If there are any, a scenario needs one of them.
    pub tags: &'a [String],
    pub versions: &'a [Wanted],
    pub overrides: &'a Overrides,
}

impl<'a> Selection<'a> {
    fn unnamed(versions: &'a [Wanted], overrides: &'a Overrides) -> Self {
        static NONE: LazyLock<Found> = LazyLock::new(Found::new);
        Self { scenarios: &NONE, tags: &[], versions, overrides }
    }
}

impl Cell {
    /// Whether the scenario's `kubernetes` allows this version, or some patch of it.
    pub fn may_apply(&self) -> bool {
        self.variant.kubernetes.as_ref().is_none_or(|range| range.overlaps(self.kubernetes))
    }

    pub fn unrun(&self) -> CellResult {
        let result = CellResult::unrun(&self.variant.scenario.name, self.kubernetes, self.variant.shown_axes());
        let content_id = Some(self.content_id.to_string());
        CellResult { subject: self.subject.clone(), hop: self.hop, optional: self.optional, content_id, ..result }
    }
}

impl Plan {
    /// Reads and checks every selected scenario. It returns the first mistake in each that has one.
    pub fn new(config: &Config, selection: &Selection<'_>) -> Result<Self, Vec<InputError>> {
        let mut errors = Vec::new();
        let loaded = selection.scenarios.iter().map(|(name, file)| Scenario::load(name, file, &config.root));
        let mut scenarios: Vec<_> =
            loaded.filter_map(|loaded| loaded.map_err(|error| errors.push(error)).ok()).collect();
        for tag in selection.tags {
            let known = || scenarios.iter().flat_map(|scenario| scenario.tags());
            if errors.is_empty() && !known().any(|known| known == tag) {
                errors.push(InputError::new(format!("no scenario has the tag `{tag}`")).suggest(tag, known()));
            }
        }
        scenarios.retain(|scenario| {
            selection.tags.is_empty() || scenario.tags().iter().any(|tag| selection.tags.contains(tag))
        });
        Self::of(config, selection, &scenarios, errors)
    }

    /// The plan of a scenario that is not one of the project's, and is all that there is to run.
    pub fn of_one(
        config: &Config,
        scenario: Arc<Scenario>,
        versions: &[Wanted],
        overrides: &Overrides,
    ) -> Result<Self, Vec<InputError>> {
        let selection = Selection { scenarios: &Found::new(), tags: &[], versions, overrides };
        Ok(Self { filtered: false, warnings: Vec::new(), ..Self::of(config, &selection, &[scenario], Vec::new())? })
    }

    /// The plan of scenarios that are not the project's, and are all that there is to run.
    pub fn generated(config: &Config, rows: &[GeneratedRow], overrides: &Overrides) -> Result<Self, Vec<InputError>> {
        let mut plan = Self::of(config, &Selection::unnamed(&[], overrides), &[], Vec::new())?;
        for row in rows {
            let selection = Selection::unnamed(&row.versions, overrides);
            let of_row = Self::of(config, &selection, std::slice::from_ref(&row.scenario), Vec::new())?;
            let subject = of_row.cells.first().map(|cell| without_secrets(&row.subject, &cell.variant));
            let subject = subject.unwrap_or_default();
            for cell in of_row.cells {
                plan.cells.push(Cell { subject: subject.clone(), command: Some(row.command.clone()), ..cell });
            }
        }
        let (id, content_id) = ids(None, &plan.cells, overrides);
        // `check .` is another question in another folder. Shards of it may run in folders of any name.
        for cell in &mut plan.cells {
            let folder = folder_in_project(config, &cell.variant.scenario.dir);
            if !folder.as_os_str().is_empty() {
                cell.subject += &format!(" in {}/", folder.display());
            }
            if let Some(path) = unusual_config(config) {
                cell.subject += &format!(" under {}", path.display());
            }
        }
        Ok(Self { id, content_id, filtered: false, warnings: Vec::new(), scenarios: rows.len(), ..plan })
    }

    fn of(
        config: &Config,
        selection: &Selection<'_>,
        scenarios: &[Arc<Scenario>],
        mut errors: Vec<InputError>,
    ) -> Result<Self, Vec<InputError>> {
        let rows = scenarios.iter().map(|scenario| scenario.variant_count(selection.overrides).unwrap_or(0));
        if rows.fold(0, usize::saturating_add).saturating_mul(selection.versions.len().max(1)) > CELL_LIMIT {
            return Err(vec![InputError::new(format!("the matrix has more than the limit of {CELL_LIMIT} cells"))]);
        }
        let notes = Arc::default();
        let shared = config.shared(&notes);
        let setup = Scenario::setup(&shared, selection.overrides).map_err(|error| errors.push(error)).ok().flatten();
        let of_setup = setup.iter().map(|setup| content_id(config, &setup.scenario, ""));
        let common: String = of_setup.chain([config.content()]).collect();
        let mut cells = Vec::new();
        for scenario in scenarios {
            match cells_of(config, &shared, selection, scenario, &common) {
                Ok(more) => cells.extend(more),
                Err(error) => errors.push(error),
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        let (id, content_id) = ids(unusual_config(config).as_deref(), &cells, selection.overrides);

        let known = discover::all(config).unwrap_or_default();
        let has_all = known.values().all(|file| scenarios.iter().any(|scenario| scenario.file() == file));
        let is_narrowed = |scenario: &Arc<Scenario>| {
            scenario.variant_count(selection.overrides).ok() != scenario.variant_count(&Overrides::new()).ok()
        };
        let filtered = !has_all || scenarios.iter().any(is_narrowed);
        let mut warnings = discover::near_misses(config).unwrap_or_default();
        let is_a_scenario = |file: &Path| scenarios.iter().any(|scenario| scenario.file() == file);
        if !scenarios.iter().any(is_narrowed) {
            warnings.extend(notes.warnings(|file| has_all || is_a_scenario(file)));
        } else {
            warnings.extend(notes.warnings(|_| false));
        }
        Ok(Self { id, content_id, filtered, warnings, scenarios: scenarios.len(), cells, setup: setup.map(Arc::new) })
    }

    /// Keeps only the cells of one shard.
    pub fn keep_shard(&mut self, wanted: Shard) {
        let versions: Vec<Wanted> = self.cells.iter().map(|cell| cell.kubernetes).collect();
        let mut shards = shard(&versions, wanted.count).into_iter();
        self.cells.retain(|_| shards.next() == Some(wanted.index));
    }
}

/// The path of a folder from the top of its repository or from matrix.toml. With neither, it has only its own name.
fn folder_in_project<'a>(config: &Config, dir: &'a Path) -> &'a Path {
    let repository = dir.ancestors().find(|folder| folder.join(".git").exists());
    let top = repository.or(config.path.as_ref().map(|_| config.root.as_path()));
    let below_top = top.and_then(|top| dir.strip_prefix(top).ok());
    below_top.unwrap_or(Path::new(dir.file_name().unwrap_or_default()))
}

/// The configuration's path in the project, unless it is the matrix.toml at its top. Each asks questions of its own.
fn unusual_config(config: &Config) -> Option<PathBuf> {
    let path = folder_in_project(config, &config.root).join(config.path.as_ref()?.file_name()?);
    (path != Path::new("matrix.toml")).then_some(path)
}

fn without_secrets(subject: &str, variant: &Variant) -> String {
    let secrets = Redactor::of_a_cell();
    variant.teach_secrets(&secrets);
    match shlex::split(subject) {
        Some(words) => secrets.command_line(&words.iter().map(|word| veiled(word, &secrets)).collect::<Vec<_>>()),
        None => secrets.redact(subject),
    }
}

/// Only rendering shows whether a value of `--set` goes into a Secret, and a subject is stored before that. So a value
/// that is not known to be secret stands as a few digits of its digest, which tell it from others.
fn veiled(word: &str, secrets: &Redactor) -> String {
    let Some(settings) = word.strip_prefix("--set=") else { return word.into() };
    let mut parts = Vec::new();
    for setting in settings.split(',') {
        let (name, value) = setting.split_at(setting.find('=').map_or(0, |at| at + 1));
        let is_masked_anyway = is_secret_name(name.trim_end_matches('=')) || secrets.redact(value) != value;
        let is_plain = value.len() < 4 || ["true", "false", "null"].contains(&value);
        parts.push(match is_masked_anyway || is_plain {
            true => setting.to_owned(),
            false => format!("{name}@{}", text::digest(value, 4)),
        });
    }
    format!("--set={}", parts.join(","))
}

/// The part of a plan's id that stands for its `--var` values.
pub(crate) fn variables_of(id: &str) -> Option<&str> {
    id.rsplit_once('-').map(|(_, digest)| digest)
}

/// The `id` and the `content_id` of a plan.
fn ids(config: Option<&Path>, cells: &[Cell], overrides: &Overrides) -> (String, String) {
    let mut keys = Vec::from_iter(config.map(|path| json!(path.to_string_lossy())));
    for cell in cells {
        let (name, axes) = (&cell.variant.scenario.name, cell.variant.shown_axes());
        keys.push(json!([name, axes, cell.kubernetes]));
        keys.extend((!cell.subject.is_empty()).then(|| json!(cell.subject)));
    }
    let mut id = text::digest(json!(keys).to_string(), 16);
    let mut variables = BTreeMap::new();
    for (Name(name), value) in overrides {
        if !cells.iter().all(|cell| cell.variant.axes.contains_key(name)) {
            // A digest of a password would let one guess it.
            variables.insert(name, if is_secret_name(name) { MASK } else { value });
        }
    }
    if !variables.is_empty() {
        id += &format!("-{}", text::digest(json!(variables).to_string(), 6));
    }
    let contents: IndexSet<&str> = cells.iter().map(|cell| &*cell.content_id).collect();
    (id, text::digest(contents.into_iter().collect::<String>(), 16))
}

/// `common` is the content that every scenario shares.
fn cells_of(
    config: &Config,
    shared: &Shared<'_>,
    selection: &Selection<'_>,
    scenario: &Arc<Scenario>,
    common: &str,
) -> Result<Vec<Cell>, InputError> {
    let variants: Vec<_> = scenario.variants(shared, selection.overrides)?.into_iter().map(Arc::new).collect();
    // Taken before the versions are compiled for, so that it is the same whichever of them are chosen.
    let content_id: Arc<str> = content_id(config, scenario, common).into();
    let mut cells = Vec::new();
    for variant in variants {
        for &kubernetes in selection.versions {
            let optional = config.is_optional(kubernetes);
            let cell = Cell {
                variant: variant.clone(),
                kubernetes,
                optional,
                subject: String::new(),
                command: None,
                hop: None,
                content_id: content_id.clone(),
            };
            if cell.may_apply() {
                variant.compile(Situation { kubernetes: Some(kubernetes), backend: None })?;
            }
            cells.push(cell);
        }
    }
    Ok(cells)
}

/// A digest of the scenario's file and of the manifests, charts, steps and scripts that it names.
fn content_id(config: &Config, scenario: &Scenario, common: &str) -> String {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut digests = BTreeSet::new();
    for path in scenario.files.content() {
        let entries = WalkDir::new(path).into_iter().filter_entry(is_shown).flatten();
        for file in entries.map(DirEntry::into_path).filter(|file| file.is_file()) {
            // Only what lies inside the project has the same name on every machine.
            let name = file.strip_prefix(&config.root).unwrap_or(Path::new("")).display();
            digests.insert(format!("{name} {}", text::digest(std::fs::read(&file).unwrap_or_default(), 32)));
        }
    }
    // What a command's scenario says is its subject, and may hold a secret.
    let written = if scenario.file().is_file() { scenario.text() } else { "" };
    text::digest(json!([common, written, digests]).to_string(), 16)
}

/// The shard, from 1 to `count`, of each cell, given the cells' versions. A version is split only if there are more
/// shards than versions, since each shard that has a part of it must boot it.
pub fn shard(cells: &[Wanted], count: u32) -> Vec<u32> {
    let mut versions = cells.to_vec();
    versions.sort();
    versions.dedup();
    let first_shard = |version: usize| version as u64 * u64::from(count) / versions.len() as u64;
    let mut dealt = vec![0; versions.len()];
    let deal = |cell: &Wanted| {
        let version = versions.partition_point(|other| other < cell);
        let width = (first_shard(version + 1) - first_shard(version)).max(1);
        dealt[version] += 1;
        (first_shard(version) + (dealt[version] - 1) % width) as u32 + 1
    };
    cells.iter().map(deal).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_command_in_another_folder_has_another_subject_and_the_same_plan() {
        let project = tempfile::tempdir().unwrap();
        std::fs::create_dir(project.path().join(".git")).unwrap();
        let plan_in = |folder: &str| {
            let dir = project.path().join(folder);
            let scenario = Scenario::of_flags("check", &json!({"steps": [{"run": "true"}]}), &dir, &dir).unwrap();
            let subject = ". --set=password=marmot".into();
            let row =
                GeneratedRow { scenario, versions: vec![Wanted::minor(22)], subject, command: Default::default() };
            Plan::generated(&Config::without_file(&dir), &[row], &Overrides::new()).unwrap()
        };
        let (top, below) = (plan_in(""), plan_in("charts/web"));
        assert_eq!(top.cells[0].subject, r#". --set=password="${PASSWORD:?}""#);
        assert_eq!(below.cells[0].subject, format!("{} in charts/web/", top.cells[0].subject));
        assert_eq!(top.id, below.id);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_cell_is_in_exactly_one_shard(
            minors in prop::collection::vec(12..37u32, 0..200),
            count in prop_oneof![1..40u32, 1..=u32::MAX],
        ) {
            let cells: Vec<Wanted> = minors.into_iter().map(Wanted::minor).collect();
            let shards = shard(&cells, count);
            prop_assert_eq!(shards.len(), cells.len());
            prop_assert!(shards.iter().all(|shard| (1..=count).contains(shard)));

            let versions: std::collections::BTreeSet<_> = cells.iter().collect();
            let boots: std::collections::BTreeSet<_> = cells.iter().zip(&shards).collect();
            if count as usize <= versions.len() {
                prop_assert_eq!(boots.len(), versions.len(), "a version was split although it need not be");
            }
        }
    }
}
