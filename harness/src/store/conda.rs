//! The conda-forge channel, read without conda.

use std::io::{BufReader, Read, Seek, Write};
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use reqwest::Url;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::Miss;
use super::cache::Cache;
use super::http::{Cut, Http, base_url};
use super::package::{Format, Need, Package, Platform, Program, ProgramVersion};

pub const NAME: &str = "conda-forge";
const ADDRESS: &str = "https://conda.anaconda.org/conda-forge";
const INDEX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

const NODE: &str = "kubernetes-node";
const NODE_PROGRAMS: [Program; 2] = [Program::Kubelet, Program::KubeProxy];

/// The packages that we use, and the programs in each. `kubernetes` was split up in 1.17.
const PACKAGES: [(&str, &[Program]); 7] = [
    (NODE, &NODE_PROGRAMS),
    ("kubernetes-server", &[Program::Apiserver, Program::ControllerManager, Program::Scheduler]),
    ("kubernetes-client", &[Program::Kubectl]),
    ("kubernetes", &super::KUBERNETES),
    ("etcd", &[Program::Etcd]),
    ("kubernetes-helm", &[Program::Helm]),
    ("kubernetes-kind", &[Program::Kind]),
];

type IndexOrWhyNot = Result<Vec<Build>, String>;

pub struct Conda {
    channel: Url,
    /// The index of each platform as this run read it, or why it could not.
    indexes: Mutex<Vec<(Platform, IndexOrWhyNot)>>,
}

/// One of our packages in the channel's index.
#[derive(Clone, Serialize, Deserialize)]
struct Build {
    file: String,
    name: String,
    release: ProgramVersion,
    number: u64,
    sha256: String,
}

impl Conda {
    pub fn new(var: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        Ok(Self { channel: base_url(var, "KUBEMATRIX_CONDA_URL", ADDRESS)?, indexes: Mutex::default() })
    }

    /// A package for each program needed, all of the newest release that has them all.
    pub async fn offer(&self, need: &Need, http: &Http, cache: &Cache) -> Result<Vec<Package>, Miss> {
        let mut candidates = Vec::new();
        for &program in &need.programs {
            let platform = program.platform().of_build(program, *need.accepted.start());
            let mut builds = self.index(platform, http, cache).await?;
            builds.retain(|build| need.accepted.contains(&build.release) && build.programs().contains(&program));
            // A .conda unpacks many times faster than a .tar.bz2.
            builds
                .sort_by_key(|build| std::cmp::Reverse((build.release, build.number, build.format() == Format::Conda)));
            candidates.push((program, builds));
        }
        let of_release = |release: ProgramVersion| {
            let build_of = |(program, builds): &(Program, Vec<Build>)| {
                self.package(*program, builds.iter().find(|build| build.release == release)?)
            };
            candidates.iter().map(build_of).collect::<Option<Vec<_>>>()
        };
        let newest = candidates[0].1.iter().find_map(|build| of_release(build.release));
        newest.ok_or_else(|| Miss::Lacking("does not have it".into()))
    }

    fn package(&self, program: Program, build: &Build) -> Option<Package> {
        let platform = program.platform();
        let folder = subdir(platform.of_build(program, build.release));
        Some(Package {
            source: NAME,
            name: build.name.clone(),
            release: build.release,
            platform,
            url: self.channel.join(&format!("{folder}/{}", build.file)).ok()?,
            checksum: build.sha256.to_ascii_lowercase(),
            format: build.format(),
            programs: build.programs().to_vec(),
        })
    }

    async fn index(&self, platform: Platform, http: &Http, cache: &Cache) -> Result<Vec<Build>, Miss> {
        let mut indexes = self.indexes.lock().await;
        if let Some((_, index)) = indexes.iter().find(|(known, _)| *known == platform) {
            return Ok(index.clone()?);
        }
        let url = self.channel.join(&format!("{}/repodata.json.zst", subdir(platform)));
        let url = url.context("the channel's address takes no path")?;
        // What is kept of the index depends on the packages too.
        let key = format!("conda-{}", hex::encode(&Sha256::digest(format!("{url} {PACKAGES:?}"))[..8]));
        let name = format!("index/{key}.json");
        // The lock only saves a second download, so a cache that is read-only does without it.
        let _lock = cache.lock(&key).await.ok();
        let path = cache.path(&name);
        let kept: Option<Vec<Build>> = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        let index = match kept {
            Some(builds) if age.is_some_and(|age| age < INDEX_LIFETIME) => Ok(builds),
            _ => match download_index(&url, http).await {
                Ok(builds) => {
                    cache.note(&name, &serde_json::to_vec(&builds).context("cannot keep the index")?);
                    Ok(builds)
                }
                Err(Miss::Lacking(reason)) => Err(reason),
                Err(Miss::Broken(error)) => return Err(error.context("cannot read the index of conda-forge").into()),
            },
        };
        indexes.push((platform, index.clone()));
        Ok(index?)
    }
}

