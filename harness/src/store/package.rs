//! What is asked of a source, and what it offers.

use std::env::consts::{ARCH, OS};
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Result, bail};
use kubematrix_core::catalog;
use kubematrix_core::version::Wanted;
use reqwest::Url;
use serde::{Deserialize, Serialize};

/// Helm 4 installs with server-side apply, which the oldest servers lack.
pub const HELM_3: ProgramVersion = ProgramVersion(3, 19, 0);
pub const HELM_4: ProgramVersion = ProgramVersion(4, 2, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    Apiserver,
    ControllerManager,
    Scheduler,
    Kubectl,
    Kubelet,
    KubeProxy,
    Etcd,
    Helm,
    Kind,
}

/// The major, minor and patch number of any of the programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProgramVersion(pub u32, pub u32, pub u32);

/// An operating system and processor, as Go names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub os: &'static str,
    pub arch: &'static str,
}

/// Programs that must all be of one release.
pub struct Need {
    pub programs: Vec<Program>,
    pub accepted: RangeInclusive<ProgramVersion>,
    /// The release to ask for where there is no index to choose from. `None` is the newest patch.
    pub preferred: Option<ProgramVersion>,
}

/// One file to download, and the programs in it.
#[derive(Clone, Debug)]
pub struct Package {
    pub source: &'static str,
    pub name: String,
    pub release: ProgramVersion,
    pub platform: Platform,
    pub url: Url,
    /// SHA-256 or SHA-512, in lower-case hexadecimal.
    pub checksum: String,
    pub format: Format,
    pub programs: Vec<Program>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Executable,
    TarGz,
    TarBz2,
    Conda,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Apiserver => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
            Self::Etcd => "etcd",
            Self::Helm => "helm",
            Self::Kind => "kind",
        }
    }

    /// Servers are Linux programs on every host: where it cannot run them, they run in containers.
    pub fn platform(self) -> Platform {
        let os = match (self, OS) {
            (Self::Kubectl | Self::Helm | Self::Kind, "macos") => "darwin",
            (Self::Kubectl | Self::Helm | Self::Kind, os) => os,
            _ => "linux",
        };
        let arch = match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64le",
            other => other,
        };
        Platform { os, arch }
    }
}

impl Platform {
    /// The platform whose build of a program serves this one. A Mac runs the Intel kubectl where there is no other.
    pub fn of_build(self, program: Program, release: ProgramVersion) -> Self {
        let is_built = catalog::behaviour().kubectl_on_apple_silicon.overlaps(Wanted::minor(release.1));
        match (program, self.os, self.arch) {
            (Program::Kubectl, "darwin", "arm64") if !is_built => Self { arch: "amd64", ..self },
            _ => self,
        }
    }
}

impl Need {
    pub fn kubernetes(wanted: Wanted, programs: &[Program]) -> Self {
        let at = |patch| ProgramVersion(1, wanted.minor, patch);
        let accepted = at(wanted.patch.unwrap_or(0))..=at(wanted.patch.unwrap_or(u32::MAX));
        Self { programs: programs.to_vec(), accepted, preferred: wanted.patch.map(at) }
    }

    pub fn etcd(minor: u32) -> Result<Self> {
        let release: ProgramVersion = catalog::etcd(minor).parse()?;
        let accepted = ProgramVersion(release.0, release.1, 0)..=ProgramVersion(release.0, release.1, u32::MAX);
        Ok(Self { programs: vec![Program::Etcd], accepted, preferred: Some(release) })
    }

    /// Any release of the same major will do.
    pub fn helm(preferred: ProgramVersion) -> Self {
        let accepted = ProgramVersion(preferred.0, 0, 0)..=ProgramVersion(preferred.0, u32::MAX, 0);
        Self { programs: vec![Program::Helm], accepted, preferred: Some(preferred) }
    }

    pub fn kind(release: ProgramVersion) -> Self {
        Self { programs: vec![Program::Kind], accepted: release..=release, preferred: Some(release) }
    }

    /// The Kubernetes minor whose newest patch this asks for.
    pub fn open_minor(&self) -> Option<u32> {
        self.preferred.is_none().then(|| self.accepted.start().1)
    }
}

impl Package {
    pub fn title(&self) -> String {
        format!("{} {}", self.name, self.release)
    }
}

impl FromStr for ProgramVersion {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().trim_start_matches('v').split('.').map(str::parse).collect::<Vec<_>>()[..] {
            [Ok(major), Ok(minor), Ok(patch)] => Ok(Self(major, minor, patch)),
            _ => bail!("`{text}` is not a release such as 1.2.3"),
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for ProgramVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os, self.arch)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if let [only] = self.programs[..] { only.name() } else { "Kubernetes" };
        match self.preferred {
            Some(release) => write!(f, "{name} {release}"),
            None => write!(f, "{name} 1.{}", self.accepted.start().1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apple_silicon_gets_the_intel_kubectl_of_old_releases() {
        let arch =
            |os, minor| Platform { os, arch: "arm64" }.of_build(Program::Kubectl, ProgramVersion(1, minor, 0)).arch;
        assert_eq!([arch("darwin", 20), arch("darwin", 21), arch("linux", 12)], ["amd64", "arm64", "arm64"]);
    }
}
