//! The folder of unpacked packages. An entry appears whole, by one rename, and is only read afterwards.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::http::Http;
use super::package::{Need, Package, Program, ProgramVersion};
use super::unpack::unpack;

const LAYOUT: &str = "v1";
const RECEIPT: &str = "receipt.json";
const PROVISIONAL: &str = " for now";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Cache {
    root: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    release: ProgramVersion,
    source: String,
    checksum: String,
    /// The length of each program, by which one that was cut short is noticed.
    sizes: BTreeMap<String, u64>,
}

impl Receipt {
    /// The receipt of an entry whose programs are all as they were installed.
    fn of_intact(entry: &Path) -> Option<Self> {
        let receipt: Self = serde_json::from_slice(&fs::read(entry.join(RECEIPT)).ok()?).ok()?;
        let intact = |(name, size): (&String, &u64)| {
            let path = entry.join(name);
            path.metadata().is_ok_and(|file| file.len() == *size) && which::which(&path).is_ok()
        };
        receipt.sizes.iter().all(intact).then_some(receipt)
    }
}

impl Cache {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(LAYOUT).join(name)
    }

    /// The newest release of which every program needed is here, with their paths.
    pub fn newest(&self, need: &Need) -> Option<(ProgramVersion, Vec<PathBuf>)> {
        let held: Vec<_> = need.programs.iter().map(|program| self.releases(*program)).collect();
        held[0].range(need.accepted.clone()).rev().find_map(|(release, _)| {
            Some((*release, held.iter().map(|paths| paths.get(release).cloned()).collect::<Option<_>>()?))
        })
    }

    fn releases(&self, program: Program) -> BTreeMap<ProgramVersion, PathBuf> {
        let entries = fs::read_dir(self.path(&program.platform().to_string())).into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(|entry| entry.join(program.name()).exists())
            .filter_map(|entry| Some((Receipt::of_intact(&entry)?.release, entry.join(program.name()))))
            .collect()
    }

    /// What a source last gave as the newest patch of a Kubernetes minor.
    pub fn noted_newest(&self, minor: u32) -> Option<ProgramVersion> {
        let path = self.path(&format!("index/newest-1.{minor}"));
        let note = fs::read_to_string(&path).ok()?;
        let is_fresh = path.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age < DAY);
        match note.strip_suffix(PROVISIONAL) {
            Some(release) => release.parse().ok().filter(|_| is_fresh),
            None => note.parse().ok(),
        }
    }

    /// A note is provisional if a better source did not answer. It then holds for a day.
    pub fn note_newest(&self, release: ProgramVersion, is_provisional: bool) {
        let note = format!("{release}{}", if is_provisional { PROVISIONAL } else { "" });
        self.note(&format!("index/newest-1.{}", release.1), note.as_bytes());
    }

    /// Keeps something that can be asked for again, so a cache that cannot be written is no error.
    pub fn note(&self, name: &str, content: &[u8]) {
        let path = self.path(name);
        let write = || -> io::Result<()> {
            let folder = path.parent().unwrap_or(&self.root);
            fs::create_dir_all(folder)?;
            let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            file.write_all(content)?;
            file.persist(&path)?;
            Ok(())
        };
        write().ok();
    }

    /// Waits for a lock that other tasks and processes share. It polls, so that an interrupt need not wait.
    pub async fn lock(&self, name: &str) -> io::Result<File> {
        fs::create_dir_all(self.path("locks"))?;
        let file = File::create(self.path("locks").join(name))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    fn entry(&self, package: &Package) -> PathBuf {
        self.path(&package.platform.to_string()).join(format!("{}-{}", package.name, package.release))
    }

    pub fn has(&self, package: &Package) -> bool {
        Receipt::of_intact(&self.entry(package)).is_some()
    }

    /// The folder that holds a package's programs, downloaded and unpacked unless it is already there.
    pub async fn install(&self, package: &Package, http: &Http) -> Result<PathBuf> {
        let entry = self.entry(package);
        if self.has(package) {
            return Ok(entry);
        }
        let unwritable =
            || format!("cannot write to the cache {}; KUBEMATRIX_CACHE moves it elsewhere", self.root.display());
        let key = format!("{}-{}-{}", package.name, package.release, package.platform);
        let _lock = self.lock(&key).await.with_context(unwritable)?;
        if self.has(package) {
            return Ok(entry);
        }
        let staging = self.staging(&key).with_context(unwritable)?;
        let (download, unpacked) = (staging.path().join("download"), staging.path().join("entry"));
        http.download_verified(package, &download).await?;

        let bar = http.bar(format!("unpacking {}", package.title()));
        let cancel = CancellationToken::new();
        let _stop_when_dropped = cancel.clone().drop_guard();
        let (owned, target) = (package.clone(), unpacked.clone());
        let sizes = tokio::task::spawn_blocking(move || unpack(&owned, &download, &target, &bar, &cancel))
            .await?
            .with_context(|| format!("cannot unpack {} into {}", package.title(), self.root.display()))?;

        let Package { release, source, checksum, .. } = package.clone();
        let receipt = serde_json::to_vec(&Receipt { release, source: source.into(), checksum, sizes })?;
        let publish = || -> io::Result<()> {
            fs::write(unpacked.join(RECEIPT), receipt)?;
            fs::create_dir_all(self.path(&package.platform.to_string()))?;
            if entry.exists() {
                fs::rename(&entry, staging.path().join("damaged"))?;
            }
            fs::rename(&unpacked, &entry)
        };
        publish().with_context(unwritable)?;
        Ok(entry)
    }

    /// A new folder to work in. The caller holds the key's lock, so any other of that key was left by a killed run.
    fn staging(&self, key: &str) -> io::Result<tempfile::TempDir> {
        let (folder, prefix) = (self.path("partial"), format!("{key}."));
        fs::create_dir_all(&folder)?;
        for left in fs::read_dir(&folder)?.flatten() {
            if left.file_name().to_string_lossy().starts_with(&prefix) {
                fs::remove_dir_all(left.path())?;
            }
        }
        tempfile::Builder::new().prefix(&prefix).tempdir_in(folder)
    }
}
