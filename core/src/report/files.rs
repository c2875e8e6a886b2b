//! Reads and writes the output folder and the history folder.

use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use regex::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::history::{self, PastRun};
use super::{Report, badge, html, junit, markdown, test_rows};
use crate::diagnostic::{InputError, Source, shown};
use crate::results::{FORMAT_VERSION, Results};

const STORED_LIMIT: u64 = 2 << 30;
/// Of one scenario. A browser is slow to open more rows.
const TESTS_ON_A_PAGE: usize = 2000;
const FILES: [&str; 5] = ["results.json", "junit.xml", "index.html", "summary.md", "badge.svg"];

/// Writes results.json and everything that is rendered from it. Other files in `dir` are left alone.
pub fn write(results: &Results, dir: &Path) -> anyhow::Result<()> {
    write_with_history(results, &[], dir)
}

pub fn write_with_history(results: &Results, history: &[PastRun], dir: &Path) -> anyhow::Result<()> {
    // First, because the rest can be rendered from it again.
    write_results(results, dir)?;
    render(results, history, dir)
}

fn render(results: &Results, history: &[PastRun], dir: &Path) -> anyhow::Result<()> {
    replace(dir, "junit.xml", &junit::render(results)?)?;
    let shown = test_rows::expand(results, TESTS_ON_A_PAGE);
    let report = Report::new(&shown, history);
    replace(dir, "index.html", &html::render(&report)?)?;
    replace(dir, "summary.md", &markdown::render(&report))?;
    replace(dir, "badge.svg", &badge::render(&report))
}

/// Marks the results in a folder as no longer those of the latest run. results.json keeps its cells.
pub fn supersede(dir: &Path) -> anyhow::Result<()> {
    let path = dir.join("results.json");
    match read(&path) {
        Ok(results) => write(&Results { superseded: true, ..results }, dir),
        Err(_) if !path.is_file() => Ok(()),
        // What cannot be read stays as it is, but what was once rendered from it must not.
        Err(_) => {
            let unknown = Results::begun(String::new(), jiff::Timestamp::UNIX_EPOCH, Vec::new());
            render(&Results { superseded: true, ..unknown }, &[], dir)
        }
    }
}

/// Whether a file is a report, an artifact or a run in a history.
pub fn is_output(path: &Path) -> bool {
    static PAST_RUN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9]{8}T[0-9.]+Z-.*\.json$").expect("the pattern is valid"));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_beside_results = |path: &Path| path.with_file_name("results.json").is_file();
    PAST_RUN.is_match(&name)
        || (FILES.contains(&&*name) && is_beside_results(path))
        || path.ancestors().any(|folder| folder.ends_with("artifacts") && is_beside_results(folder))
}

/// Writes results.json alone.
pub fn write_results(results: &Results, dir: &Path) -> anyhow::Result<()> {
    replace(dir, "results.json", &json(results)?)
}

/// Reads a results.json.
pub fn read(path: &Path) -> Result<Results, InputError> {
    read_stored(path, "a results file", FORMAT_VERSION, |results: &Results| results.format_version)
}

/// Whether a stored name is that of a folder below `artifacts/`.
fn is_artifacts(folder: &Path) -> bool {
    let is_plain = folder.components().all(|part| matches!(part, Component::Normal(_)));
    is_plain && folder.starts_with("artifacts") && folder.components().count() > 1
}

/// Removes a cell's folder of artifacts from an output folder.
pub fn remove_artifacts(folder: &str, dir: &Path) {
    let (Ok(real), Ok(real_dir)) = (dir.join(folder).canonicalize(), dir.canonicalize()) else { return };
    if is_artifacts(folder.as_ref()) && real.starts_with(real_dir.join("artifacts")) {
        // A folder that cannot be changed is reported when the results are written.
        let _ = fs::remove_dir_all(&real);
        let _ = real.parent().map(fs::remove_dir);
    }
}

