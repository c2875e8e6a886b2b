//! A project in a temporary folder, and the `kubematrix` command run on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub struct Project(TempDir);

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// results.json, or null.
    pub results: Value,
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

impl Project {
    /// A project that runs on `process`. `more` is added to its matrix.toml.
    pub fn new(kubernetes: &str, more: &str) -> Self {
        let project = Self(tempfile::Builder::new().prefix("a project ").tempdir().unwrap());
        fs::create_dir(project.path("tmp")).unwrap();
        project.file("matrix.toml", format!("kubernetes = [{kubernetes:?}]\nbackends = [\"process\"]\n{more}"));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn scenario(&self, name: &str, yaml: &str) -> &Self {
        self.file(&format!("scenarios/{name}/scenario.yaml"), yaml)
    }

    /// The command, with its temporary files in the project's `tmp`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubematrix"));
        command.args(args).current_dir(self.0.path()).env("TMPDIR", self.path("tmp")).env("NO_COLOR", "1");
        command.env("KUBEMATRIX_SOURCES", "conda-forge");
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.ran(self.command(args).output().unwrap())
    }

    pub fn ran(&self, output: Output) -> Ran {
        let results = fs::read(self.path("reports/results.json")).map(|bytes| serde_json::from_slice(&bytes).unwrap());
        Ran {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            results: results.unwrap_or_default(),
        }
    }

    /// The ids of the processes that work in this project's folder, as all that a run starts do.
    pub fn processes(&self) -> Vec<String> {
        let all = fs::read_dir("/proc").unwrap().flatten();
        let inside = |entry: &fs::DirEntry| {
            fs::read_link(entry.path().join("cwd")).is_ok_and(|dir| dir.starts_with(self.0.path()))
        };
        all.filter(inside).map(|entry| entry.file_name().to_string_lossy().into()).collect()
    }

    pub fn temporary_files(&self) -> usize {
        fs::read_dir(self.path("tmp")).unwrap().count()
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        eventually("every process ends", || self.processes().is_empty());
        let left = walkdir::WalkDir::new(self.path("tmp")).min_depth(1).into_iter().flatten();
        assert_eq!(left.map(|entry| entry.into_path()).collect::<Vec<_>>(), [] as [PathBuf; 0]);
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    pub fn cells(&self) -> &[Value] {
        self.results["cells"].as_array().unwrap_or_else(|| panic!("no results:\n{}", self.stderr))
    }

    /// The first cell of a scenario.
    #[track_caller]
    pub fn cell(&self, scenario: &str) -> &Value {
        self.cells().iter().find(|cell| cell["scenario"] == scenario).unwrap()
    }

    #[track_caller]
    pub fn has(&self, scenario: &str, status: &str, message: &str) -> &Self {
        let cell = self.cell(scenario);
        assert!(cell["status"] == status && cell["message"].as_str().unwrap().contains(message), "{cell:#}");
        self
    }

    #[track_caller]
    pub fn assert_no_warning(&self) {
        for cell in self.cells() {
            assert!(cell["warnings"].as_array().is_none_or(Vec::is_empty), "{cell:#}");
        }
    }

    pub fn boots(&self) -> usize {
        self.stderr.matches(" booting ").count()
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(400), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A release's programs, from the cache or conda-forge.
pub fn binaries(minor: u32) -> kubematrix::store::Binaries {
    let bars = indicatif::MultiProgress::with_draw_target(indicatif::ProgressDrawTarget::hidden());
    let store = kubematrix::store::Store::from_env(bars).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let located = store.locate(kubematrix_core::version::Wanted::minor(minor), None).await.unwrap();
        store.binaries(&located).await.unwrap()
    })
}
