//! Finds the programs that a cluster needs: in the user's own folder, in the cache, or at a source.

mod cache;
mod conda;
mod footprint;
mod http;
mod package;
mod published;
mod unpack;
mod upstream;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::MultiProgress;
use kubematrix_core::version::{Version, Wanted};

use self::cache::Cache;
use self::conda::Conda;
pub use self::footprint::{Download, Footprint};
use self::http::Http;
use self::package::{Need, Package, Program, ProgramVersion};
pub use self::published::digest_of;
use self::upstream::Upstream;

const DEFAULT_SOURCES: &str = "upstream,conda-forge,images";
const KUBERNETES: [Program; 4] = [Program::Apiserver, Program::ControllerManager, Program::Scheduler, Program::Kubectl];

/// Why something was not found. Text converts to [`Miss::Lacking`].
#[derive(Debug, thiserror::Error)]
pub enum Miss {
    /// It is not to be had, for this reason. That is an answer, and something else may do instead.
    #[error("{0}")]
    Lacking(String),
    /// The search itself went wrong.
    #[error(transparent)]
    Broken(#[from] anyhow::Error),
}

impl From<String> for Miss {
    fn from(reason: String) -> Self {
        Self::Lacking(reason)
    }
}

impl Miss {
    /// Rewords the reason why something is lacking.
    pub fn explained(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Lacking(reason) => Self::Lacking(reword(reason)),
            broken @ Self::Broken(_) => broken,
        }
    }

    /// For a caller that can do without the thing.
    pub fn tolerate<T>(found: Result<T, Self>) -> Result<Option<T>> {
        match found {
            Ok(found) => Ok(Some(found)),
            Err(Self::Lacking(_)) => Ok(None),
            Err(Self::Broken(error)) => Err(error),
        }
    }
}

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    cache: Cache,
    http: Http,
    sources: Vec<Source>,
    images: bool,
}

enum Source {
    Upstream(Upstream),
    Conda(Conda),
}

#[derive(Clone, Debug)]
pub enum Tool {
    Helm,
    Helm4,
    /// A release of kind, such as `v0.20.0`.
    Kind(String),
}

/// A version, and where each of its programs will come from.
#[derive(Clone, Debug)]
pub struct Located {
    pub version: Version,
    origins: BTreeMap<Program, Origin>,
}

#[derive(Clone, Debug)]
enum Origin {
    BinDir(PathBuf),
    Cache(PathBuf),
    Remote(Arc<Package>),
}

#[derive(Clone, Debug)]
pub struct Binaries {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
    pub kubectl: PathBuf,
}

impl Located {
    /// `bin_dir`, `cache`, `upstream` or `conda-forge`.
    pub fn source(&self) -> &'static str {
        match self.origins.values().next() {
            Some(Origin::BinDir(_)) => "bin_dir",
            Some(Origin::Remote(package)) => package.source,
            Some(Origin::Cache(_)) | None => "cache",
        }
    }
}

impl Source {
    fn name(&self) -> &'static str {
        match self {
            Self::Upstream(_) => upstream::NAME,
            Self::Conda(_) => conda::NAME,
        }
    }
}

