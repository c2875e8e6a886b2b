//! The text of the one file that runs a command in CI.

use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use kubematrix_core::text::shell_line;

/// No account can have this name, so a file that is left as it is runs nobody's code.
pub const PLACEHOLDER: &str = "_OWNER_/_REPO_@_REF_";
const GITLAB_FILE: &str = ".gitlab-ci.yml";
const WORKFLOW_HEAD: &str = "\
name: Kubernetes compatibility

on: [push, pull_request]

permissions:
  contents: read

jobs:
";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum System {
    /// A workflow for GitHub Actions
    Github,
    /// A job for GitLab CI
    Gitlab,
}

/// Where on GitHub kubematrix's action and releases are.
#[derive(Clone)]
pub struct Action {
    repository: String,
    reference: String,
}

/// What the file runs.
pub struct Pipeline {
    pub jobs: Vec<Job>,
    /// The working directory, from the repository's root.
    pub folder: String,
    /// The Go release that a suite needs, such as `1.24`.
    pub go: Option<String>,
    pub action: Option<Action>,
    /// One line for whoever reads the file.
    pub remark: Option<String>,
}

pub struct Job {
    pub name: &'static str,
    /// Of `kubematrix`, starting with the command.
    pub arguments: Vec<String>,
}

impl FromStr for Action {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || "write OWNER/REPO@REF".to_owned();
        let (repository, reference) = text.split_once('@').ok_or_else(wrong)?;
        let (owner, name) = repository.split_once('/').ok_or_else(wrong)?;
        let is_name =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
        if !(is_name(owner) && is_name(name) && reference.split('/').all(is_name)) {
            return Err(wrong());
        }
        Ok(Self { repository: repository.into(), reference: reference.into() })
    }
}

impl Action {
    /// The one that `ci/release` was told of, if it built this program.
    pub fn own() -> Option<Self> {
        option_env!("KUBEMATRIX_ACTION")?.parse().ok()
    }

    /// The tag of the release to download. A branch or a commit has none, so it gets this program's.
    fn release(&self) -> String {
        let is_number = |part: &str| part.parse::<u32>().is_ok();
        let numbers: Vec<&str> = self.reference.strip_prefix('v').unwrap_or_default().split('.').collect();
        match numbers.len() == 3 && numbers.into_iter().all(is_number) {
            true => self.reference.clone(),
            false => concat!("v", env!("CARGO_PKG_VERSION")).into(),
        }
    }
}

impl System {
    /// From the repository's root. GitLab has one file for all jobs, so where that exists this is one to include.
    pub fn file(self, root: &Path) -> &'static str {
        match self {
            Self::Github => ".github/workflows/kubematrix.yml",
            Self::Gitlab if root.join(GITLAB_FILE).symlink_metadata().is_ok() => ".gitlab/kubematrix.yml",
            Self::Gitlab => GITLAB_FILE,
        }
    }

    /// What is left to do for the file to take effect.
    pub fn advice(self, file: &str) -> Option<String> {
        let is_included = matches!(self, Self::Gitlab) && file != GITLAB_FILE;
        let stage = "The job is in the stage `test`; if your `stages` lack that, give it a `stage`.";
        is_included.then(|| format!("Add it to {GITLAB_FILE}: include: [{{local: {file}}}]\n{stage}"))
    }

    pub fn text(self, pipeline: &Pipeline) -> Result<String> {
        let action = match &pipeline.action {
            Some(action) => action.clone(),
            None => PLACEHOLDER.parse().map_err(anyhow::Error::msg)?,
        };
        let mut text = String::new();
        if pipeline.action.is_none() {
            text += "# TODO: put kubematrix's address on GitHub in place of the words between underscores.\n";
        }
        if let Some(remark) = &pipeline.remark {
            text += &format!("# {remark}\n");
        }
        if let Self::Github = self {
            text += WORKFLOW_HEAD;
        }
        for job in &pipeline.jobs {
            text += &match self {
                Self::Github => github_job(job, pipeline, &action)?,
                Self::Gitlab => gitlab_job(job, pipeline, &action)?,
            };
        }
        Ok(text)
    }
}

