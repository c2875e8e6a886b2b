//! Opens the parts that a `check` names, each only once however many rows and versions ask for it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use kubematrix_core::diagnostic::{InputError, MANIFEST_LIMIT, Source, shown};
use kubematrix_core::release::input::{self, Inputs};
use kubematrix_core::release::{Fetched, Location};
use kubematrix_core::version::Wanted;
use tokio::sync::Mutex;

use super::git::Commit;
use super::{Release, published};
use crate::cluster::Context;

/// What one `check` names.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Parts {
    pub release: Vec<Location>,
    pub previous: Vec<Location>,
    pub dependencies: Vec<Location>,
    pub ignore_kube_version: bool,
}

/// Those parts, ready to be installed.
#[derive(Default)]
pub struct Opened {
    pub release: Release,
    pub previous: Release,
    pub dependencies: Release,
    /// The commits of `--from` at which the release does not exist yet.
    pub new_since: Vec<Location>,
    /// The parts that were downloaded.
    pub fetched: Vec<Fetched>,
    /// A digest of each part that came through a pipe, and so has no name to be known by.
    pub piped: Vec<String>,
    /// The first of the release's parts.
    name: String,
    /// Folders of ours, each with what findings call it.
    aliases: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Shelf {
    /// Whether a release that does not exist at the commit of `--from` is only installed, and not refused.
    pub allows_new_releases: bool,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    opened: HashMap<Parts, Arc<Opened>>,
    /// By where each is, and whether its `kubeVersion` is ignored.
    releases: HashMap<(Location, bool), Release>,
    fetched: HashMap<Location, Fetched>,
    checkouts: HashMap<Commit, PathBuf>,
    /// The files in folders that hold no Kubernetes object.
    skipped: Vec<PathBuf>,
    /// A digest of what each pipe held.
    piped: HashMap<Location, String>,
}

struct Opening<'a> {
    stock: &'a mut Stock,
    context: &'a Context,
    versions: &'a [Wanted],
    parts: &'a Parts,
    opened: Opened,
}

impl Opened {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A file as the user knows it.
    pub fn name_of(&self, file: &str) -> String {
        let mut name = file.to_owned();
        for (folder, alias) in &self.aliases {
            name = name.replacen(folder, alias, 1);
        }
        name
    }
}

impl Shelf {
    pub fn new(allows_new_releases: bool) -> Self {
        Self { allows_new_releases, stock: Mutex::default() }
    }

    /// `versions` are those that the parts are for.
    pub async fn open(&self, parts: &Parts, context: &Context, versions: &[Wanted]) -> Result<Arc<Opened>> {
        let stock = &mut *self.stock.lock().await;
        if let Some(opened) = stock.opened.get(parts) {
            return Ok(opened.clone());
        }
        let opened = Opening { stock, context, versions, parts, opened: Opened::default() }.all().await?;
        if let Some(commit) = opened.new_since.first().filter(|_| !self.allows_new_releases) {
            bail!(InputError::new(format!("{} does not exist at {commit}", parts.release[0])));
        }
        let opened = Arc::new(opened);
        stock.opened.insert(parts.clone(), opened.clone());
        Ok(opened)
    }

    /// The files that were left out since the last call, for holding no Kubernetes object.
    pub async fn take_skipped(&self) -> Vec<PathBuf> {
        std::mem::take(&mut self.stock.lock().await.skipped)
    }
}

impl Opening<'_> {
    async fn all(mut self) -> Result<Opened> {
        let parts = self.parts;
        self.opened.name = parts.release.first().map(Location::to_string).unwrap_or_default();
        self.opened.dependencies = self.gather(&parts.dependencies).await?;
        self.opened.release = self.gather(&parts.release).await?;
        let mut previous = Vec::new();
        for location in &parts.previous {
            let Location::Commit(reference) = location else {
                previous.push(location.clone());
                continue;
            };
            let paths = self.release_at(reference).await?;
            if paths.is_empty() {
                self.opened.new_since.push(location.clone());
            }
            previous.extend(paths);
        }
        self.opened.previous = self.gather(&previous).await?;
        Ok(self.opened)
    }

    async fn gather(&mut self, locations: &[Location]) -> Result<Release> {
        let mut all = Release::default();
        for location in locations {
            let key = (location.clone(), self.parts.ignore_kube_version);
            if !self.stock.releases.contains_key(&key) {
                let release = self.load(location).await?;
                self.stock.releases.insert(key.clone(), release);
            }
            all.append(&self.stock.releases[&key]);
            self.opened.piped.extend(self.stock.piped.get(location).cloned());
            if let Some(fetched) = self.stock.fetched.get(location).filter(|it| !self.opened.fetched.contains(it)) {
                self.opened.fetched.push(fetched.clone());
            }
        }
        Ok(all)
    }

    async fn load(&mut self, location: &Location) -> Result<Release> {
        let Inputs { inputs, skipped } = match location {
            Location::Local(path) if location.is_pipe() => {
                self.piped(location, &Source::read(path, MANIFEST_LIMIT)?)?
            }
            Location::Local(path) => input::read(path)?,
            Location::StandardInput => {
                let source = Source::from_reader(Path::new("<stdin>"), std::io::stdin().lock(), MANIFEST_LIMIT)?;
                self.piped(location, &source)?
            }
            Location::Commit(_) => bail!(InputError::new(format!("only the previous release can be {location}"))),
            Location::Published(address) => {
                let (release, fetched) = published::open(address, self.context, self.parts.ignore_kube_version).await?;
                self.stock.fetched.insert(location.clone(), fetched);
                return Ok(release);
            }
        };
        self.stock.skipped.extend(skipped);
        let mut release = Release::default();
        for input in inputs {
            release.add(input, self.context, self.versions, self.parts.ignore_kube_version).await?;
        }
        Ok(release)
    }

    fn piped(&mut self, location: &Location, source: &Arc<Source>) -> Result<Inputs, InputError> {
        self.stock.piped.insert(location.clone(), kubematrix_core::text::digest(&source.text, 8));
        let name = location.local().map_or("standard input".into(), shown);
        match input::file(source)? {
            Some(file) => Ok(Inputs { inputs: vec![file], skipped: Vec::new() }),
            None => Err(InputError::new(format!("{name} holds no Kubernetes object"))),
        }
    }

    /// Those of the release's paths that exist at a commit, in a checkout of it.
    async fn release_at(&mut self, reference: &str) -> Result<Vec<Location>> {
        let workdir = &self.context.workdir;
        let mut found = Vec::new();
        for location in &self.parts.release {
            let Some(path) = location.local() else {
                bail!(InputError::new(format!("{location} is in no repository, so it has no commit `{reference}`")));
            };
            let commit = Commit::find(reference, path, workdir.path()).await?;
            if !self.stock.checkouts.contains_key(&commit) {
                let folder = workdir.folder("commit")?.keep();
                commit.check_out(&folder).await?;
                self.stock.checkouts.insert(commit.clone(), folder);
            }
            let folder = &self.stock.checkouts[&commit];
            self.opened.aliases.push((format!("{}/", shown(folder)), format!("{reference}:")));
            let old = folder.join(commit.relative(path)?);
            if old.exists() {
                found.push(Location::Local(old));
            }
        }
        Ok(found)
    }
}
