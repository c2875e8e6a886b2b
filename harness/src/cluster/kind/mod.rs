//! The `kind` backend: real nodes, as containers.

mod add_ons;
mod checks;
mod choice;
mod cluster;
mod config;
mod network;
mod nodes;
mod upgrade;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use kubematrix_core::version::{Version, Wanted};
use tokio::sync::{Mutex, OnceCell};

use self::choice::Image;
use super::engine::Engine;
use super::{Cluster, Context, Offer, Provider, Spec};
use crate::store::{Download, Miss};

#[derive(Clone)]
pub struct Kind(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    privileges: OnceCell<Result<(), String>>,
    network: OnceCell<()>,
    choices: Mutex<HashMap<Wanted, Result<Choice, String>>>,
}

/// What boots a version.
#[derive(Clone)]
struct Choice {
    engine: Arc<Engine>,
    image: Image,
    program: PathBuf,
}

impl Kind {
    pub fn new(context: Arc<Context>) -> Self {
        Self(Arc::new(Shared {
            context,
            privileges: OnceCell::new(),
            network: OnceCell::new(),
            choices: Mutex::default(),
        }))
    }

    /// The answer holds for the whole run.
    async fn choice(&self, wanted: Wanted) -> Result<Choice, Miss> {
        let mut choices = self.0.choices.lock().await;
        if let Some(known) = choices.get(&wanted) {
            return Ok(known.clone()?);
        }
        let choice = match self.choose(wanted).await {
            Ok(choice) => Ok(choice),
            Err(Miss::Lacking(reason)) => Err(reason),
            Err(broken) => return Err(broken),
        };
        if let Ok(chosen) = &choice {
            tracing::debug!("kind boots {wanted} from {} with {}", chosen.image.name, chosen.program.display());
            choices.insert(chosen.image.version.into(), choice.clone());
        }
        choices.insert(wanted, choice.clone());
        Ok(choice?)
    }

    async fn choose(&self, wanted: Wanted) -> Result<Choice, Miss> {
        let context = &self.0.context;
        let engine = context.engine().await?;
        checks::inotify(crate::host::inotify_setting)?;
        checks::rootless(wanted.minor, &engine.facts)?;
        checks::cgroups(wanted.minor, engine.facts.cgroups())?;
        let image = choice::image(context, &engine, wanted).await?;
        // On Linux the node's own kubectl is used.
        if !cfg!(target_os = "linux") {
            context.store.locate_kubectl(Wanted::minor(wanted.minor), None).await?;
        }
        let program = choice::program(context, &engine, &image).await?;
        if image.is_local {
            self.0.privileges.get_or_init(|| checks::privileges(&engine, &image.name)).await.clone()?;
        }
        Ok(Choice { engine, image, program })
    }

    /// The choice for an offered version, with its image in the engine.
    async fn obtain(&self, version: Version) -> Result<Choice> {
        let choice = self.choice(version.into()).await?;
        if !choice.image.is_local {
            choice.engine.obtain(&choice.image.name, &self.0.context.store).await?;
        }
        Ok(choice)
    }
}

#[async_trait]
impl Provider for Kind {
    async fn offer(&self, wanted: Wanted) -> Result<Offer> {
        Offer::of(self.choice(wanted).await.map(|choice| choice.image.version), Offer::PassedOver)
    }

    async fn describe(&self, version: Version) -> Result<String> {
        let Choice { image, program, .. } = self.choice(version.into()).await?;
        let state = if image.is_local { "" } else { " (to be pulled)" };
        Ok(format!("{}{state} with {}", image.name, program.display()))
    }

    async fn downloads(&self, version: Version) -> Result<Vec<Download>> {
        let Choice { engine, image, .. } = self.choice(version.into()).await?;
        if image.is_local || engine.has(&image.name).await {
            return Ok(Vec::new());
        }
        Ok(vec![Download::of_node_image(&image.name, engine.facts.data_folder())])
    }

    async fn fetch(&self, version: Version) -> Result<()> {
        self.obtain(version).await.map(drop)
    }

    async fn boot(&self, spec: &Spec) -> Result<Box<dyn Cluster>> {
        Ok(Box::new(cluster::KindCluster::boot(self.clone(), spec).await?))
    }

    async fn sweep(&self, including_ours: bool) -> Vec<String> {
        self.0.context.sweep_containers(including_ours).await
    }
}
