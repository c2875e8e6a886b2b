//! Makes the parts of a release ready before a cluster is needed: it checks out commits, builds kustomizations and
//! charts' dependencies, and says which of a repository's releases have changed.

mod changes;
pub mod chart;
mod git;
mod kustomize;
mod published;
mod shelf;

use std::sync::Arc;

use anyhow::Result;
use kubematrix_core::diagnostic::Source;
use kubematrix_core::release::Manifest;
use kubematrix_core::release::input::Input;
use kubematrix_core::version::Wanted;

pub use self::changes::has_changed;
pub use self::chart::Chart;
pub use self::shelf::{Opened, Parts, Shelf};
use crate::cluster::Context;

/// Inputs that are installed together.
#[derive(Clone, Default)]
pub struct Release {
    pub manifests: Vec<Manifest>,
    /// The files that kubectl would be given as they are.
    pub files: Vec<Arc<Source>>,
    pub charts: Vec<Chart>,
}

impl Release {
    /// Adds an input. A kustomization is built with the kubectl of one of `versions` where that will do.
    pub async fn add(
        &mut self,
        input: Input,
        context: &Context,
        versions: &[Wanted],
        ignore_kube_version: bool,
    ) -> Result<()> {
        match input {
            Input::File { manifests, .. } => {
                self.files.extend(manifests.first().map(|first| first.node().span.source.clone()));
                self.manifests.extend(manifests);
            }
            Input::Chart(path) => self.charts.push(Chart::open(&path, context, ignore_kube_version).await?),
            Input::Kustomization(file) => {
                let built = kustomize::build(&file, &context.store, versions, context.workdir.path()).await?;
                self.manifests.extend(built);
            }
        }
        Ok(())
    }

    fn append(&mut self, other: &Self) {
        self.manifests.extend_from_slice(&other.manifests);
        self.files.extend_from_slice(&other.files);
        self.charts.extend_from_slice(&other.charts);
    }

    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty() && self.charts.is_empty()
    }
}
