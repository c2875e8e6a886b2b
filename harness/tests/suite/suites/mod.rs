//! `suite` and `up`, with real test tools.

mod guards;
mod guide;
mod tools;
mod up;
mod wrapped;

use std::fs;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Project, Ran, repository};

/// Each test of a cell, with its status.
fn tests(cell: &Value) -> Vec<String> {
    let tests = cell["tests"].as_array().unwrap_or_else(|| panic!("no tests in {cell:#}"));
    tests
        .iter()
        .map(|test| format!("{} {}", test["name"].as_str().unwrap(), test["status"].as_str().unwrap()))
        .collect()
}

/// A copy of a small operator's project, with its Makefile and its tests.
fn operator() -> Project {
    let project = Project::new("1.22", "");
    let source = repository().join("harness/tests/data/operator");
    for entry in WalkDir::new(&source).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let copy = project.path("").join(entry.path().strip_prefix(&source).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(entry.path(), copy).unwrap();
    }
    project
}

/// Runs the command with the operator's `tools` on PATH.
fn run(project: &Project, args: &[&str]) -> Ran {
    let path = format!("{}:{}", project.path("tools").display(), std::env::var("PATH").unwrap());
    project.ran(project.command(args).env("PATH", path).output().unwrap())
}