impl Build {
    fn format(&self) -> Format {
        if self.file.ends_with(".conda") { Format::Conda } else { Format::TarBz2 }
    }

    fn programs(&self) -> &'static [Program] {
        PACKAGES.iter().find(|(name, _)| *name == self.name).map_or(&[], |(_, programs)| programs)
    }
}

pub fn subdir(platform: Platform) -> String {
    let os = if platform.os == "darwin" { "osx" } else { platform.os };
    let arch = match (platform.os, platform.arch) {
        (_, "amd64") => "64",
        ("linux", "arm64") => "aarch64",
        (_, arch) => arch,
    };
    format!("{os}-{arch}")
}

async fn download_index(url: &Url, http: &Http) -> Result<Vec<Build>, Miss> {
    let response = http.ask(url).await?.ok_or_else(|| Miss::Lacking("has no index for this platform".into()))?;
    Ok(receive_index(response, http).await?)
}

async fn receive_index(response: reqwest::Response, http: &Http) -> Result<Vec<Build>> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    match http.receive(response, "the index of conda-forge", |chunk| file.write_all(chunk)).await {
        Ok(()) => {}
        Err(Cut::Network(why)) => bail!("the download failed: {why}"),
        Err(Cut::Disk(error)) => return Err(error).context("cannot write a temporary file"),
    }
    file.rewind()?;
    let bar = http.bar("reading the index of conda-forge".into());
    bar.set_length(file.metadata()?.len());
    let cancel = CancellationToken::new();
    let _stop_when_dropped = cancel.clone().drop_guard();
    tokio::task::spawn_blocking(move || read_index(Cancellable(bar.wrap_read(file), cancel))).await?
}

struct Cancellable<R>(R, CancellationToken);

impl<R: Read> Read for Cancellable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.1.is_cancelled() { Err(std::io::Error::other("interrupted")) } else { self.0.read(buffer) }
    }
}

/// Streams through the index, which is hundreds of megabytes, and keeps only our packages.
fn read_index(compressed: impl Read) -> Result<Vec<Build>> {
    #[derive(Deserialize)]
    struct Index {
        #[serde(default, deserialize_with = "our_builds")]
        packages: Vec<Build>,
        #[serde(default, deserialize_with = "our_builds", rename = "packages.conda")]
        newer_packages: Vec<Build>,
    }
    let index: Index = serde_json::from_reader(BufReader::with_capacity(1 << 17, zstd::Decoder::new(compressed)?))?;
    Ok([index.packages, index.newer_packages].concat())
}

fn our_builds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Build>, D::Error> {
    #[derive(Deserialize)]
    struct Record {
        version: String,
        #[serde(default)]
        build_number: u64,
        sha256: Option<String>,
        #[serde(default)]
        depends: Vec<String>,
    }

    struct Ours;

    impl<'de> Visitor<'de> for Ours {
        type Value = Vec<Build>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("packages by file name")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Build>, A::Error> {
            let mut builds = Vec::new();
            while let Some(file) = map.next_key::<String>()? {
                // A file is named NAME-VERSION-BUILD.
                let name = file.rsplitn(3, '-').nth(2).unwrap_or_default().to_owned();
                if !PACKAGES.iter().any(|(ours, _)| *ours == name) {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
                let record: Record = map.next_value()?;
                let is_empty_shell = record.depends.iter().any(|other| other.starts_with("kubernetes-client"));
                if let (Ok(release), Some(sha256)) = (record.version.parse(), record.sha256)
                    && !(name == "kubernetes" && is_empty_shell)
                {
                    let build = Build { file, name, release, number: record.build_number, sha256 };
                    // Its node programs get an entry of their own in the cache, as those of later releases do.
                    if build.name == "kubernetes" {
                        builds.push(Build { name: NODE.into(), ..build.clone() });
                    }
                    builds.push(build);
                }
            }
            Ok(builds)
        }
    }

    deserializer.deserialize_map(Ours)
}
