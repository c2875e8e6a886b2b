//! The command line and the configuration of each program on a node. Paths start from the node's folder.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::time::Duration;

use kubematrix_core::catalog;
use kubematrix_core::version::Version;
use serde_json::{Value, json};

use super::addresses::PODS;
use super::container::Facts;
use crate::cluster::plane::Component;
use crate::host;

pub const CONTAINERD_CONFIG: &str = "containerd.toml";
pub const KUBELET_CONFIG: &str = "kubelet.json";
pub const KUBELET_KUBECONFIG: &str = "kubelet.kubeconfig";
pub const PROXY_KUBECONFIG: &str = "kube-proxy.kubeconfig";
pub const NETWORK_FOLDER: &str = "cni";

pub type Gates = BTreeMap<String, bool>;

/// What every node's kubelet is started from.
pub struct Kubelet<'a> {
    pub program: &'a Path,
    pub version: Version,
    pub dns: Ipv4Addr,
    pub gates: &'a Gates,
    /// The address of what answers in Docker's place.
    pub docker: Option<&'a str>,
    pub is_relayed: bool,
    /// How long the node and the API server took to come up, as a measure of this host's pace.
    pub boot_time: Duration,
}

/// It alone pulls images, and so gets this host's proxy.
pub fn containerd() -> Component {
    let mut containerd = Component::new("containerd", Path::new("containerd"), ["--config", CONTAINERD_CONFIG]);
    let names = host::PROXY_VARIABLES.into_iter().chain(["NO_PROXY", "no_proxy"]);
    containerd.env = names.filter_map(|name| Some((name, std::env::var(name).ok()?))).collect();
    containerd
}

/// `folder` is the node's folder as the node sees it. Not every host lets a container lower an OOM score.
/// A limit on downloads keeps containerd 2.1 from pulling through its transfer service, which cannot unpack for `native`.
pub fn containerd_config(facts: &Facts, folder: &str) -> String {
    let Facts { plugins, pause, snapshotter, .. } = facts;
    format!(
        r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
max_concurrent_downloads = 4
tolerate_missing_hugepages_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{plugins}"
conf_dir = "{folder}/{NETWORK_FOLDER}"
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "{snapshotter}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
"#
    )
}

pub fn network_config(facts: &Facts, pods: &str) -> Value {
    let addresses = json!({
        "type": "host-local", "dataDir": "/run/kubematrix/addresses",
        "ranges": [[{"subnet": pods}]], "routes": [{"dst": "0.0.0.0/0"}],
    });
    json!({"cniVersion": "0.3.1", "name": "pods", "plugins": [
        {"type": "ptp", "mtu": facts.mtu, "ipam": addresses},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]})
}

pub fn kubelet(recipe: &Kubelet<'_>, address: IpAddr) -> Component {
    let args = [
        format!("--config={KUBELET_CONFIG}"),
        format!("--kubeconfig={KUBELET_KUBECONFIG}"),
        format!("--node-ip={address}"),
        "--container-runtime-endpoint=unix:///run/containerd/containerd.sock".into(),
    ];
    let mut kubelet = Component::new("kubelet", recipe.program, args);
    kubelet.args.extend(catalog::arguments(recipe.version).flat_map(|row| &row.kubelet).cloned());
    kubelet.args.extend(recipe.docker.map(|address| format!("--docker=tcp://{address}")));
    // An old kubelet looks for cloud credentials when it starts.
    kubelet.env.push(("AWS_EC2_METADATA_DISABLED", "true".into()));
    kubelet
}

/// A node that has become ready says so at its next update, so the period is short. But it is also the update's timeout,
/// after which the kubelet drops all its connections, and a slow host would never get them up again.
fn status_period(boot_time: Duration) -> String {
    format!("{}s", (boot_time.as_secs() / 4).clamp(2, 10))
}

/// `gates` are those of the recipe that its program knows.
pub fn kubelet_config(recipe: &Kubelet<'_>, gates: &Gates) -> Value {
    // The relay answers in JSON. An old kubelet reads a watch in the format that it asked for, and waits for ever.
    let format = if recipe.is_relayed { "application/json" } else { "application/vnd.kubernetes.protobuf" };
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "tlsCertFile": "kubelet.crt", "tlsPrivateKeyFile": "kubelet.key",
        "authentication": {"x509": {"clientCAFile": "ca.crt"}},
        "clusterDNS": [recipe.dns], "clusterDomain": "cluster.local",
        "featureGates": gates,
        "cgroupDriver": "cgroupfs",
        "nodeStatusUpdateFrequency": status_period(recipe.boot_time),
        // Under a server that has no leases, these reports are the only heartbeat.
        "nodeStatusReportFrequency": "10s",
        "contentType": format, "kubeAPIQPS": 100, "kubeAPIBurst": 200,
        // The swap and the disk are the host's. An image that was removed could not be pulled again.
        "failSwapOn": false, "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
    })
}

pub fn kube_proxy(program: &Path, address: IpAddr, gates: &Gates) -> Component {
    let args = [
        format!("--kubeconfig={PROXY_KUBECONFIG}"),
        // It takes this for the node's address, which the Node does not have yet.
        format!("--bind-address={address}"),
        format!("--cluster-cidr={PODS}"),
        "--proxy-mode=iptables".into(),
        "--iptables-min-sync-period=0s".into(),
        // The size of the table belongs to the whole host.
        "--conntrack-max-per-core=0".into(),
    ];
    let mut proxy = Component::new("kube-proxy", program, args);
    proxy.args.extend(gates.iter().map(|(name, on)| format!("--feature-gates={name}={on}")));
    proxy
}

/// Those of the gates that a program's `--help` lists. It would refuse any other.
pub fn known_gates(gates: &Gates, help: &str) -> Gates {
    let listed = || help.split([' ', '\t', '\n', ':']).filter_map(|word| word.strip_suffix("=true|false"));
    gates
        .iter()
        .filter(|(name, _)| listed().any(|known| known == *name))
        .map(|(name, on)| (name.clone(), *on))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_behind_the_relay_asks_for_json() {
        let format = |is_relayed| {
            let (program, version, gates) = (Path::new("kubelet"), "1.15.4".parse().unwrap(), &Gates::new());
            let (dns, boot_time) = (Ipv4Addr::LOCALHOST, Duration::ZERO);
            let recipe = Kubelet { program, version, dns, gates, docker: None, is_relayed, boot_time };
            kubelet_config(&recipe, gates)["contentType"].clone()
        };
        assert_eq!([true, false].map(format), ["application/json", "application/vnd.kubernetes.protobuf"]);
    }

    #[test]
    fn a_slow_host_gives_its_kubelet_up_to_the_default_period() {
        assert_eq!([5, 20, 90].map(|seconds| status_period(Duration::from_secs(seconds))), ["2s", "5s", "10s"]);
    }

    #[test]
    fn a_program_gets_only_the_gates_that_it_lists() {
        let gates: Gates = ["Job", "SuspendJob", "Topology"].map(|name| (name.into(), true)).into();
        let help = "Options are:\n\tSuspendJob=true|false (ALPHA - default=false)\n  kube:Topology=true|false (BETA)";
        assert_eq!(Vec::from_iter(known_gates(&gates, help).into_keys()), ["SuspendJob", "Topology"]);
    }
}
