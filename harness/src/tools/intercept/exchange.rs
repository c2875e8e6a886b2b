//! The folder through which a `suite` step and the programs that stand in for it tell each other things.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use kubematrix_core::suite::ToolCall;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const SETTINGS: &str = "settings.json";
const CALL_RECORD: &str = "call.json";

pub struct Exchange {
    dir: PathBuf,
    pub settings: Settings,
}

/// What the step tells all its programs.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// That of the cell's cluster.
    pub kubeconfig: Value,
    pub server: String,
    pub kubectl: PathBuf,
    pub audit_log: Option<PathBuf>,
    pub nodes: Vec<String>,
    /// The names of the tests to run; none for all.
    pub wanted: Vec<String>,
    /// The step's time limit.
    pub seconds: u64,
    pub envtest: bool,
}

/// What a program has the step know.
#[derive(Serialize, Deserialize)]
pub enum Note {
    /// `who` was aimed at a server that was not known to be this cell's.
    Elsewhere {
        who: String,
        server: String,
    },
    /// This version's API server was started for the suite, on these ports of the loopback.
    ServerStarted {
        ports: Vec<u16>,
    },
    /// `kubectl proxy` leads from this port to the cell's cluster.
    Proxy {
        port: u16,
    },
    /// A file that may get the cluster's credentials, with a copy of what it held.
    SetAside {
        file: PathBuf,
        backup: Option<PathBuf>,
    },
    Caveat(String),
    /// Why the suite cannot pass.
    Fault(String),
}

/// What only the step can do.
#[derive(Serialize, Deserialize)]
pub enum Ask {
    /// Where this version's control plane is, which may have to be downloaded first.
    Programs,
    LoadImage(String),
    LoadArchive(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Programs {
        etcd: PathBuf,
        apiserver: PathBuf,
    },
    /// With what to tell the suite.
    Done(String),
    Refused(String),
}

/// A name that no other process has, and that sorts by time.
fn new_name() -> String {
    format!("{:020}-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos(), std::process::id())
}

/// A reader sees all of the file or none of it.
fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.persist(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(serde_json::from_slice(&bytes)?)
}

impl Exchange {
    pub fn create(dir: &Path, settings: Settings) -> Result<Self> {
        for folder in ["asks", "calls", "kind", "notes", "reports"] {
            fs::create_dir(dir.join(folder))?;
        }
        write(&dir.join(SETTINGS), &settings)?;
        Ok(Self { dir: dir.into(), settings })
    }

    pub(super) fn open(dir: &Path) -> Result<Self> {
        Ok(Self { dir: dir.into(), settings: read(&dir.join(SETTINGS))? })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder that is first on the suite's `PATH`.
    pub(super) fn bin(&self) -> PathBuf {
        self.dir.join("bin")
    }

    /// `$REPORT_DIR`.
    pub fn report_dir(&self) -> PathBuf {
        self.dir.join("reports")
    }

    /// The suite's own copy, since it may change it.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// What a subfolder holds, the oldest first, less the files that are still being written.
    pub(super) fn entries(&self, folder: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for entry in self.dir.join(folder).read_dir().into_iter().flatten().flatten() {
            if !entry.file_name().to_string_lossy().starts_with('.') {
                paths.push(entry.path());
            }
        }
        paths.sort();
        paths
    }

    /// Returns the note's file. Removing that takes it back.
    pub fn note(&self, note: &Note) -> Result<PathBuf> {
        let path = self.dir.join("notes").join(new_name());
        write(&path, note)?;
        Ok(path)
    }

    pub fn notes(&self) -> Vec<Note> {
        self.entries("notes").iter().filter_map(|path| read(path).ok()).collect()
    }

    /// Waits for the step's answer.
    pub(super) fn ask(&self, ask: &Ask) -> Result<Answer> {
        let question = self.dir.join("asks").join(new_name()).with_extension("ask");
        write(&question, ask)?;
        let answer = question.with_extension("answer");
        while !answer.exists() {
            ensure!(self.dir.exists(), "the suite's step has ended");
            std::thread::sleep(Duration::from_millis(20));
        }
        read(&answer)
    }

    /// The oldest question that has no answer, with its file.
    pub fn next_ask(&self) -> Option<(PathBuf, Ask)> {
        let is_open = |path: &PathBuf| !path.with_extension("answer").exists();
        let question = self.entries("asks").into_iter().find(is_open)?;
        let ask = read(&question).ok()?;
        Some((question, ask))
    }

    pub fn answer(&self, question: &Path, answer: &Answer) -> Result<()> {
        write(&question.with_extension("answer"), answer)
    }

    pub(super) fn new_call_folder(&self) -> Result<PathBuf> {
        let folder = self.dir.join("calls").join(new_name());
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    pub(super) fn save_call(&self, call: &ToolCall) -> Result<()> {
        write(&call.folder.join(CALL_RECORD), call)
    }

    pub(super) fn call_in(&self, folder: &Path) -> Result<ToolCall> {
        read(&folder.join(CALL_RECORD))
    }

    /// The calls of test tools, in the order in which they began.
    pub fn calls(&self) -> Vec<ToolCall> {
        self.entries("calls").iter().filter_map(|folder| self.call_in(folder).ok()).collect()
    }

    pub fn audit_length(&self) -> u64 {
        let data = self.settings.audit_log.as_ref().and_then(|log| log.metadata().ok());
        data.map_or(0, |data| data.len())
    }

    /// Keeps a copy of a file that the cluster's credentials may be written to, for [`Self::put_back`].
    pub fn set_aside(&self, file: &Path) -> Result<()> {
        let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
        let backup = file.is_file().then(|| self.dir.join(format!("backup-{}", new_name())));
        if let Some(backup) = &backup {
            fs::copy(&file, backup).with_context(|| format!("cannot read {}", file.display()))?;
        }
        self.note(&Note::SetAside { file, backup }).map(drop)
    }

    /// Undoes what has been done to those files, if they are gone or lead to the cell's cluster.
    fn put_back(&self) {
        for note in self.notes().into_iter().rev() {
            let Note::SetAside { file, backup } = note else { continue };
            let is_ours = fs::read_to_string(&file).is_ok_and(|text| self.is_mentioned_in(&text));
            let is_unchanged = backup.as_ref().is_some_and(|backup| fs::read(backup).ok() == fs::read(&file).ok());
            match backup {
                Some(backup) if !is_unchanged && (is_ours || !file.exists()) => _ = fs::copy(backup, &file),
                None if is_ours => _ = fs::remove_file(&file),
                _ => {}
            }
        }
    }
}

/// The step's own end of an exchange. However the step ends, it leaves no credentials in the user's folders.
pub struct OwnExchange(pub Exchange);

impl Drop for OwnExchange {
    fn drop(&mut self) {
        self.0.put_back();
    }
}
