//! Meets pytest through a plugin, which it finds on `PYTHONPATH` whichever interpreter or environment it runs in.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use kubematrix_core::suite::CALL_OUTPUT;
use kubematrix_core::suite::tools::Tool;
use serde_json::{Map, json};

use super::install::Variables;
use super::{Exchange, become_program, call};

pub(super) const BEGIN_ROLE: &str = "pytest-begin";
pub(super) const END_ROLE: &str = "pytest-end";
const MODULE: &str = "kubematrix_suite";

fn plugin_dir(exchange: &Exchange) -> PathBuf {
    exchange.dir().join("python")
}

/// The user's folders, and then ours.
fn search_path(exchange: &Exchange, theirs: Option<OsString>) -> Result<OsString> {
    let ours = plugin_dir(exchange);
    let mut folders: Vec<PathBuf> = theirs.iter().filter(|it| !it.is_empty()).flat_map(std::env::split_paths).collect();
    if !folders.contains(&ours) {
        folders.push(ours);
    }
    Ok(std::env::join_paths(folders)?)
}

/// The plugin is laid out as an installed package. If a wrapper drops it from the path, pytest then runs without it,
/// where naming it in `PYTEST_PLUGINS` would be an error.
pub(super) fn install(exchange: &Exchange, inherited: impl Fn(&str) -> Option<OsString>) -> Result<Variables> {
    let dir = plugin_dir(exchange);
    let package = dir.join(format!("{MODULE}-1.dist-info"));
    fs::create_dir_all(&package)?;
    fs::write(package.join("METADATA"), format!("Metadata-Version: 2.1\nName: {MODULE}\nVersion: 1\n"))?;
    fs::write(package.join("entry_points.txt"), format!("[pytest11]\n{MODULE}={MODULE}\n[tox]\n{MODULE}={MODULE}\n"))?;
    fs::write(dir.join(format!("{MODULE}.py")), include_str!("plugin.py"))?;
    let settings = json!({
        "begin": exchange.words_for(BEGIN_ROLE)?,
        "end": exchange.words_for(END_ROLE)?,
        "wanted": exchange.settings.wanted,
    });
    fs::write(dir.join("settings.json"), settings.to_string())?;
    Ok(vec![("PYTHONPATH", search_path(exchange, inherited("PYTHONPATH"))?), ("PYTHONDONTWRITEBYTECODE", "1".into())])
}

/// The `python` on `PATH`. Makefiles often set `PYTHONPATH` anew.
pub(super) fn interpreter(exchange: &Exchange, program: &Path, args: &[OsString]) -> Result<i32> {
    let path = search_path(exchange, std::env::var_os("PYTHONPATH"))?;
    become_program(Command::new(program).args(args).env("PYTHONPATH", path))
}

/// The `pytest` on `PATH`.
pub(super) fn pytest(exchange: &Exchange, script: &Path, args: &[OsString]) -> Result<i32> {
    let mut words: Vec<OsString> = Vec::new();
    if std::env::var_os("PYTEST_DISABLE_PLUGIN_AUTOLOAD").is_some_and(|value| !value.is_empty()) {
        words.extend(["-p".into(), MODULE.into()]);
    }
    words.extend_from_slice(args);
    // pipx starts its scripts so, which keeps all of PYTHONPATH from them.
    let first_line = BufReader::new(fs::File::open(script)?).lines().next().and_then(Result::ok).unwrap_or_default();
    match first_line.strip_prefix("#!").and_then(|line| line.strip_suffix(" -E")) {
        Some(python) => {
            become_program(Command::new(python).arg(script).args(words).env("PYTHONPATH", plugin_dir(exchange)))
        }
        None => interpreter(exchange, script, &words),
    }
}

/// The plugin calls this when pytest starts, and reads from the output where it writes and which variables it sets.
pub(super) fn begin(exchange: &Exchange) -> Result<()> {
    call::check_aim(exchange, Tool::Pytest)?;
    let call = call::begin(exchange, Tool::Pytest)?;
    let mut variables = Map::new();
    for (name, value) in call::variables(exchange, &call) {
        variables.insert(name.into(), value.to_string_lossy().into());
    }
    println!("{}", json!({"folder": call.folder, "events": call.folder.join(CALL_OUTPUT), "variables": variables}));
    Ok(())
}

/// The plugin calls this when pytest ends.
pub(super) fn end(exchange: &Exchange, args: &[String]) -> Result<()> {
    let [folder, code, own_files @ ..] = args else { bail!("a call's folder and its exit code are needed") };
    let mut call = exchange.call_in(folder.as_ref())?;
    call.own_files = own_files.iter().map(PathBuf::from).collect();
    call::end(exchange, call, code.parse()?).map(drop)
}
