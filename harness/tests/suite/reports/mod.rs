//! Reports, shards, the flags for CI, and what is under ci/.

mod browser;
mod ci;
mod evidence;
mod flags;
mod page;
mod shards;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use kubematrix_core::results::Results;

use crate::support::{Project, repository};

const PASSES: &str = "steps: [{run: 'true'}]";
const FAILS: &str = "steps: [{run: 'echo broken; exit 7'}]";

fn shipped(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// A project with these scenarios and a link to ci/. `more` is added to its matrix.toml.
fn project(kubernetes: &str, more: &str, scenarios: &[(&str, &str)]) -> Project {
    let project = Project::new(kubernetes, more);
    std::os::unix::fs::symlink(repository().join("ci"), project.path("ci")).unwrap();
    for (name, yaml) in scenarios {
        project.scenario(name, yaml);
    }
    project
}

impl Project {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn results(&self, folder: &str) -> Results {
        kubematrix_core::report::read(&self.path(folder).join("results.json")).unwrap()
    }

    /// Each cell as `title version status`.
    fn grid(&self, folder: &str) -> Vec<String> {
        let cells = self.results(folder).cells;
        cells.iter().map(|cell| format!("{} {} {}", cell.title(), cell.kubernetes, cell.status)).collect()
    }

    /// Runs a shell line in the project, with kubematrix on PATH. Returns stdout, then stderr.
    #[track_caller]
    fn shell(&self, exit: i32, line: &str) -> String {
        let programs = Path::new(env!("CARGO_BIN_EXE_kubematrix")).parent().unwrap();
        let output = Command::new("bash")
            .args(["-c", line])
            .current_dir(self.path(""))
            .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
            .env("KUBEMATRIX_SOURCES", "conda-forge")
            .env("NO_COLOR", "1")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(exit), "{line}\n{printed}");
        printed
    }
}
