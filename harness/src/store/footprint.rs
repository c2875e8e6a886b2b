//! How much a run has to download and store.
//!
//! Sources give no unpacked size, so the figures are typical ones. They are on the low side, since a run that does not
//! fit by them is refused.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indicatif::DecimalBytes;

use super::package::{Format, Package, Program};

const MB: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Download {
    /// Downloads of one name happen once.
    name: String,
    fetched: u64,
    stored: u64,
    /// A folder on the disk that takes it, unless that is out of this host's sight.
    folder: Option<PathBuf>,
}

impl Download {
    pub(super) fn of_package(package: &Package, cache: &Path) -> Self {
        let stored: u64 = package.programs.iter().map(|program| typical_size(*program)).sum();
        let fetched = if package.format == Format::Executable { stored } else { stored / 3 };
        let folder = cache.ancestors().find(|folder| folder.exists()).map(Path::to_owned);
        Self { name: package.title(), fetched, stored, folder }
    }

    pub fn of_node_image(name: &str, folder: Option<PathBuf>) -> Self {
        Self { name: name.into(), fetched: 400 * MB, stored: 1000 * MB, folder }
    }

    pub fn of_base_image(name: &str, folder: Option<PathBuf>) -> Self {
        Self { name: name.into(), fetched: 30 * MB, stored: 75 * MB, folder }
    }
}

fn typical_size(program: Program) -> u64 {
    match program {
        Program::Apiserver | Program::ControllerManager | Program::Kubelet => 100 * MB,
        Program::Scheduler | Program::Kubectl | Program::KubeProxy | Program::Helm => 45 * MB,
        Program::Etcd => 20 * MB,
        Program::Kind => 7 * MB,
    }
}

#[derive(Default)]
pub struct Footprint(BTreeMap<String, Download>);

impl Footprint {
    pub fn add(&mut self, downloads: Vec<Download>) {
        for download in downloads {
            self.0.insert(download.name.clone(), download);
        }
    }

    fn stored(&self) -> u64 {
        self.0.values().map(|download| download.stored).sum()
    }

    /// Whether a user would want to hear of it before a run.
    pub fn is_large(&self) -> bool {
        self.stored() >= 2000 * MB
    }

    /// Says what does not fit, if anything.
    pub fn shortage(&self) -> Option<String> {
        // For each disk, the folders on it and what they take.
        let mut disks: BTreeMap<u64, (Vec<&Path>, u64)> = BTreeMap::new();
        for download in self.0.values() {
            let Some(folder) = download.folder.as_deref() else { continue };
            let Ok(metadata) = folder.metadata() else { continue };
            let (folders, needed) = disks.entry(metadata.dev()).or_default();
            if !folders.contains(&folder) {
                folders.push(folder);
            }
            *needed += download.stored;
        }
        for (folders, needed) in disks.into_values() {
            let Some(free) = free_bytes(folders[0]).filter(|free| *free < needed) else { continue };
            let folders: Vec<String> = folders.iter().map(|folder| folder.display().to_string()).collect();
            return Some(format!(
                "the downloads need about {} in {}, and only {} is free there; make room, or name fewer versions",
                DecimalBytes(needed),
                folders.join(" and "),
                DecimalBytes(free)
            ));
        }
        None
    }
}

#[allow(clippy::useless_conversion, reason = "the counts are narrower on macOS")]
fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(folder).ok()?;
    Some(u64::from(disk.blocks_available()) * u64::from(disk.fragment_size()))
}

impl std::fmt::Display for Footprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.is_empty() {
            return f.write_str("download nothing");
        }
        let fetched: u64 = self.0.values().map(|download| download.fetched).sum();
        let gigabytes = |bytes: u64| bytes.div_ceil(100 * MB) as f64 / 10.0;
        write!(f, "download about {:.1} GB and store about {:.1} GB", gigabytes(fetched), gigabytes(self.stored()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_counts_once_and_only_a_disk_in_sight_can_be_short() {
        let image = |name: &str| Download::of_node_image(name, Some(std::env::temp_dir()));
        let mut footprint = Footprint::default();
        footprint.add(vec![image("a"), image("b"), image("a")]);
        assert_eq!(footprint.to_string(), "download about 0.8 GB and store about 2.0 GB");

        let huge = Download { stored: u64::MAX / 4, ..image("huge") };
        let shortage = |download| {
            let mut footprint = Footprint::default();
            footprint.add(vec![download]);
            footprint.shortage()
        };
        assert!(shortage(huge.clone()).unwrap().contains(std::env::temp_dir().to_str().unwrap()));
        assert_eq!(shortage(Download { folder: None, ..huge }), None);
    }
}