/// Copies a cell's folder of artifacts from one output folder to another, if the first has it.
pub fn copy_artifacts(folder: &str, from: &Path, to: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(is_artifacts(folder.as_ref()), "`{folder}` is not a folder under artifacts/");
    let (source, target) = (from.join(folder), to.join(folder));
    let Ok(real_source) = source.canonicalize() else { return Ok(()) };
    anyhow::ensure!(real_source.starts_with(from.canonicalize()?), "`{folder}` leads out of {}", shown(from));
    if target.canonicalize().is_ok_and(|target| target == real_source) {
        return Ok(());
    }
    for entry in walkdir::WalkDir::new(&source) {
        let entry = entry?;
        let copy = target.join(entry.path().strip_prefix(&source)?);
        if entry.path() == source || entry.file_type().is_dir() {
            fs::create_dir_all(&copy)
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &copy).map(drop)
        } else {
            continue;
        }
        .with_context(|| format!("cannot write {}", shown(&copy)))?;
    }
    Ok(())
}

/// A folder with one file per run.
pub struct HistoryFolder {
    dir: PathBuf,
    pub runs: Vec<PastRun>,
    /// The files that could not be read. They stay as they are.
    pub damaged: Vec<(PathBuf, InputError)>,
}

impl HistoryFolder {
    /// A folder that does not exist yet is an empty history.
    pub fn read(dir: &Path) -> Result<Self, InputError> {
        let mut folder = Self { dir: dir.into(), runs: Vec::new(), damaged: Vec::new() };
        let listing = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = match listing {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            listing => listing.map_err(|error| InputError::new(format!("cannot read {}: {error}", shown(dir))))?,
        };
        paths.sort();
        for path in paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == "json")) {
            match read_run(&path) {
                Ok(run) => folder.runs.push(run),
                Err(error) => folder.damaged.push((path, error)),
            }
        }
        Ok(folder)
    }

    /// Adds a run, or replaces what an earlier report of the same run recorded.
    pub fn record(&self, run: &PastRun) -> anyhow::Result<()> {
        let plan: String = run.plan_id.chars().filter(char::is_ascii_alphanumeric).take(12).collect();
        let mut stem = format!("{}-{plan}", run.started_at.strftime("%Y%m%dT%H%M%S%.fZ"));
        while self.damaged.iter().any(|(path, _)| path.file_stem().is_some_and(|it| *it == *stem)) {
            stem.push_str("-again");
        }
        replace(&self.dir, &format!("{stem}.json"), &json(run)?)
    }
}

fn read_run(path: &Path) -> Result<PastRun, InputError> {
    let run = read_stored(path, "a history file", history::FORMAT_VERSION, |run: &PastRun| run.format_version)?;
    match run.damaged_row() {
        Some(title) => Err(InputError::new(format!("{}: the row {title:?} is not a status per column", shown(path)))),
        None => Ok(run),
    }
}

fn read_stored<T: DeserializeOwned>(
    path: &Path,
    what: &str,
    newest_format: u32,
    format_of: fn(&T) -> u32,
) -> Result<T, InputError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Header {
        format_version: u32,
    }

    let source = Source::read(path, STORED_LIMIT)?;
    let stored = parse(&source, what);
    let format = match &stored {
        Ok(stored) => format_of(stored),
        // A newer format need not parse as this one.
        Err(_) => parse::<Header>(&source, what)?.format_version,
    };
    if format > newest_format {
        let message =
            format!("{} has formatVersion {format}, but this release reads up to {newest_format}", shown(path));
        return Err(InputError::new(message).help("a newer kubematrix wrote it; upgrade this one"));
    }
    stored
}

fn parse<T: DeserializeOwned>(source: &Arc<Source>, what: &str) -> Result<T, InputError> {
    serde_json::from_str(&source.text).map_err(|error| {
        let lines = source.text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        source.span_at(at).error(format!("this is not {what}: {error}"))
    })
}

fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// A reader sees the old file or the new one, never a part.
fn replace(dir: &Path, name: &str, text: &str) -> anyhow::Result<()> {
    let attempt = || {
        fs::create_dir_all(dir)?;
        // Made like any other file: a temporary file's own mode would hide the report from a web server.
        let mut file = tempfile::Builder::new().make_in(dir, |path| fs::File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(dir.join(name)).map_err(|failure| failure.error)
    };
    attempt().map(drop).with_context(|| format!("cannot write {}", shown(&dir.join(name))))
}