impl Store {
    pub fn from_env(progress: MultiProgress) -> Result<Self> {
        Self::from_vars(progress, &|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))
    }

    fn from_vars(progress: MultiProgress, var: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let root = var("KUBEMATRIX_CACHE")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("kubematrix")))
            .context("there is no home folder to keep downloads in; set KUBEMATRIX_CACHE to a folder")?;
        let (mut sources, mut images) = (Vec::new(), false);
        let names = var("KUBEMATRIX_SOURCES").unwrap_or_else(|| DEFAULT_SOURCES.into());
        for name in names.split([',', ' ']).filter(|name| !name.is_empty()) {
            match name {
                upstream::NAME => sources.push(Source::Upstream(Upstream::new(var)?)),
                conda::NAME => sources.push(Source::Conda(Conda::new(var)?)),
                "images" => images = true,
                "none" if names.trim() == "none" => {}
                "none" => bail!("KUBEMATRIX_SOURCES: `none` cannot be listed with other sources"),
                _ => bail!("KUBEMATRIX_SOURCES: unknown source `{name}`; use `none`, or any of {DEFAULT_SOURCES}"),
            }
        }
        let patience = match var("KUBEMATRIX_DOWNLOAD_TIMEOUT") {
            Some(text) => humantime::parse_duration(&text)
                .with_context(|| format!("KUBEMATRIX_DOWNLOAD_TIMEOUT: `{text}` is not a duration such as 30s"))?,
            None => Duration::from_secs(30),
        };
        let cache = Cache::new(std::path::absolute(root)?);
        Ok(Self(Arc::new(Inner { cache, http: Http::new(progress, patience), sources, images })))
    }

    pub fn root(&self) -> &Path {
        self.0.cache.root()
    }

    /// Whether container images may be pulled.
    pub fn allows_images(&self) -> bool {
        self.0.images
    }

    /// Which patch this version gets, and from where. Downloads nothing but indexes.
    pub async fn locate(&self, wanted: Wanted, bin_dir: Option<&Path>) -> Result<Located, Miss> {
        let mut located = self.locate_programs(wanted, bin_dir, &KUBERNETES).await?;
        let etcd = match own(bin_dir, Program::Etcd)? {
            Some(path) => Origin::BinDir(path),
            None => self.origin(&Need::etcd(wanted.minor)?).await?,
        };
        located.origins.insert(Program::Etcd, etcd);
        Ok(located)
    }

    /// The packages of a located version that are not in the cache yet.
    pub fn downloads(&self, located: &Located) -> Vec<Download> {
        let mut downloads = Vec::new();
        for origin in located.origins.values() {
            if let Origin::Remote(package) = origin
                && !self.0.cache.has(package)
            {
                downloads.push(Download::of_package(package, self.root()));
            }
        }
        downloads
    }

    /// As [`Store::locate`], for a caller that needs [`Store::kubectl`] but no servers.
    pub async fn locate_kubectl(&self, wanted: Wanted, bin_dir: Option<&Path>) -> Result<Located, Miss> {
        self.locate_programs(wanted, bin_dir, &[Program::Kubectl]).await
    }

    /// As [`Store::locate`], for [`Store::kubelet`]. The version is that of the kubelet itself.
    pub async fn locate_kubelet(&self, wanted: Wanted, bin_dir: Option<&Path>) -> Result<Located, Miss> {
        let Some(path) = own(bin_dir, Program::Kubelet)? else {
            return self.locate_programs(wanted, None, &[Program::Kubelet]).await;
        };
        let version = version_of(&path, wanted).await?;
        Ok(Located { version, origins: [(Program::Kubelet, Origin::BinDir(path))].into() })
    }

    /// As [`Store::locate`], for [`Store::kube_proxy`].
    pub async fn locate_kube_proxy(&self, wanted: Wanted, bin_dir: Option<&Path>) -> Result<Located, Miss> {
        self.locate_programs(wanted, bin_dir, &[Program::KubeProxy]).await
    }

    pub async fn kubelet(&self, located: &Located) -> Result<PathBuf> {
        self.program(located, Program::Kubelet).await
    }

    pub async fn kube_proxy(&self, located: &Located) -> Result<PathBuf> {
        self.program(located, Program::KubeProxy).await
    }

    /// Downloads if need be. Safe to call at once from many tasks and processes.
    pub async fn binaries(&self, located: &Located) -> Result<Binaries> {
        let (apiserver, controller_manager, scheduler, kubectl, etcd) = tokio::try_join!(
            self.program(located, Program::Apiserver),
            self.program(located, Program::ControllerManager),
            self.program(located, Program::Scheduler),
            self.program(located, Program::Kubectl),
            self.program(located, Program::Etcd),
        )?;
        Ok(Binaries { etcd, apiserver, controller_manager, scheduler, kubectl })
    }

    pub async fn kubectl(&self, located: &Located) -> Result<PathBuf> {
        self.program(located, Program::Kubectl).await
    }

    /// A tool for this host, from the cache or a source.
    pub async fn tool(&self, tool: Tool) -> Result<PathBuf, Miss> {
        let need = match &tool {
            Tool::Helm => Need::helm(package::HELM_3),
            Tool::Helm4 => Need::helm(package::HELM_4),
            Tool::Kind(release) => Need::kind(release.parse()?),
        };
        let origin = self.origin(&need).await?;
        Ok(self.obtain(&origin, need.programs[0]).await?)
    }

    async fn program(&self, located: &Located, program: Program) -> Result<PathBuf> {
        let origin = located.origins.get(&program).with_context(|| format!("{program} was not located"))?;
        self.obtain(origin, program).await.with_context(|| format!("cannot get {program} for {}", located.version))
    }

    async fn obtain(&self, origin: &Origin, program: Program) -> Result<PathBuf> {
        match origin {
            Origin::BinDir(path) | Origin::Cache(path) => Ok(path.clone()),
            Origin::Remote(package) => Ok(self.0.cache.install(package, &self.0.http).await?.join(program.name())),
        }
    }

    async fn locate_programs(
        &self,
        wanted: Wanted,
        bin_dir: Option<&Path>,
        programs: &[Program],
    ) -> Result<Located, Miss> {
        let version = match bin_dir {
            Some(dir) => version_in(dir, wanted).await?,
            None => None,
        };
        let (mut origins, mut lacking) = (BTreeMap::new(), Vec::new());
        for &program in programs {
            match own(bin_dir, program)? {
                Some(path) => drop(origins.insert(program, Origin::BinDir(path))),
                None => lacking.push(program),
            }
        }
        if let Some(version) = version.filter(|_| lacking.is_empty()) {
            return Ok(Located { version, origins });
        }
        // What a bin_dir lacks may be of another patch: its API server sets the version.
        let wanted = if version.is_some() { Wanted::minor(wanted.minor) } else { wanted };
        let need = Need::kubernetes(wanted, if lacking.is_empty() { programs } else { &lacking });
        let (release, found) = self.find(&need).await?;
        for (program, origin) in need.programs.iter().zip(found) {
            origins.entry(*program).or_insert(origin);
        }
        Ok(Located { version: version.unwrap_or(Version { minor: release.1, patch: release.2 }), origins })
    }

    async fn origin(&self, need: &Need) -> Result<Origin, Miss> {
        let (_, mut origins) = self.find(need).await?;
        Ok(origins.remove(0))
    }

    /// The release that meets a need, with the origin of each of its programs in order.
    async fn find(&self, need: &Need) -> Result<(ProgramVersion, Vec<Origin>), Miss> {
        let Inner { cache, http, sources, .. } = &*self.0;
        let mut cached =
            cache.newest(need).map(|(release, paths)| (release, paths.into_iter().map(Origin::Cache).collect()));
        // An old patch that was once asked for by number must not pass for the newest of its minor.
        let open_minor = need.open_minor();
        let will_do = |release: ProgramVersion| match open_minor {
            Some(minor) => cache.noted_newest(minor).is_some_and(|newest| release >= newest),
            None => true,
        };
        if let Some(found) = cached.take_if(|(release, _)| will_do(*release)) {
            tracing::debug!("{need}: the cache has {}", found.0);
            return Ok(found);
        }
        let mut reasons = Vec::new();
        for source in sources {
            let offer = match source {
                Source::Upstream(upstream) => upstream.offer(need, http).await.map_err(Miss::Lacking),
                Source::Conda(conda) => conda.offer(need, http, cache).await,
            };
            let packages = match offer {
                Ok(packages) => packages,
                Err(Miss::Lacking(reason)) => {
                    tracing::debug!("{need}: {} {reason}", source.name());
                    reasons.push(format!("{} {reason}", source.name()));
                    continue;
                }
                Err(broken) => return Err(broken),
            };
            let offered = packages[0].release;
            tracing::debug!("{need}: {} has {offered}", source.name());
            if open_minor.is_some() {
                cache.note_newest(offered, !reasons.is_empty() && http.has_met_outage());
            }
            let remote = packages.into_iter().map(|package| Origin::Remote(Arc::new(package))).collect();
            return Ok(cached.filter(|(release, _)| *release >= offered).unwrap_or((offered, remote)));
        }
        if reasons.is_empty() {
            reasons.push("KUBEMATRIX_SOURCES allows no download".into());
        }
        cached.ok_or_else(|| Miss::Lacking(format!("{need} is not in the cache; {}", reasons.join("; "))))
    }
}

