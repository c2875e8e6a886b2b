//! Upgrading nodes in place with kubeadm, from what the next version's node image holds.

use anyhow::{Context, Result};
use kubematrix_core::catalog;
use kubematrix_core::version::Version;

use super::choice::Image;
use super::nodes::{KindNode, Nodes};
use crate::cluster::engine::{Family, SLOW, docker};
use crate::cluster::{Node, NodeShell};

const EXPORT_IMAGES: &str = r#"
    containerd &>/dev/null &
    until names=$(ctr --namespace=k8s.io images list --quiet 2>/dev/null); do kill -0 $!; sleep 0.1; done
    ctr --namespace=k8s.io images export - $(grep -E '/(kube-[a-z-]+|etcd|coredns|pause):' <<<"$names")
"#;
const STAGE_PROGRAMS: &str = "mkdir -p /kind/next && tar -x -C /kind/next && mv -f /kind/next/kube{adm,ctl} /usr/bin";
const REPLACE_KUBELET: &str = r#"
    mv -f /kind/next/kubelet /usr/bin
    echo "$1" >/kind/version
    systemctl restart kubelet
"#;

/// Gives every node the new programs and images, and upgrades the control plane.
/// kubeadm copies the proxy settings among `variables` into the components that it writes.
pub async fn control_plane(nodes: &Nodes, family: &Family, image: &Image, variables: &[(&str, String)]) -> Result<()> {
    let engine = &nodes.engine;
    let donor = family.member("next");
    let mut idle = docker(["run", "--detach", "--name", &donor, "--network=none", "--security-opt=seccomp=unconfined"]);
    engine.run(idle.args(["--entrypoint=sleep", &image.name, "infinity"]), SLOW).await?;
    for node in &nodes.all {
        // If that fails kubeadm pulls them, and says what it lacks if it cannot.
        let _ = node.shell.import(&["docker", "exec", &donor, "bash", "-ec", EXPORT_IMAGES]).await;
        let programs = ["docker", "exec", &donor, "tar", "-ch", "-C", "/usr/bin", "kubeadm", "kubelet", "kubectl"];
        node.shell.feed(&programs, STAGE_PROGRAMS).await?;
    }
    engine.ask(&["rm", "--force", "--volumes", &donor]).await?;

    // kind skips the preflight checks too: they hold a container to the standards of a machine.
    let version = format!("v{}", image.version);
    let apply = ["apply", &version, "--yes", "--force", "--ignore-preflight-errors=all"];
    kubeadm_upgrade(nodes.first(), apply.map(String::from), variables).await?;
    for node in nodes.control_planes().skip(1) {
        kubeadm_upgrade(&node.shell, catalog::node_upgrade(image.version), variables).await?;
    }
    Ok(())
}

/// Starts the kubelet that [`control_plane`] has left on a node.
pub async fn kubelet(node: &KindNode, version: Version) -> Result<()> {
    if !node.is_control_plane() {
        kubeadm_upgrade(&node.shell, catalog::node_upgrade(version), &[]).await?;
    }
    node.shell.run(REPLACE_KUBELET, &[&format!("v{version}")]).await?;
    *node.kubelet.lock() = version;
    Ok(())
}

async fn kubeadm_upgrade(
    node: &NodeShell,
    args: impl IntoIterator<Item = String>,
    variables: &[(&str, String)],
) -> Result<()> {
    let mut command = docker(["exec"]);
    command.args(variables.iter().map(|(name, value)| format!("--env={name}={value}")));
    command.args([&node.name, "kubeadm", "upgrade"]).args(args);
    let upgraded = node.engine.run(&mut command, SLOW).await;
    upgraded.map(drop).with_context(|| format!("kubeadm could not upgrade {}", node.name))
}
