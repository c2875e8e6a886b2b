//! `kubematrix report`: merges results and renders them, with their history.

use std::path::{Path, PathBuf};

use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::report::{self, HistoryFolder, Merged, PastRun, text};
use kubematrix_core::results::Results;

use super::{Ending, complain, say};

#[derive(clap::Args)]
pub struct Args {
    /// The results.json of each shard or run, or the folder that holds it
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// The folder to write the reports to. It must not hold newer results, unless they are among the input
    #[arg(long, value_name = "DIR", default_value = "reports")]
    out: PathBuf,
    /// A folder of earlier runs to compare with. This run is added to it
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
}

/// What the command has read.
struct Input {
    /// The folder of each results.json.
    folders: Vec<PathBuf>,
    merged: Merged,
    history: Option<HistoryFolder>,
}

pub fn run(args: &Args) -> Ending {
    let out_file = file_of(&args.out);
    let reads_out = args.results.iter().any(|path| is_same(&file_of(path), &out_file));
    let Input { folders, merged, history } = match read(args) {
        Ok(input) => input,
        Err(error) if reads_out => return Err(error.into()),
        Err(error) => {
            report::supersede(&args.out)?;
            return Err(error.into());
        }
    };
    let results = &merged.results;
    let replaced = report::read(&out_file).ok();
    if let Some(replaced) = replaced.as_ref().filter(|replaced| !reads_out && replaced.is_newer_than(results)) {
        let (out, when) = (shown(&args.out), text::moment(replaced.started_at));
        let error = InputError::new(format!("{out} holds newer results than these, from {when}"));
        return Err(error.help("name another folder with --out, or remove its results.json").into());
    }
    if merged.repeated > 0 {
        complain(&format!("note: a cell given more than once counts by its latest verdict ({} were)", merged.repeated));
    }
    for (_, error) in history.iter().flat_map(|history| &history.damaged) {
        complain(&format!("warning: skipping a history file: {error}"));
    }

    report::write_with_history(results, history.as_ref().map_or(&[], |history| &history.runs), &args.out)?;
    if let Some(history) = history.filter(|_| !results.superseded) {
        history.record(&PastRun::of(results))?;
    }
    gather_artifacts(&merged, &folders, replaced.as_ref(), &args.out);
    complain(&format!("reports in {}", shown(&args.out)));
    say(&report::console::summary(results, &args.out, console::colors_enabled()));
    Ok(results.exit())
}

fn read(args: &Args) -> Result<Input, InputError> {
    let (mut inputs, mut folders) = (Vec::new(), Vec::new());
    for file in args.results.iter().map(|path| file_of(path)) {
        folders.push(file.parent().filter(|dir| *dir != "").unwrap_or(Path::new(".")).to_owned());
        let results = report::read(&file)?;
        inputs.push((file, results));
    }
    let merged = report::merge(&inputs)?;
    let history = args.history.as_deref().map(HistoryFolder::read).transpose()?;
    Ok(Input { folders, merged, history })
}

/// Leaves in `out` the artifacts of the merged cells, and none of the results that they replace.
fn gather_artifacts(merged: &Merged, folders: &[PathBuf], replaced: Option<&Results>, out: &Path) {
    let mut wanted = Vec::new();
    for (cell, origin) in merged.results.cells.iter().zip(&merged.origins) {
        wanted.extend(cell.artifacts.as_ref().map(|artifacts| (artifacts, &folders[*origin])));
    }
    for old in replaced.iter().flat_map(|results| &results.cells).filter_map(|cell| cell.artifacts.as_ref()) {
        let source = wanted.iter().find(|(artifacts, _)| *artifacts == old).map(|(_, from)| from.join(old));
        if source.is_none_or(|source| source.exists() && !is_same(&source, &out.join(old))) {
            report::remove_artifacts(old, out);
        }
    }
    for (artifacts, from) in wanted {
        if let Err(error) = report::copy_artifacts(artifacts, from, out) {
            complain(&format!("warning: some artifacts were not copied: {error:#}"));
        }
    }
}

fn file_of(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("results.json") } else { path.into() }
}

fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