/// The version of the API server in a bin_dir, if it holds one.
async fn version_in(dir: &Path, wanted: Wanted) -> Result<Option<Version>> {
    ensure!(dir.is_dir(), "bin_dir {} is not a folder", dir.display());
    let has = |program: &Program| dir.join(program.name()).exists();
    ensure!(
        KUBERNETES.iter().chain([&Program::Etcd]).any(has),
        "bin_dir {} holds no kube-apiserver, nor any other program of a control plane",
        dir.display()
    );
    let Some(apiserver) = own(Some(dir), Program::Apiserver)? else { return Ok(None) };
    let version = version_of(&apiserver, wanted).await?;
    tracing::debug!("{wanted}: the bin_dir {} has {version}", dir.display());
    Ok(Some(version))
}

/// The user's own copy of a program, if there is one.
fn own(bin_dir: Option<&Path>, program: Program) -> Result<Option<PathBuf>> {
    let path = bin_dir.map(|dir| dir.join(program.name())).filter(|path| path.symlink_metadata().is_ok());
    let Some(path) = path.map(std::path::absolute).transpose()? else { return Ok(None) };
    ensure!(which::which(&path).is_ok(), "{} is not an executable file", path.display());
    // A folder of Linux programs may hold a kubectl too, which this host cannot run.
    if program.platform().os != "linux" && is_for_linux(&path)? {
        return Ok(None);
    }
    Ok(Some(path))
}

