//! The release's archive, the action, the files that `init --ci` writes, and the shipped scenarios' conditions.

mod action;
mod init;
mod patches;
mod runner;

use std::fs;
use std::process::Command;

use serde_yaml::Value;

use crate::loopback;
use crate::support::{Project, Ran, repository};

const OWN: &str = "an-owner/a-repo";
const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const REAL: &str = concat!("exec '", env!("CARGO_BIN_EXE_kubematrix"), "' \"$@\"");

/// A machine in CI, with a site that has a release of kubematrix.
struct Machine {
    /// What is outside the checkout.
    disk: Project,
    site: String,
}

impl Machine {
    /// The release's program is this shell script, which is quicker to pack than the real one.
    fn with_release(script: &str) -> Self {
        let disk = Project::new("1.22", "");
        disk.file("program", format!("#!/bin/sh\n{script}\n"));
        let mut release = Command::new(repository().join("ci/release"));
        disk.ran(release.args(["--program", "program", "dist"]).current_dir(disk.path("")).output().unwrap()).exits(0);
        let dist = disk.path("dist");
        let site = loopback::http(move |path| {
            let name = path.strip_prefix(&format!("/{OWN}/releases/download/{TAG}/"))?;
            Some(("application/octet-stream", fs::read(dist.join(name)).ok()?))
        });
        Self { disk, site: format!("http://{site}") }
    }

    fn archive(&self) -> String {
        format!("dist/kubematrix-{}-unknown-linux-gnu.tar.gz", std::env::consts::ARCH)
    }

    /// Makes the archive differ from its checksum, and leaves it fit to unpack.
    fn spoil_archive(&self) {
        let archive = fs::read(self.disk.path(&self.archive())).unwrap();
        self.disk.file(&self.archive(), [&archive[..], &[0]].concat());
    }
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

fn bash(project: &Project, script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script]).current_dir(project.path(""));
    command.env("TMPDIR", project.path("tmp")).env("NO_COLOR", "1").env("KUBEMATRIX_SOURCES", "conda-forge");
    command
}

fn shell(project: &Project, script: &str) -> Ran {
    project.ran(bash(project, script).output().unwrap())
}

#[test]
fn the_archive_has_its_checksum_and_is_where_binstall_looks() {
    let machine = Machine::with_release(REAL);
    shell(&machine.disk, "cd dist; sha256sum --check *.sha256").exits(0);
    let metadata = Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--format-version=1"]).output().unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "kubematrix").unwrap();
    let filled = |key: &str| {
        let template = package["metadata"]["binstall"][key].as_str().unwrap();
        let text = template.replace("{ repo }", &format!("{}/{OWN}", machine.site));
        let text = text.replace("{ target }", &format!("{}-unknown-linux-gnu", std::env::consts::ARCH));
        text.replace("{ version }", &TAG[1..]).replace("{ name }", "kubematrix").replace("{ bin }", "kubematrix")
    };
    let (url, program) = (filled("pkg-url"), filled("bin-dir"));
    let ran = shell(&machine.disk, &format!("curl -fsS {url} | tar -xz; ./{program} --version"));
    assert_eq!(ran.exits(0).stdout, format!("kubematrix {}\n", &TAG[1..]));
}

#[test]
fn the_workflows_pass_actionlint() {
    let mut actionlint = Command::new("actionlint");
    let output = actionlint.current_dir(repository()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
