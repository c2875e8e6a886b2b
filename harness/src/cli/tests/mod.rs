//! `matrix` on clusters that hold nothing, so that what the runner decides is tested in seconds.

mod bisect;
mod claims;
mod exits;
mod pool;
mod project;
mod provider;
mod reruns;
mod variables;

use std::fs;
use std::path::PathBuf;

use clap::Parser;
use kubematrix_core::config::Config;
use kubematrix_core::report;
use kubematrix_core::results::{CellResult, Exit, Results};
use tempfile::TempDir;

use self::provider::{Empty, Tally};
use super::session::Session;
use super::{Cli, Command, Error, matrix};

const PASSES: &str = "steps: [{run: 'true'}]";
const FAILS: &str = "steps: [{run: 'false'}]";

struct Project(TempDir);

struct Ran {
    exit: Exit,
    results: Results,
    clusters: Tally,
}

impl Project {
    fn new(kubernetes: &str, more: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.file("matrix.toml", &format!("kubernetes = [{kubernetes:?}]\nbackends = [\"process\"]\n{more}"));
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, text: &str) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    fn scenario(&self, name: &str, yaml: &str) -> &Self {
        self.file(&format!("scenarios/{name}/scenario.yaml"), yaml)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The error is what `matrix` says of bad input.
    fn try_matrix(&self, out: &str, flags: &[&str]) -> Result<Ran, String> {
        let out = self.path(out);
        let words = [&["kubematrix", "matrix", "--out", out.to_str().unwrap()], flags].concat();
        let Cli { command: Command::Matrix(args), config, .. } = Cli::parse_from(words) else { unreachable!() };
        let config = Config::load(config.as_deref(), self.0.path()).map_err(|error| error.to_string())?;
        let empty = Empty::default();
        let run = matrix::run_in(args, config, |config, _| Ok(Session::with_providers(config, empty.as_process())?));
        let exit = tokio::runtime::Runtime::new().unwrap().block_on(run).map_err(|error| match error {
            Error::Input(errors) => errors[0].to_string(),
            Error::Broken(error) => panic!("{error:#}"),
            Error::Interrupted(_) => panic!("nothing interrupts it"),
        })?;
        let clusters = std::mem::take(&mut *empty.0.lock());
        assert_eq!(clusters.up, 0, "every cluster is taken down");
        Ok(Ran { exit, results: report::read(&out.join("results.json")).unwrap(), clusters })
    }

    fn matrix(&self, flags: &[&str]) -> Ran {
        self.try_matrix("reports", flags).unwrap()
    }
}

fn grid(results: &Results) -> Vec<String> {
    results.cells.iter().map(|cell| format!("{} {} {}", cell.title(), cell.kubernetes, cell.status)).collect()
}

impl Ran {
    fn grid(&self) -> Vec<String> {
        grid(&self.results)
    }

    fn cell(&self, scenario: &str) -> &CellResult {
        self.results.cells.iter().find(|cell| cell.scenario == scenario).unwrap()
    }
}
