//! Which node image a cluster gets. It needs only the image's container runtime, network plugins and CoreDNS.

use std::collections::HashMap;

use anyhow::Result;
use kubematrix_core::catalog;
use kubematrix_core::version::{Version, Wanted};
use tokio::sync::Mutex;

use crate::cluster::Context;
use crate::cluster::engine::{BUILT_NODES, Engine, tagged_version};
use crate::store::Miss;

/// A major and a minor number.
type Containerd = [u32; 2];

#[derive(Clone, Debug)]
pub struct Image {
    pub name: String,
    pub is_local: bool,
}

/// What the engine has said of images. The answers hold for the whole run.
#[derive(Default)]
pub struct Images(Mutex<Answers>);

#[derive(Default)]
struct Answers {
    /// The node images that the engine has, best first.
    local: Option<Vec<String>>,
    /// For each name, whether the engine has it.
    present: HashMap<String, bool>,
    /// For each local image, its runtime or why it does not start.
    runtimes: HashMap<String, Result<Containerd, String>>,
    /// For each other image, why it cannot be pulled.
    obstacles: HashMap<String, Option<String>>,
}

impl Images {
    /// The image for a control plane and a kubelet.
    pub async fn choose(
        &self,
        context: &Context,
        engine: &Engine,
        server: Wanted,
        kubelet: u32,
    ) -> Result<Image, Miss> {
        let answers = &mut *self.0.lock().await;
        let configured = context.config.hybrid_image(server);
        let preferred = configured.unwrap_or(catalog::hybrid_image(kubelet));
        let has_preferred = answers.has(engine, preferred).await;
        let mut candidates = Vec::from_iter(has_preferred.then(|| preferred.to_owned()));
        if configured.is_none() {
            candidates.extend(answers.local(engine).await?.iter().filter(|name| has_dns_for(name, server)).cloned());
        }
        let mut first_misfit = None;
        for name in candidates {
            let containerd = answers.runtime(engine, &name).await?;
            match check_runtime(&name, containerd, kubelet) {
                Ok(()) => return Ok(Image { name, is_local: true }),
                Err(misfit) => first_misfit.get_or_insert(misfit),
            };
        }
        if let Some(misfit) = first_misfit.as_ref().filter(|_| has_preferred) {
            return Err(Miss::Lacking(misfit.clone()));
        }
        if !answers.obstacles.contains_key(preferred) {
            answers.obstacles.insert(preferred.into(), engine.obstacle_to_pulling(preferred, &context.store).await);
        }
        let Some(obstacle) = &answers.obstacles[preferred] else {
            return Ok(Image { name: preferred.into(), is_local: false });
        };
        let lack = first_misfit.unwrap_or_else(|| "the engine has no node image for it".into());
        let name = preferred.split('@').next().unwrap_or(preferred);
        let remedy = format!("pull {name}, build one with ci/node-image, or set `hybrid_image`");
        Err(Miss::Lacking(format!("{lack}, and {obstacle}; {remedy}")))
    }

    /// Whether a kubelet can work with the runtime of an image that the engine has.
    pub async fn check(&self, engine: &Engine, image: &str, kubelet: u32) -> Result<(), String> {
        check_runtime(image, self.0.lock().await.runtime(engine, image).await?, kubelet)
    }
}

impl Answers {
    async fn has(&mut self, engine: &Engine, image: &str) -> bool {
        if !self.present.contains_key(image) {
            self.present.insert(image.into(), engine.has(image).await);
        }
        self.present[image]
    }

    async fn local(&mut self, engine: &Engine) -> Result<&[String]> {
        if self.local.is_none() {
            self.local = Some(best_first(engine.node_images().await?));
        }
        Ok(self.local.as_deref().unwrap_or_default())
    }

    async fn runtime(&mut self, engine: &Engine, image: &str) -> Result<Containerd, String> {
        if !self.runtimes.contains_key(image) {
            self.runtimes.insert(image.into(), ask_runtime(engine, image).await);
        }
        self.runtimes[image].clone()
    }
}

/// The container is privileged, to learn whether the engine allows that.
async fn ask_runtime(engine: &Engine, image: &str) -> Result<Containerd, String> {
    let said = engine.try_privileged(image, "containerd", &["--version"]).await.map_err(|said| {
        format!("the engine cannot run the containerd of {image} in a privileged container ({said})")
    })?;
    containerd_release(&said).ok_or_else(|| format!("the containerd of {image} names no release: {said}"))
}

fn containerd_release(said: &str) -> Option<Containerd> {
    said.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_start_matches('v').split('.').map(str::parse);
        Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
    })
}

fn check_runtime(image: &str, containerd: Containerd, kubelet: u32) -> Result<(), String> {
    if catalog::containerd_serves(containerd, kubelet) {
        return Ok(());
    }
    let [major, minor] = containerd;
    Err(format!("the containerd {major}.{minor} of {image} cannot serve the kubelet 1.{kubelet}"))
}

/// Those nearest to the pinned image come first, since their runtime serves the most kubelets.
fn best_first(mut images: Vec<(Version, String)>) -> Vec<String> {
    let pinned = tagged_version(catalog::hybrid_image(0)).map_or(0, |version| version.minor);
    images.sort_by_key(|(version, name)| (version.minor.abs_diff(pinned), name.clone()));
    images.into_iter().map(|(_, name)| name).collect()
}

/// A built image has the same CoreDNS whatever its version.
fn has_dns_for(image: &str, server: Wanted) -> bool {
    image.starts_with(BUILT_NODES)
        || tagged_version(image).is_some_and(|version| catalog::coredns_serves(version, server))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_is_held_against_the_api_that_a_kubelet_speaks() {
        let serves = |said, kubelet| check_runtime("node", containerd_release(said).unwrap(), kubelet).is_ok();
        let debian = "containerd github.com/containerd/containerd 1.6.20~ds1 1.6.20~ds1-1+deb12u3";
        let old = "containerd github.com/containerd/containerd v1.5.2 36cc874";
        let new = "containerd github.com/containerd/containerd/v2 v2.0.2 c507a02";
        assert!((12..=34).all(|kubelet| serves(debian, kubelet)));
        assert!(serves(old, 25) && !serves(old, 26));
        assert!(!serves(new, 22) && serves(new, 23) && serves(new, 99));
    }

    #[test]
    fn local_images_are_tried_from_the_pinned_version_outwards_if_their_dns_fits() {
        let tags = [
            "kindest/node:v1.30.0",
            "localhost/kubematrix/node:v1.34.3",
            "kindest/node:v1.22.17",
            "kindest/node:v1.14.10",
        ];
        let images = best_first(tags.map(|tag| (tagged_version(tag).unwrap(), tag.into())).into());
        let fitting = |minor| Vec::from_iter(images.iter().filter(|name| has_dns_for(name, Wanted::minor(minor))));
        assert_eq!(fitting(16), ["kindest/node:v1.22.17", "localhost/kubematrix/node:v1.34.3"]);
        assert_eq!(fitting(30), ["kindest/node:v1.22.17", "kindest/node:v1.30.0", "localhost/kubematrix/node:v1.34.3"]);
    }
}
