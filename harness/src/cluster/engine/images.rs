//! Which images the engine has or can get.

use anyhow::{Context, Result, ensure};
use http::header::HOST;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use kubematrix_core::object;
use kubematrix_core::version::Version;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Attached, Engine, Family, PATIENCE, SLOW, docker};
use crate::store::Store;

pub const OFFICIAL_NODES: &str = "kindest/node";
/// Where `ci/node-image` puts its images.
pub const BUILT_NODES: &str = "localhost/kubematrix/node";

/// What the engine says when a registry does not answer. Any other error may be about one image only.
const SILENCES: [&str; 6] =
    ["dial tcp", "proxyconnect", "deadline exceeded", "Client.Timeout", "handshake timeout", "connection reset"];

impl Engine {
    pub async fn has(&self, image: &str) -> bool {
        self.ask(&["image", "inspect", "--format", "{{.Id}}", "--", image]).await.is_ok()
    }

    /// The node images that it has, each with its version.
    pub async fn node_images(&self) -> Result<Vec<(Version, String)>> {
        Ok(node_images(&self.ask(&["image", "ls", "--format", "{{.Repository}}:{{.Tag}}"]).await?))
    }

    /// Why an image that is not local cannot be pulled, if it cannot. An unreachable registry is asked only once.
    pub async fn obstacle_to_pulling(&self, image: &str, store: &Store) -> Option<String> {
        if !store.allows_images() {
            return Some("KUBEMATRIX_SOURCES does not allow `images`".into());
        }
        let registry = registry_of(image);
        let silence = format!("the image registry {registry} cannot be reached");
        if self.silent_registries.lock().contains(registry) {
            return Some(silence);
        }
        let (status, answer) = match timeout(PATIENCE, ask_registry(image)).await {
            Ok(Ok(answered)) => answered,
            Ok(Err(error)) => return Some(format!("the engine cannot be asked about it ({error:#})")),
            Err(_) => (StatusCode::GATEWAY_TIMEOUT, Value::Null),
        };
        let said = object::text(&answer["message"]);
        tracing::debug!("the engine asked {registry} for {image}: {status} {said}");
        let architecture = self.facts.architecture();
        match status {
            StatusCode::OK if is_built_for(&answer, architecture) => None,
            StatusCode::OK => Some(format!("it is not published for {architecture}")),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.client_may_read(image).await => None,
            _ if status == StatusCode::GATEWAY_TIMEOUT || SILENCES.iter().any(|words| said.contains(words)) => {
                self.silent_registries.lock().insert(registry.into());
                Some(silence)
            }
            _ => Some(format!("its registry says: {said}")),
        }
    }

    /// Only the client has the user's credentials, which it would give the daemon for a pull.
    async fn client_may_read(&self, image: &str) -> bool {
        self.run(&mut docker(["manifest", "inspect", "--", image]), PATIENCE).await.is_ok()
    }

    /// Pulls an image unless it is local. Of the clusters that need it at once, one pulls and the others wait.
    pub async fn obtain(&self, image: &str, store: &Store) -> Result<()> {
        let once = self.obtained.lock().entry(image.into()).or_default().clone();
        once.get_or_try_init(|| self.pull_unless_local(image, store)).await?;
        Ok(())
    }

    async fn pull_unless_local(&self, image: &str, store: &Store) -> Result<()> {
        if self.has(image).await {
            return Ok(());
        }
        let lack = format!("the Docker engine has no image {image}");
        ensure!(store.allows_images(), "{lack}, and KUBEMATRIX_SOURCES does not allow `images`");
        let pulled = self.run(&mut docker(["pull", "--quiet", "--", image]), SLOW).await;
        pulled.map(drop).with_context(|| format!("{lack} and cannot pull it"))
    }

    /// Runs a program of a local node image in a container as privileged as a node. Returns what it printed, or the
    /// engine's complaint.
    pub async fn try_privileged(&self, image: &str, program: &str, args: &[&str]) -> Result<String, String> {
        let family = Family::create();
        let name = family.member("probe");
        let mut command = vec!["run", "--rm", "--name", &name, "--privileged", "--network=none"];
        // The tmpfs keeps the engine from copying the image's /var into a volume.
        command.extend(["--tmpfs=/var", "--entrypoint", program, "--", image]);
        command.extend(args);
        self.ask(&command).await.map_err(|error| {
            let said = error.to_string();
            said.lines().skip(1).find(|line| !line.trim().is_empty()).unwrap_or(&said).to_owned()
        })
    }
}

/// Has the daemon look an image up, with the mirrors and the proxy that its pull would use. The command line has no
/// such question, but it lends its connection.
async fn ask_registry(image: &str) -> Result<(StatusCode, Value)> {
    let Attached { stream, process: _process } = Attached::spawn(docker(["system", "dial-stdio"]))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let request = Request::get(format!("/distribution/{image}/json")).header(HOST, "docker").body(String::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = body.collect().await?.to_bytes();
    Ok((head.status, serde_json::from_slice(&body).unwrap_or_default()))
}

fn registry_of(image: &str) -> &str {
    let first = image.split_once('/').map(|(first, _)| first);
    first.filter(|first| first.contains(['.', ':']) || *first == "localhost").unwrap_or("docker.io")
}

/// An old manifest names no platform.
fn is_built_for(distribution: &Value, architecture: &str) -> bool {
    let platforms = object::list(&distribution["Platforms"]);
    platforms.is_empty() || platforms.iter().any(|platform| platform["architecture"] == architecture)
}

pub fn tagged_version(image: &str) -> Option<Version> {
    image.split('@').next()?.rsplit_once(':')?.1.parse().ok()
}

fn node_images(tags: &str) -> Vec<(Version, String)> {
    let mut images = Vec::new();
    for tag in tags.lines() {
        if let Some((OFFICIAL_NODES | BUILT_NODES, _)) = tag.split_once(':')
            && let Some(version) = tagged_version(tag)
        {
            images.push((version, tag.into()));
        }
    }
    images
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_node_images_with_a_version_are_listed() {
        let images =
            node_images("kindest/node:v1.21.1\napp:1.21.30\nkindest/node:<none>\nlocalhost/kubematrix/node:v1.22.4");
        let versions: Vec<String> = images.iter().map(|(version, _)| version.to_string()).collect();
        assert_eq!(versions, ["1.21.1", "1.22.4"]);
    }
}
