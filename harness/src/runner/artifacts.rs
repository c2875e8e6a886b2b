//! What is kept of a cell that did not pass.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use kubematrix_core::redact::KNOWN;
use kubematrix_core::results::CellResult;
use kubematrix_core::{object, redact, text};
use serde_json::Value;
use walkdir::WalkDir;

use crate::cluster::Lease;
use crate::host;
use crate::step::Cell;

const LOG_LIMIT: u64 = 4 << 20;

/// The cell's folder below the output folder. No two cells share one.
pub fn folder(cell: &CellResult) -> String {
    let title = cell.title();
    let name = text::file_name(&title);
    let is_exact = name == title && cell.subject.is_empty();
    let suffix = if is_exact { String::new() } else { format!("-{}", text::digest(title + &cell.subject, 6)) };
    format!("artifacts/{}{suffix}/{}", name.trim_end_matches('_'), cell.kubernetes)
}

/// Removes what an earlier run kept of this cell.
pub fn discard(cell: &CellResult, out: &Path) {
    let _ = fs::remove_dir_all(out.join(folder(cell)));
}

/// Keeps the run's log for a cell that ended in `error`. The cell's message stands even if that cannot be written.
pub fn keep_log(cell: &mut CellResult, out: &Path) {
    let folder = folder(cell);
    let into = out.join(&folder);
    if fs::create_dir_all(&into).and_then(|()| fs::write(into.join("kubematrix.log"), host::log::text())).is_ok() {
        cell.artifacts = Some(folder);
    }
}

pub async fn write(cell: &Cell<'_>, lease: &Lease, into: &Path) -> Result<()> {
    let objects = tokio::time::timeout(Duration::from_secs(20), lease.changed_objects(&cell.namespace))
        .await
        .context("the cluster does not answer");
    let objects = objects.and_then(|objects| objects);
    let listed = objects.as_deref().unwrap_or_default();
    listed.iter().for_each(|object| cell.secrets.learn_object(object));
    let save = |name: &Path, content: &str| {
        let path = into.join(name);
        fs::create_dir_all(path.parent().unwrap_or(into))?;
        // The cluster's logs also tell of the cells that it ran before this one, or beside it.
        let redacted = KNOWN.redact(&cell.secrets.redact(content));
        fs::write(&path, redacted).with_context(|| format!("cannot write {}", path.display()))
    };
    let (events, others): (Vec<&Value>, Vec<&Value>) = listed.iter().partition(|each| object::kind(each) == "Event");
    save("objects.yaml".as_ref(), &as_yaml(cell, &others)?)?;
    save("events.yaml".as_ref(), &as_yaml(cell, &events)?)?;
    for (name, log) in cell.pod_logs(listed).await {
        save(format!("pods/{}.log", text::file_name(&name)).as_ref(), &log)?;
    }
    for name in cell.programs.names() {
        save(
            format!("programs/{}.log", text::file_name(name)).as_ref(),
            &cell.programs.log(name, None).unwrap_or_default().0,
        )?;
    }
    let exported = tempfile::tempdir_in(cell.shell.dir())?;
    lease.cluster.export_logs(exported.path()).await?;
    for entry in WalkDir::new(exported.path()).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let name = Path::new("cluster").join(entry.path().strip_prefix(exported.path())?);
        save(&name, &host::tail_of_file(entry.path(), LOG_LIMIT))?;
    }
    // A cluster that has died has no objects to give, and its logs say why.
    if lease.cluster.fault().await.is_some() { Ok(()) } else { objects.map(drop) }
}

fn as_yaml(cell: &Cell<'_>, objects: &[&Value]) -> Result<String> {
    let mut all = String::new();
    for object in objects {
        let mut object = Value::clone(object);
        redact::mask(&mut object);
        cell.secrets.redact_tree(&mut object);
        all += &format!("---\n{}", serde_yaml::to_string(&object)?);
    }
    Ok(all)
}
