//! Which node image a version gets, and which kind boots it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use kubematrix_core::catalog;
use kubematrix_core::version::{Version, Wanted};
use tokio::process::Command;

use crate::cluster::Context;
use crate::cluster::engine::{BUILT_NODES, Engine, OFFICIAL_NODES, tagged_version};
use crate::store::{Miss, Tool};

/// The first kind, as the N of v0.N, that gives a node its own cgroup namespace. Images are made for one way or the other.
const PRIVATE_CGROUPS: u32 = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub name: String,
    pub version: Version,
    pub is_local: bool,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    /// The catalog's, published together with a kind release.
    Pinned,
    Built,
    Other,
}

pub async fn image(context: &Context, engine: &Engine, wanted: Wanted) -> Result<Image, Miss> {
    let mut image = match context.config.kind_image(wanted) {
        Some(name) => configured(context, engine, name).await?,
        None => {
            let published = published(wanted);
            let is_local = engine.has(&published.name).await;
            match newest_local(engine.node_images().await?, wanted) {
                Some(local) if !is_local => local,
                _ => Image { is_local, ..published },
            }
        }
    };
    if !wanted.accepts(image.version) {
        return Err(Miss::Lacking(format!("its kind_image {} is version {}", image.name, image.version)));
    }
    if image.name.starts_with(BUILT_NODES) {
        image.origin = Origin::Built;
    }
    if !image.is_local
        && let Some(obstacle) = engine.obstacle_to_pulling(&image.name, &context.store).await
    {
        let remedy = "pull one, build one with ci/node-image, or set `kind_image`";
        return Err(Miss::Lacking(format!("the engine has no node image for it, and {obstacle}; {remedy}")));
    }
    Ok(image)
}

async fn configured(context: &Context, engine: &Engine, name: &str) -> Result<Image> {
    let version = match tagged_version(name) {
        Some(version) => version,
        None => {
            engine.obtain(name, &context.store).await?;
            let read = ["run", "--rm", "--network=none", "--tmpfs=/var", "--entrypoint=cat", name, "/kind/version"];
            engine.ask(&read).await?.parse().map_err(|error| anyhow!("kind_image {name}: {error}"))?
        }
    };
    Ok(Image { name: name.into(), version, is_local: engine.has(name).await, origin: Origin::Other })
}

/// The catalog's image if it will do, else the tag that kind's maintainers would have given the version.
fn published(wanted: Wanted) -> Image {
    let pinned = &catalog::row(wanted.minor).kind_image;
    match tagged_version(pinned).filter(|version| wanted.accepts(*version)) {
        Some(version) => Image { name: pinned.clone(), version, is_local: false, origin: Origin::Pinned },
        None => {
            let version = Version { minor: wanted.minor, patch: wanted.patch.unwrap_or(0) };
            Image { name: format!("{OFFICIAL_NODES}:v{version}"), version, is_local: false, origin: Origin::Other }
        }
    }
}

fn newest_local(images: Vec<(Version, String)>, wanted: Wanted) -> Option<Image> {
    let (version, name) = images.into_iter().filter(|(version, _)| wanted.accepts(*version)).max()?;
    Some(Image { name, version, is_local: true, origin: Origin::Other })
}

/// The kind program for an image.
pub async fn program(context: &Context, engine: &Engine, image: &Image) -> Result<PathBuf, Miss> {
    let on_path = fitting_kind_on_path(engine, image).await;
    if image.origin != Origin::Pinned
        && let Some(path) = on_path
    {
        return Ok(path);
    }
    let release = release_for(image);
    match context.store.tool(Tool::Kind(release.into())).await {
        Err(Miss::Lacking(reason)) => on_path.ok_or_else(|| {
            Miss::Lacking(format!("no `kind` on PATH can boot it, and {reason}; install kind {release}"))
        }),
        found => found,
    }
}

async fn fitting_kind_on_path(engine: &Engine, image: &Image) -> Option<PathBuf> {
    let path = which::which("kind").ok()?;
    let said = engine.run(Command::new(&path).arg("version"), std::time::Duration::from_secs(20)).await.ok()?;
    can_boot(release_number(&said)?, image, engine.facts.cgroups()).then_some(path)
}

fn release_for(image: &Image) -> &'static str {
    let paired = &catalog::row(image.version.minor).kind;
    let too_old = image.origin == Origin::Built && release_number(paired) < Some(PRIVATE_CGROUPS);
    if too_old { "v0.20.0" } else { paired }
}

/// The N of the first `v0.N` in a text.
fn release_number(text: &str) -> Option<u32> {
    text.split_once("v0.")?.1.split('.').next()?.parse().ok()
}

/// Whether kind v0.`release` can boot an image on a host with this cgroup version.
fn can_boot(release: u32, image: &Image, cgroups: u8) -> bool {
    let paired = release_number(release_for(image)).unwrap_or(PRIVATE_CGROUPS);
    let shares_cgroups = image.origin == Origin::Pinned && paired < PRIVATE_CGROUPS && cgroups == 1;
    catalog::kind_knows(release, image.version)
        && release >= paired.min(PRIVATE_CGROUPS)
        && !(shares_cgroups && release >= PRIVATE_CGROUPS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(text: &str) -> Wanted {
        text.parse().unwrap()
    }

    #[test]
    fn every_catalog_row_can_be_booted_by_its_own_kind() {
        for minor in kubematrix_core::version::OLDEST_MINOR..=catalog::newest_minor() {
            let (image, row) = (published(Wanted::minor(minor)), catalog::row(minor));
            assert_eq!((image.origin, release_for(&image)), (Origin::Pinned, row.kind.as_str()));
            assert!(can_boot(release_number(&row.kind).unwrap(), &image, row.cgroups[0]), "1.{minor}");
        }
    }

    #[test]
    fn a_kind_on_path_is_used_only_where_it_can_be() {
        let current = release_number("kind v0.27.0 go1.24.4 linux/amd64").unwrap();
        let built = Image { origin: Origin::Built, ..published(wanted("1.17")) };
        assert!(can_boot(current, &built, 1) && !can_boot(17, &built, 1));
        assert!(!can_boot(current, &published(wanted("1.14")), 1));
        assert!(!can_boot(current, &published(wanted("1.20")), 1) && can_boot(current, &published(wanted("1.20")), 2));
        assert!(!can_boot(11, &published(wanted("1.30")), 2));
    }

    #[test]
    fn the_newest_local_patch_is_found_and_an_exact_one_is_not_replaced() {
        let tags = ["kindest/node:v1.21.1", "localhost/kubematrix/node:v1.21.10"];
        let images = tags.map(|tag| (tagged_version(tag).unwrap(), tag.to_owned()));
        let found = |text| newest_local(images.to_vec(), wanted(text)).map(|image| image.name);
        assert_eq!(found("1.21").as_deref(), Some(tags[1]));
        assert_eq!(found("1.21.1").as_deref(), Some(tags[0]));
        assert_eq!((found("1.21.2"), found("1.2")), (None, None));
        assert_eq!(published(wanted("1.21.2")).name, "kindest/node:v1.21.2");
    }
}
