//! Fetches a manifest or a chart from where it is published.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use kubematrix_core::diagnostic::{InputError, MANIFEST_LIMIT, Source, shown};
use kubematrix_core::redact::KNOWN;
use kubematrix_core::release::{Address, Fetched, Publication, input};
use serde::Deserialize;

use super::{Chart, Release};
use crate::cluster::Context;
use crate::store::{Store, digest_of};
use crate::tools::helm::{self, Helm, HelmReply};

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// What Helm calls the one repository that it is told of.
const REPOSITORY: &str = "published";
/// What Go says of a server that has no TLS.
const NO_TLS: &str = "server gave HTTP response to HTTPS client";

/// What is needed of a repository's index.yaml.
#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Vec<IndexEntry>>,
}

#[derive(Deserialize)]
struct IndexEntry {
    version: String,
    #[serde(default)]
    digest: String,
}

/// Has Helm fetch one chart. It knows nothing of the user's repositories, and nothing of an earlier run.
struct Puller<'a> {
    helm: Helm,
    store: &'a Store,
    address: &'a Address,
}

/// The release at an address. Its findings name that address.
pub async fn open(address: &Address, context: &Context, ignore_kube_version: bool) -> Result<(Release, Fetched)> {
    address.teach(&KNOWN);
    let publication = address.publication()?;
    let folder = context.workdir.folder("published")?.keep();
    let content = fetch(address, &publication, &context.store, &folder).await;
    let content = content.map_err(|why| anyhow!("cannot download {address}: {}", KNOWN.redact(&format!("{why:#}"))))?;
    let name = address.to_string();

    let mut release = Release::default();
    if content.starts_with(&GZIP) {
        let file = folder.join("chart.tgz");
        fs::write(&file, &content)?;
        let opened = Chart::open(&file, context, ignore_kube_version).await;
        let mut chart = opened.map_err(|error| renamed(error, &file, &name))?;
        chart.path = name.as_str().into();
        release.charts.push(chart);
    } else {
        let source = Source::from_reader(Path::new(&name), &content[..], MANIFEST_LIMIT)?;
        let empty = || InputError::new(format!("{name} holds no Kubernetes object"));
        release.add(input::file(&source)?.ok_or_else(empty)?, context, &[], ignore_kube_version).await?;
    }
    Ok((release, Fetched { source: name, digest: format!("sha256:{}", digest_of(&content)) }))
}

/// A mistake in the chart, with its address in the place of our copy.
fn renamed(error: anyhow::Error, copy: &Path, name: &str) -> anyhow::Error {
    match error.downcast::<InputError>() {
        Ok(mistake) => {
            let message = mistake.message.replace(&*copy.to_string_lossy(), name).replace(&shown(copy), name);
            InputError::new(message).into()
        }
        Err(other) => other,
    }
}

async fn fetch(address: &Address, publication: &Publication<'_>, store: &Store, folder: &Path) -> Result<Vec<u8>> {
    let puller =
        async || anyhow::Ok(Puller { helm: Helm::new(helm::program(store).await?, folder).await?, store, address });
    match *publication {
        Publication::File => store.download(address).await,
        Publication::InRepository { chart, version } => puller().await?.pull_from_repository(chart, version).await,
        // A tag can be moved, so it is pulled each time.
        Publication::InRegistry { digest: None } => puller().await?.pull_from_registry().await,
        Publication::InRegistry { digest: Some(digest) } => {
            if let Some((_, content)) = store.last_published_at(address) {
                return Ok(content);
            }
            let content = puller().await?.pull_from_registry().await?;
            store.keep_published_at(address, digest, &content)?;
            Ok(content)
        }
    }
}

impl Puller<'_> {
    /// The index is read each time, since a version can be published again. The chart comes from the cache if that has
    /// the digest which the index gives.
    async fn pull_from_repository(&self, chart: &str, version: Option<&str>) -> Result<Vec<u8>> {
        self.run(&["repo", "add", REPOSITORY, &self.address.url()]).await?.printed_or(anyhow::Error::msg)?;
        let digest = version.and_then(|version| self.digest_in_index(chart, version));
        if let Some(content) = digest.and_then(|digest| self.store.published(&digest)) {
            return Ok(content);
        }
        let mut pull = self.helm.offline();
        pull.arg("pull").arg(format!("{REPOSITORY}/{chart}")).args(version.map(|it| format!("--version={it}")));
        pull.arg("--destination").arg(&self.helm.dir);
        let content = self.pulled(self.helm.finish(&mut pull).await?)?;
        self.store.keep_published(&content);
        Ok(content)
    }

    /// None for a range of versions, and for whatever else only Helm can make sense of.
    fn digest_in_index(&self, chart: &str, version: &str) -> Option<String> {
        let file = self.helm.dir.join(format!("HELM_CACHE_HOME/repository/{REPOSITORY}-index.yaml"));
        let mut index: Index = serde_yaml::from_slice(&fs::read(file).ok()?).ok()?;
        let entry = index.entries.remove(chart)?.into_iter().find(|entry| entry.version == version)?;
        Some(entry.digest.trim_start_matches("sha256:").into())
    }

    async fn pull_from_registry(&self) -> Result<Vec<u8>> {
        let (reference, folder) = (self.address.url(), self.helm.dir.to_string_lossy());
        let mut arguments = vec!["pull", &reference, "--destination", &folder];
        let mut reply = self.run(&arguments).await?;
        // As for Docker, only a registry on this host may do without TLS.
        if self.address.is_on_loopback() && reply.refusal.as_ref().is_some_and(|why| why.contains(NO_TLS)) {
            arguments.push("--plain-http");
            reply = self.run(&arguments).await?;
        }
        self.pulled(reply)
    }

    /// Runs a command with the address's login.
    async fn run(&self, arguments: &[&str]) -> Result<HelmReply> {
        let mut command = self.helm.offline();
        command.args(arguments);
        if let Some((user, password)) = self.address.login() {
            // With no password Helm would ask for one. A server that takes a token as the user ignores it.
            let password = if password.is_empty() { "x-oauth-basic" } else { &password };
            command.arg(format!("--username={user}")).arg(format!("--password={password}"));
        }
        self.helm.finish(&mut command).await
    }

    /// The one file that `helm pull` has left. Helm names it after the last part of the chart's URL.
    fn pulled(&self, reply: HelmReply) -> Result<Vec<u8>> {
        reply.printed_or(anyhow::Error::msg)?;
        let files = fs::read_dir(&self.helm.dir)?.flatten().filter_map(|entry| fs::read(entry.path()).ok());
        files.into_iter().find(|content| content.starts_with(&GZIP)).context("what Helm got is no packed chart")
    }
}
