//! `apply`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{VerbOptions, yes};
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Manifests, Skew, no_object};
use crate::yaml::Node;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Apply {
    /// A file, a folder, an object, or a list of those.
    pub apply: Late<Node>,
    /// How kubectl writes the objects. The default is `client`.
    #[serde(default)]
    pub mode: Mode,
    /// `false` turns kubectl's validation off.
    #[serde(default = "yes")]
    pub validate: bool,
    /// Another kubectl than the cluster's: a version, or a skew such as `"+1"`.
    pub kubectl: Option<Skew>,
    /// `true` renders the folder with kubectl's kustomize, which it has from 1.14.
    #[serde(default)]
    pub kustomize: bool,
    /// Whether a folder's subfolders count. It must be set if one of them holds manifests.
    pub recursive: Option<bool>,
    /// `true` expands variables in the files.
    #[serde(default)]
    pub template: bool,
    /// `false` goes on before the CRDs and webhooks that it wrote are in force, to show a race.
    #[serde(default = "yes")]
    pub wait_served: bool,
}

/// How kubectl writes objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// kubectl apply
    #[default]
    Client,
    /// kubectl apply --server-side
    Server,
    /// kubectl create
    Create,
    /// kubectl replace
    Replace,
}

impl VerbOptions for Apply {
    const ANSWERS: &[Answer] = &[Answer::Warning, Answer::NoWarnings, Answer::Stdout, Answer::ExitCode];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        let skewed = self.kubectl.zip(step.kubernetes());
        step.needs().kubectls.extend(skewed.map(|(skew, version)| skew.from(version.minor)));
        let value = self.apply.so_far();
        if self.kustomize {
            value.read::<Late<String>>()?;
            return step.check_paths([value]);
        } else if step.names_later_files(value) {
            return Ok(());
        }
        // A file that is expected to be refused may well be malformed.
        let must_be_sound = self.template || !step.options.may_want_failure();
        let mut has_objects = false;
        for manifests in step.files().manifests(value, self.recursive)? {
            if !must_be_sound && matches!(manifests, Manifests::File(_)) {
                has_objects = true;
                continue;
            }
            let checked = step.files().check(&manifests, self.template.then_some(step.vars()))?;
            has_objects |= !checked.is_empty;
            if let Some(warning) = checked.warning {
                step.warn(warning);
            }
        }
        if !has_objects {
            return Err(no_object(value));
        }
        Ok(())
    }
}