fn github_job(job: &Job, pipeline: &Pipeline, action: &Action) -> Result<String> {
    // GitHub evaluates `${{` wherever it stands.
    let input = |text: &str| scalar(&text.replace("${{", "${{ '${{' }}"));
    let mut text = format!(
        "  {}:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
",
        job.name
    );
    if pipeline.go.is_some() {
        let folder = Path::new(&pipeline.folder);
        text += "      - uses: actions/setup-go@v6\n        with:\n";
        text += &format!("          go-version-file: {}\n", input(&folder.join("go.mod").to_string_lossy())?);
        text += &format!("          cache-dependency-path: {}\n", input(&folder.join("go.sum").to_string_lossy())?);
    }
    text += &format!("      - uses: {}@{}\n        with:\n", action.repository, action.reference);
    text += &format!("          args: {}\n", input(&shell_line(&job.arguments))?);
    if !pipeline.folder.is_empty() {
        text += &format!("          working-directory: {}\n", input(&pipeline.folder)?);
    }
    Ok(text)
}

/// Each command has a line of its own, since GitLab does not notice that the first of `a && b` has failed. The cache
/// goes back in `script`, since `after_script` may not see what lies outside the project.
fn gitlab_job(job: &Job, pipeline: &Pipeline, action: &Action) -> Result<String> {
    let command = shell_line(&job.arguments[..1]);
    let rest = shell_line(&job.arguments[1..]);
    // The commands that reproduce a failure name this folder, so its path has to hold on any machine.
    let to_root = "../".repeat(Path::new(&pipeline.folder).components().count());
    let run = scalar(format!("kubematrix {command} --out {to_root}kubematrix-report {rest}").trim_end())?;
    let enter = scalar(&format!("cd \"$CI_PROJECT_DIR\"{}", shell_line([format!("/{}", pipeline.folder)])))?;
    let image = match &pipeline.go {
        Some(release) => format!("golang:{release}"),
        None => "buildpack-deps:bookworm-scm".into(),
    };
    let (name, repository, release) = (job.name, &action.repository, action.release());
    Ok(format!(
        r#"{name}:
  # kubematrix itself needs only glibc, bash and curl.
  image: {image}
  variables:
    KUBEMATRIX_RELEASE: https://github.com/{repository}/releases/download/{release}
  cache: {{key: {name}, paths: [.kubematrix-cache]}}
  before_script:
    # GitLab caches only what is in the project. While the job runs it lies outside, where Helm does not load it.
    - export KUBEMATRIX_CACHE="$CI_PROJECT_DIR.kubematrix-cache"
    # It is kept until the week ends, so that a new patch of Kubernetes is picked up.
    - kept="$CI_PROJECT_DIR/.kubematrix-cache/$(date -u +%G-%V)"
    - rm -rf "$KUBEMATRIX_CACHE"
    - mkdir -p "$kept"
    - mv "$kept" "$KUBEMATRIX_CACHE"
    - rm -r .kubematrix-cache
    - cd "$(mktemp -d)"
    - archive=kubematrix-$(uname -m)-unknown-linux-gnu.tar.gz
    - curl -fsSL --retry 3 -O "$KUBEMATRIX_RELEASE/$archive" -O "$KUBEMATRIX_RELEASE/$archive.sha256"
    - sha256sum --check "$archive.sha256"
    - tar -xzf "$archive"
    - export PATH="$PWD:$PATH"
  script:
    - {enter}
    - {run}
    - mkdir "$CI_PROJECT_DIR/.kubematrix-cache"
    - mv "$KUBEMATRIX_CACHE" "$kept"
  after_script: []
  artifacts:
    when: always
    paths: [kubematrix-report]
    reports: {{junit: kubematrix-report/junit.xml}}
"#
    ))
}

/// A line of text as YAML.
fn scalar(line: &str) -> Result<String> {
    Ok(serde_yaml::to_string(line)?.trim_end().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_version_names_a_release() {
        let release = |text: &str| text.parse::<Action>().unwrap().release();
        assert_eq!(release("a/b@v7.8.9"), "v7.8.9");
        for other in ["a/b@v7", "a/b@main", "a/b@release/7.8.9"] {
            assert_eq!(release(other), concat!("v", env!("CARGO_PKG_VERSION")));
        }
    }
}
