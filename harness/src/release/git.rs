//! What git says of the input: how it was at a commit, and whether it differs from that.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use kubematrix_core::diagnostic::{InputError, shown};
use tokio::process::Command;

use crate::host;

/// A commit of the repository that some path lies in.
#[derive(PartialEq, Eq, Hash, Clone)]
pub struct Commit {
    pub root: PathBuf,
    id: String,
    scratch: PathBuf,
}

fn git(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).env("GIT_LITERAL_PATHSPECS", "1").env("GIT_OPTIONAL_LOCKS", "0");
    command
}

async fn run(command: &mut Command, scratch: &Path) -> Result<String> {
    let said = host::run(command, scratch, Duration::from_secs(300)).await?;
    Ok(said.trim_end_matches('\n').into())
}

impl Commit {
    pub async fn find(reference: &str, near: &Path, scratch: &Path) -> Result<Self, InputError> {
        Self::ask_for(reference, near, scratch).await.map_err(|error| {
            InputError::new(format!("cannot find the commit `{reference}` for {}: {error:#}", shown(near)))
                .help("a shallow clone has to fetch it first")
        })
    }

    async fn ask_for(reference: &str, near: &Path, scratch: &Path) -> Result<Self> {
        let path = near.canonicalize()?;
        let dir = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        let root = run(git(dir).args(["rev-parse", "--show-toplevel"]), scratch).await?;
        let commit = format!("{reference}^{{commit}}");
        let id = run(git(dir).args(["rev-parse", "--verify", "--end-of-options", &commit]), scratch).await?;
        Ok(Self { root: Path::new(&root).canonicalize()?, id, scratch: scratch.into() })
    }

    /// Writes the whole tree into a folder, since a chart or a kustomization may refer to its neighbours. It uses an
    /// index of its own, so the repository is not touched.
    pub async fn check_out(&self, into: &Path) -> Result<()> {
        let folder = tempfile::tempdir_in(&self.scratch)?;
        let index = std::path::absolute(folder.path().join("index"))?;
        let prefix = format!("--prefix={}/", std::path::absolute(into)?.display());
        run(git(&self.root).env("GIT_INDEX_FILE", &index).args(["read-tree", &self.id]), &self.scratch).await?;
        let arguments = ["checkout-index", "--all", &prefix];
        run(git(&self.root).env("GIT_INDEX_FILE", &index).args(arguments), &self.scratch).await?;
        Ok(())
    }

    /// A path from the repository's root.
    pub fn relative(&self, path: &Path) -> Result<PathBuf> {
        Ok(path.canonicalize()?.strip_prefix(&self.root)?.into())
    }

    /// The files at or below these paths that the commit has.
    pub async fn files(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.list(&["ls-tree", "-r", "-z", "--name-only", &self.id], paths).await
    }

    /// The files at or below these paths that are not as at the commit. Those that git ignores are left out.
    pub async fn differing(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut files = self.list(&["diff", "-z", "--name-only", &self.id], paths).await?;
        files.extend(self.list(&["ls-files", "-z", "--others", "--exclude-standard"], paths).await?);
        Ok(files)
    }

    /// The files at or below these paths that git ignores.
    pub async fn ignored(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.list(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard"], paths).await
    }

    async fn list(&self, arguments: &[&str], paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let listed = run(git(&self.root).args(arguments).arg("--").args(paths), &self.scratch).await?;
        Ok(listed.split_terminator('\0').map(|name| self.root.join(name)).collect())
    }
}