fn is_for_linux(program: &Path) -> Result<bool> {
    let mut start = Vec::new();
    std::fs::File::open(program)?.take(4).read_to_end(&mut start)?;
    Ok(start == b"\x7fELF")
}

/// The version of a server in a bin_dir. Only Linux can ask it; elsewhere the user says, and the boot verifies.
async fn version_of(server: &Path, wanted: Wanted) -> Result<Version> {
    if !cfg!(target_os = "linux") {
        let patch = wanted.patch.with_context(|| {
            format!("this host cannot ask {} for its version; name the patch, as in {wanted}.3", server.display())
        })?;
        return Ok(Version { minor: wanted.minor, patch });
    }
    let real = ask_version(server).await?;
    ensure!(wanted.accepts(real), "{} is version {real}, not {wanted}", server.display());
    Ok(real)
}

async fn ask_version(server: &Path) -> Result<Version> {
    let mut command = tokio::process::Command::new(server);
    // An old kubelet looks for cloud credentials before it reads its arguments.
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    command.arg("--version").stdin(std::process::Stdio::null()).kill_on_drop(true);
    let context = || format!("cannot run `{} --version`", server.display());
    let output = tokio::time::timeout(Duration::from_secs(30), command.output()).await.with_context(context)?;
    let output = output.with_context(context)?;
    let said = String::from_utf8_lossy(if output.stdout.is_empty() { &output.stderr } else { &output.stdout });
    said.split_whitespace().find_map(|word| word.parse().ok()).filter(|_| output.status.success()).ok_or_else(|| {
        let first = said.lines().next().unwrap_or_default();
        anyhow!("`{} --version` names no Kubernetes release ({}): {first}", server.display(), output.status)
    })
}

#[cfg(test)]
mod tests;
