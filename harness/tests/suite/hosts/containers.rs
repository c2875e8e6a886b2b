//! What the real Docker client and engine answer.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;
use crate::loopback;

const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

fn digest(content: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

#[test]
#[ignore = "needs an engine: ci/test-containers"]
fn the_daemon_finds_a_pinned_image_though_its_tag_was_pushed_again() {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let config = json!({"architecture": architecture, "os": "linux"}).to_string();
    let blob = json!({"mediaType": "application/vnd.docker.container.image.v1+json", "size": config.len(), "digest": digest(&config)});
    let pinned = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": blob, "layers": []}).to_string();
    let pin = digest(&pinned);
    let registry = loopback::http(move |path| match path.rsplit('/').next()? {
        "" => Some(("application/json", "{}".into())),
        "v1.21.1" => Some((MANIFEST, format!("{pinned}\n").into())),
        name if name == digest(&pinned) => Some((MANIFEST, pinned.clone().into())),
        name if name == digest(&config) => Some(("application/json", config.clone().into())),
        _ => None,
    });
    let image = format!("{registry}/node:v1.21.1@{pin}");
    let project = Project::new("1.21", &format!("[versions.'1.21']\nkind_image = '{image}'"));
    stand_in(&project, "kind", "echo kind v0.20.0");

    let mut doctor = project.command(&["doctor", "--backend", "kind"]);
    with_first_on_path(&mut doctor, &project.path("bin")).env("KUBEMATRIX_SOURCES", "images");
    let ran = project.ran(doctor.output().unwrap());
    assert!(ran.exits(0).stdout.contains("(to be pulled)"), "{}", ran.stdout);

    project
        .file("matrix.toml", format!("kubernetes = '1.21'\n[versions.'1.21']\nkind_image = '{registry}/node:v1.21.9'"));
    let ran = project.ran(doctor.output().unwrap());
    assert!(ran.exits(3).stdout.contains("its registry says"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs an engine and root: ci/test-containers"]
fn a_folder_that_the_engine_does_not_share_is_noticed() {
    let project = Project::new("1.21", "");
    let mut doctor = Command::new("unshare");
    doctor.args(["--mount", "sh", "-ec", r#"mount -t tmpfs tmpfs "$TMPDIR"; exec "$0" doctor --backend kind"#]);
    doctor.arg(env!("CARGO_BIN_EXE_kubematrix")).current_dir(project.path("")).env("TMPDIR", project.path("tmp"));
    let ran = project.ran(doctor.output().unwrap());
    assert!(ran.exits(3).stdout.contains("the Docker engine cannot see the folder"), "{}", ran.stdout);
}
