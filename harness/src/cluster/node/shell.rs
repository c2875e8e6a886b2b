//! Working inside a real node. Scripts use only what every node image has: bash, coreutils, iptables and ctr.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use futures::future::try_join_all;
use kubematrix_core::text::shell_line;
use tokio::process::Command;

use crate::cluster::Context;
use crate::cluster::engine::{Engine, QUICK, SLOW, docker};

const LIST_IMAGES: &str =
    "until ctr --namespace=k8s.io --connect-timeout=200ms images list --quiet 2>/dev/null; do sleep 0.05; done";

#[derive(Clone)]
pub struct NodeShell {
    pub engine: Arc<Engine>,
    /// The container's name, which is the Node's too.
    pub name: String,
}

impl NodeShell {
    /// The command that runs a script there. Killing it does not end the script, but closes its output.
    pub fn command(&self, script: &str, args: &[&str]) -> Command {
        let mut command = docker(["exec", &self.name, "bash", "-ec", script, "-"]);
        command.args(args);
        command
    }

    /// Runs a short script, which has to succeed, and returns what it printed.
    pub async fn run(&self, script: &str, args: &[&str]) -> Result<String> {
        self.engine.run(&mut self.command(script, args), QUICK).await
    }

    /// The images that its runtime holds, once that answers.
    pub async fn images(&self) -> Result<Vec<String>> {
        let listed = self.run(LIST_IMAGES, &[]).await.context("containerd does not answer")?;
        Ok(listed.lines().map(String::from).collect())
    }

    /// Gives it an image that the engine has.
    pub async fn load_image(&self, image: &str) -> Result<()> {
        self.import(&["docker", "save", "--", image]).await.with_context(|| format!("cannot load {image}"))
    }

    pub async fn load_archive(&self, archive: &Path) -> Result<()> {
        let archive = archive.to_string_lossy();
        self.import(&["cat", "--", &archive]).await.with_context(|| format!("cannot load {archive}"))
    }

    /// Imports the image archive that a command prints.
    pub async fn import(&self, source: &[&str]) -> Result<()> {
        // Left packed, layers suit whichever snapshotter the node uses.
        self.feed(source, "ctr --namespace=k8s.io images import --no-unpack -").await
    }

    /// Runs a script on what a command of this host prints.
    pub async fn feed(&self, source: &[&str], script: &str) -> Result<()> {
        let sink = ["docker", "exec", "--interactive", &self.name, "bash", "-ec", script];
        let mut pipeline = Command::new("bash");
        pipeline.args(["-o", "pipefail", "-c", &format!("{} | {}", shell_line(source), shell_line(sink))]);
        self.engine.run(&mut pipeline, SLOW).await.map(drop)
    }
}

/// Gives the nodes of a cluster matrix.toml's `images`. The engine pulls each at most once in a run.
pub async fn load_configured_images(context: &Context, nodes: &[&NodeShell]) -> Result<()> {
    let (Some(first), images @ [_, ..]) = (nodes.first(), &context.config.file.images[..]) else { return Ok(()) };
    let held = try_join_all(nodes.iter().map(|node| node.images())).await?.swap_remove(0);
    for image in images {
        let came_with_node = held.iter().any(|name| is_same_image(name, image));
        if came_with_node && !first.engine.has(image).await {
            continue;
        }
        first.engine.obtain(image, &context.store).await?;
        try_join_all(nodes.iter().map(|node| node.load_image(image))).await?;
    }
    Ok(())
}

/// containerd spells out what Docker leaves to be understood.
fn is_same_image(in_node: &str, image: &str) -> bool {
    ["", "docker.io/", "docker.io/library/"].iter().any(|prefix| in_node.strip_prefix(prefix) == Some(image))
}
