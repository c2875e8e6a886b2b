//! Writes the programs and files that meet a suite's tools, and gives the environment that leads to them.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kubematrix_core::suite::tools::Tool;
use kubematrix_core::text::shell_line;

use super::{Exchange, SUBCOMMAND, envtest, go, python};

/// Each of the suite's processes has the exchange's folder in this variable.
pub const MARK_VARIABLE: &str = "KUBEMATRIX_SUITE";
/// These are stood in for only if they are there, since a Makefile installs what `command -v` does not find.
const IF_INSTALLED: [&str; 9] =
    ["go", "ginkgo", "kubectl-kuttl", "kuttl", "chainsaw", "pytest", "py.test", "python", "python3"];
/// Programs that run the program which a later word names.
const LAUNCHERS: [&str; 3] = ["env", "nice", "timeout"];

pub type Variables = Vec<(&'static str, OsString)>;

impl Exchange {
    /// The command that plays a role.
    pub(super) fn words_for(&self, role: &str) -> Result<Vec<String>> {
        let program = std::env::current_exe()?;
        Ok(vec![program.display().to_string(), SUBCOMMAND.into(), self.dir().display().to_string(), role.into()])
    }

    pub(super) fn write_script(&self, folder: &Path, role: &str) -> Result<()> {
        fs::create_dir_all(folder)?;
        let mut script = fs::File::options().write(true).create_new(true).mode(0o700).open(folder.join(role))?;
        writeln!(script, "#!/bin/sh\nexec {} \"$@\"", shell_line(self.words_for(role)?))?;
        Ok(())
    }

    /// `inherited` gives the variables that the suite would have had, and `dir` is its working directory.
    pub fn install(&self, inherited: impl Fn(&str) -> Option<OsString>, dir: &Path) -> Result<Variables> {
        let path = inherited("PATH").unwrap_or_default();
        let installed = IF_INSTALLED.into_iter().filter(|name| which::which_in(name, Some(&path), dir).is_ok());
        for role in installed.chain(["kind", "kubectl"]) {
            self.write_script(&self.bin(), role)?;
        }
        let mut kubeconfig = fs::File::options().write(true).create_new(true).mode(0o600).open(self.kubeconfig())?;
        // As YAML, which more clients read than JSON.
        serde_yaml::to_writer(&mut kubeconfig, &self.settings.kubeconfig)?;

        let mut variables: Variables = vec![
            ("PATH", in_front(self.bin(), &path)?),
            ("KUBECONFIG", self.kubeconfig().into()),
            ("REPORT_DIR", self.report_dir().into()),
            ("PWD", dir.into()),
        ];
        variables.extend(envtest::install(self, &inherited)?);
        variables.extend(go::install(self, &inherited)?);
        variables.extend(python::install(self, &inherited)?);
        variables.push((MARK_VARIABLE, self.dir().into()));
        Ok(variables)
    }

    /// The step's own command, with us in place of its program or before it. `PATH` would not lead to us if that is a
    /// tool's path.
    pub fn leading_to_us(&self, mut words: Vec<String>) -> Result<Vec<String>> {
        let is_launched = words.first().is_some_and(|first| LAUNCHERS.contains(&first.as_str()));
        // A launcher's own words are flags, variables and numbers.
        let is_program = |word: &String| !word.contains('=') && !word.starts_with(|c: char| c == '-' || c.is_numeric());
        let at = if is_launched { words.iter().skip(1).position(is_program).map_or(0, |at| at + 1) } else { 0 };
        let program = words.get(at).map_or("", String::as_str);
        let has_script = !program.contains('/') && self.bin().join(program).is_file();
        if has_script || Tool::of(program).is_some() {
            let ours = self.words_for(program)?;
            words.splice(at..=at, ours);
        }
        Ok(words)
    }
}

fn in_front(first: PathBuf, others: &OsStr) -> Result<OsString> {
    Ok(std::env::join_paths([first].into_iter().chain(std::env::split_paths(others)))?)
}
