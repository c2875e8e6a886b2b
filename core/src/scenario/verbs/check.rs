//! `check`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Mode, VerbOptions};
use crate::diagnostic::InputError;
use crate::redact::KNOWN;
use crate::release::{FindingType, Location, Phase, Publication, input};
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Files, Late};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// The release: a file, a folder, a kustomization, a chart, the address of a published one, or a list of those.
    #[schemars(with = "Vec<String>")]
    pub check: Late<Vec<Node>>,
    /// The previous release, which is installed first. `git:REF` is the release at that commit.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub from: Late<Vec<Node>>,
    /// What the release depends on, which is installed first.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub with: Late<Vec<Node>>,
    /// The default is `helm` for a chart, and otherwise `client`.
    pub mode: Option<Method>,
    /// A file, a map, or a list of those.
    #[serde(default)]
    pub values: Late<Vec<Node>>,
    /// A map of values by their dotted path, or a list of `KEY=VALUE` as for `helm --set`.
    #[serde(default)]
    pub set: Late<Option<Node>>,
    /// The types of finding that are forgiven.
    #[serde(default)]
    pub allow: Vec<FindingType>,
    /// The phases to go through after the install, which always runs. The default is all.
    #[serde(default)]
    pub phases: Vec<Phase>,
    /// Looks past the chart's `kubeVersion`.
    #[serde(default)]
    pub ignore_kube_version: bool,
}

/// How a release is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// helm install or helm upgrade for a chart, and kubectl apply for the rest
    Helm,
    /// kubectl apply
    Client,
    /// kubectl apply --server-side
    Server,
    /// kubectl create
    Create,
    /// kubectl replace
    Replace,
}

impl Method {
    /// How the objects that Helm does not install are written.
    pub fn mode(self) -> Mode {
        match self {
            Self::Helm | Self::Client => Mode::Client,
            Self::Server => Mode::Server,
            Self::Create => Mode::Create,
            Self::Replace => Mode::Replace,
        }
    }
}

impl VerbOptions for Check {
    const ANSWERS: &[Answer] = &[Answer::Warning, Answer::NoWarnings];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        if step.options.retry.known() != Some(&false) {
            return Err(InputError::new("`check` takes no `retry`, since it would find its own first try installed"));
        }
        if self.check.known().is_some_and(Vec::is_empty) {
            return Err(InputError::new("`check` names no release"));
        }
        step.needs().checks_releases = true;
        step.needs_own_cluster("checks a release");
        step.check_paths(self.values.known().into_iter().flatten())?;
        for (parts, may_be_commit) in [(&self.check, false), (&self.from, true), (&self.with, false)] {
            for part in parts.known().into_iter().flatten() {
                plan_part(step, part, may_be_commit)?;
            }
        }
        Ok(())
    }
}

fn plan_part(step: &mut Planning<'_, '_>, part: &Node, may_be_commit: bool) -> Result<(), InputError> {
    let location = Check::locate(step.files(), part)?;
    // The command has read its input before it makes the step.
    if step.is_of_flags() {
        return Ok(());
    }
    match location {
        Location::Local(path) => {
            let read = input::read(&path).map_err(|error| error.or_at(&part.span))?;
            step.needs().helm |= read.inputs.iter().any(|input| matches!(input, input::Input::Chart(_)));
            Ok(())
        }
        Location::Published(address) => {
            step.needs().helm |= address.publication().map_err(|error| error.or_at(&part.span))? != Publication::File;
            Ok(())
        }
        Location::StandardInput => Err(part.span.error("a scenario cannot read standard input")),
        Location::Commit(_) if !may_be_commit => Err(part.span.error("only `from` can name a commit")),
        _ => Ok(()),
    }
}

impl Check {
    /// Where a part of a release is. A local one has to exist.
    pub fn locate(files: &Files, part: &Node) -> Result<Location, InputError> {
        let written = PathBuf::from(part.read::<String>()?);
        match Location::parse(&written) {
            Location::Local(_) => {
                let found = files.find(part)?;
                // Findings spell a path as it was written, wherever that leads to the same place from here.
                let is_the_same = written.canonicalize().ok() == found.canonicalize().ok();
                Ok(Location::Local(if is_the_same { written } else { found }))
            }
            Location::Published(address) => {
                address.teach(&KNOWN);
                Ok(Location::Published(address))
            }
            elsewhere => Ok(elsewhere),
        }
    }
}
