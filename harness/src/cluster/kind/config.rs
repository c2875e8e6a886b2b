//! The configuration that kind is given. Every release in the catalog reads the same API, `v1alpha4`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kubematrix_core::catalog;
use kubematrix_core::object::list;
use kubematrix_core::settings::Settings;
use kubematrix_core::version::Version;
use serde_json::{Value, json};

use crate::cluster::volumes;

/// Where control-plane nodes, and their API servers, see the cluster's folder on this host.
pub const SHARED: &str = "/kubematrix";
pub const AUDIT_POLICY: &str = "audit-policy.json";
pub const TOKENS: &str = "tokens.csv";
pub const AUDIT_LOG: &str = "audit.log";

/// `claims` is the engine's folder for the volumes of claims.
pub fn generate(version: Version, settings: &Settings, shared: &Path, claims: &str) -> Result<Value> {
    let workers = (0..settings.workers).map(|_| json!({"role": "worker"}));
    let nodes: Value = [json!({"role": "control-plane"})].into_iter().chain(workers).collect();
    let mut config = json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "featureGates": settings.feature_gates, "nodes": nodes,
    });
    if let Some(theirs) = &settings.kind_config {
        ensure!(theirs.is_object(), "`kindConfig` must be a map");
        merge(&mut config, theirs);
    }
    let gates = config["featureGates"].clone();
    if !catalog::behaviour().kind_takes_feature_gates.contains(version) {
        config["featureGates"] = json!({});
    }
    let nodes = config["nodes"].as_array_mut().filter(|nodes| nodes.iter().all(Value::is_object));
    let nodes = nodes.context("`kindConfig.nodes` must be a list of maps")?;
    for node in nodes.iter_mut() {
        append(node, "extraMounts", [json!({"hostPath": claims, "containerPath": volumes::FOLDER})]);
    }
    let planes: Vec<_> = nodes.iter_mut().filter(|node| node["role"] != "worker").collect();
    let mut ours = gate_patches(version, &gates);
    ours.extend(patches(version, api_server_args(version, settings, &gates), planes.len() == 1));
    ours.extend(patience_patches(version));
    for node in planes {
        append(node, "extraMounts", [json!({"hostPath": shared, "containerPath": SHARED})]);
        // These come after every merge patch, so the user's own volumes do not displace this one.
        append(node, "kubeadmConfigPatchesJSON6902", volume_patches(version));
    }
    // The user's patches come later, and so win.
    let patches = ours.iter().map(|patch| Ok(serde_yaml::to_string(patch)?.into())).collect::<Result<Vec<Value>>>()?;
    config["kubeadmConfigPatches"] = [&patches, list(&config["kubeadmConfigPatches"])].concat().into();
    Ok(config)
}

/// Whether the audit log is not the harness's own.
pub fn overrides_audit(settings: &Settings) -> bool {
    settings.overrides_audit()
        || settings.kind_config.as_ref().is_some_and(|theirs| theirs.to_string().contains("audit-"))
}

fn api_server_args(version: Version, settings: &Settings, gates: &Value) -> BTreeMap<String, String> {
    let own = catalog::arguments(version).flat_map(|row| &row.apiserver).filter_map(|arg| arg[2..].split_once('='));
    let own = own.filter(|(flag, _)| flag.starts_with("audit-"));
    let mut args: BTreeMap<String, String> = own.map(|(flag, value)| (flag.into(), value.into())).collect();
    args.insert("audit-policy-file".into(), format!("{SHARED}/{AUDIT_POLICY}"));
    args.insert("audit-log-path".into(), format!("{SHARED}/{AUDIT_LOG}"));
    args.insert("audit-log-maxsize".into(), "100000".into());
    args.insert("token-auth-file".into(), format!("{SHARED}/{TOKENS}"));
    args.extend(settings.api_server_args.clone());
    if let Some(more) = args.get_mut("feature-gates") {
        *more = gate_words(gates).chain([more.clone()]).collect::<Vec<_>>().join(",");
    }
    args
}

fn gate_words(gates: &Value) -> impl Iterator<Item = String> {
    gates.as_object().into_iter().flatten().map(|(name, on)| format!("{name}={on}"))
}

/// Gives every component the gates, where kind's own key cannot.
fn gate_patches(version: Version, gates: &Value) -> Vec<Value> {
    let flag = gate_words(gates).collect::<Vec<_>>().join(",");
    if flag.is_empty() || catalog::behaviour().kind_takes_feature_gates.contains(version) {
        return Vec::new();
    }
    let kubeadm = catalog::kubeadm(version);
    let mut cluster = json!({"kind": "ClusterConfiguration"});
    for args in [&kubeadm.api_server_args, &kubeadm.controller_manager_args, &kubeadm.scheduler_args] {
        *at(&mut cluster, args) = json!({"feature-gates": flag});
    }
    vec![
        cluster,
        json!({"kind": "KubeletConfiguration", "featureGates": gates}),
        json!({"kind": "KubeProxyConfiguration", "featureGates": gates}),
    ]
}

/// They name no apiVersion, so kind applies them to whichever it writes, and turns maps of arguments into lists where
/// that one wants lists.
fn patches(version: Version, api_server: BTreeMap<String, String>, one_control_plane: bool) -> [Value; 3] {
    // With no election to win, a restarted component is at work 15 seconds sooner.
    let scheduler = json!({"leader-elect": (!one_control_plane).to_string()});
    let mut manager = json!({"kube-api-qps": "500", "kube-api-burst": "1000"});
    merge(&mut manager, &scheduler);
    let kubeadm = catalog::kubeadm(version);
    let mut cluster = json!({"kind": "ClusterConfiguration"});
    *at(&mut cluster, &kubeadm.api_server_args) = json!(api_server);
    *at(&mut cluster, &kubeadm.controller_manager_args) = manager;
    *at(&mut cluster, &kubeadm.scheduler_args) = scheduler;
    if kubeadm.lacks_volumes {
        *at(&mut cluster, &kubeadm.api_server_volumes) = json!([]);
    }
    [
        cluster,
        // Otherwise kube-proxy sets a limit that today's kernels let only the host set. kind does this from v0.11.
        json!({"kind": "KubeProxyConfiguration", "conntrack": {"maxPerCore": 0}}),
        // A node that has become ready says so at its next update.
        json!({"kind": "KubeletConfiguration", "nodeStatusUpdateFrequency": "2s", "nodeStatusReportFrequency": "1m"}),
    ]
}

/// kubeadm gives a control plane four minutes, which is too little on a slow host. One that keeps crashing is noticed
/// without this limit.
fn patience_patches(version: Version) -> Vec<Value> {
    const PATIENCE: &str = "15m";
    let mut patches = Vec::new();
    for api in &catalog::kubeadm(version).apis {
        let mut patch = match api.as_str() {
            "v1alpha3" => continue,
            "v1beta1" | "v1beta2" | "v1beta3" => {
                json!({"kind": "ClusterConfiguration", "apiServer": {"timeoutForControlPlane": PATIENCE}})
            }
            _ => json!({
                "kind": "InitConfiguration",
                "timeouts": {"controlPlaneComponentHealthCheck": PATIENCE, "kubeletHealthCheck": PATIENCE},
            }),
        };
        patch["apiVersion"] = format!("kubeadm.k8s.io/{api}").into();
        patches.push(patch);
    }
    patches
}

fn volume_patches(version: Version) -> Vec<Value> {
    let mut volume = json!({"name": "kubematrix", "hostPath": SHARED, "mountPath": SHARED});
    let kubeadm = catalog::kubeadm(version);
    if kubeadm.volumes_are_read_only {
        volume["writable"] = true.into();
    }
    let path = format!("/{}/-", kubeadm.api_server_volumes.join("/"));
    let patch = json!([{"op": "add", "path": path, "value": volume}]).to_string();
    // kind ignores a patch for another API than the one that it has chosen.
    let for_api =
        |api| json!({"group": "kubeadm.k8s.io", "version": api, "kind": "ClusterConfiguration", "patch": patch});
    kubeadm.apis.iter().map(for_api).collect()
}

fn at<'a>(map: &'a mut Value, path: &[String]) -> &'a mut Value {
    path.iter().fold(map, |map, key| &mut map[key])
}

/// Maps merge; anything else replaces.
fn merge(ours: &mut Value, theirs: &Value) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            theirs.iter().for_each(|(key, value)| merge(ours.entry(key).or_insert(Value::Null), value));
        }
        (ours, theirs) => *ours = theirs.clone(),
    }
}

fn append(map: &mut Value, key: &str, more: impl IntoIterator<Item = Value>) {
    map[key] = list(&map[key]).iter().cloned().chain(more).collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generated(minor: u32, settings: &Settings) -> (Value, Value) {
        let config = generate(Version { minor, patch: 0 }, settings, Path::new("/run/x"), "/claims").unwrap();
        let cluster = patched(&config, "ClusterConfiguration");
        (config, cluster)
    }

    /// What the patches for one of kubeadm's documents come to.
    fn patched(config: &Value, kind: &str) -> Value {
        let mut document = json!({});
        for patch in list(&config["kubeadmConfigPatches"]) {
            let patch: Value = serde_yaml::from_str(patch.as_str().unwrap()).unwrap();
            if patch["kind"] == kind {
                merge(&mut document, &patch);
            }
        }
        document
    }

    #[test]
    fn the_oldest_versions_get_their_gates_by_patches() {
        let kind_config = Some(json!({"featureGates": {"B": false}}));
        let settings = Settings { feature_gates: [("A".into(), true)].into(), kind_config, ..Settings::default() };
        let gates = json!({"A": true, "B": false});
        for (minor, suffix) in [(12, "ExtraArgs"), (13, "/extraArgs"), (14, "/extraArgs")] {
            let (config, cluster) = generated(minor, &settings);
            assert_eq!(config["featureGates"], json!({}));
            for component in ["apiServer", "controllerManager", "scheduler"] {
                assert_eq!(cluster.pointer(&format!("/{component}{suffix}/feature-gates")).unwrap(), "A=true,B=false");
            }
            assert_eq!(patched(&config, "KubeletConfiguration")["featureGates"], gates);
            assert_eq!(patched(&config, "KubeProxyConfiguration")["featureGates"], gates);
        }
        assert_eq!(generated(15, &settings).0["featureGates"], gates);
    }

    #[test]
    fn kube_proxy_leaves_the_hosts_connection_limit_alone() {
        let (config, _) = generated(12, &Settings::default());
        assert_eq!(patched(&config, "KubeProxyConfiguration")["conntrack"], json!({"maxPerCore": 0}));
    }

    #[test]
    fn kubeadm_is_patient_under_each_api() {
        let (config, cluster) = generated(21, &Settings::default());
        assert_eq!(cluster["apiServer"]["timeoutForControlPlane"], "15m");
        assert_eq!(patched(&config, "InitConfiguration")["apiVersion"], "kubeadm.k8s.io/v1beta4");
    }

    #[test]
    fn settings_reach_the_keys_of_each_kubeadm_api() {
        let settings = Settings {
            feature_gates: [("A".into(), true)].into(),
            api_server_args: [("feature-gates".into(), "B=false".into()), ("v".into(), "4".into())].into(),
            workers: 2,
            kind_config: None,
            ..Settings::default()
        };
        for (minor, at) in [(12, "/apiServerExtraArgs"), (13, "/apiServer/extraArgs"), (36, "/apiServer/extraArgs")] {
            let (config, cluster) = generated(minor, &settings);
            let args = cluster.pointer(at).unwrap();
            assert_eq!((&args["feature-gates"], &args["v"]), (&json!("A=true,B=false"), &json!("4")));
            assert_eq!(args["audit-log-version"].is_string(), minor == 12);
            assert_eq!(list(&config["nodes"]).len(), 3);
        }
    }

    #[test]
    fn the_users_config_adds_to_ours_without_losing_the_audit_log() {
        let mount = json!({"hostPath": "/a", "containerPath": "/b"});
        let theirs = json!({
            "featureGates": {"B": false},
            "kubeadmConfigPatches": ["kind: InitConfiguration"],
            "nodes": [{"extraMounts": [mount]}, {"role": "control-plane"}, {"role": "worker"}],
        });
        let settings =
            Settings { feature_gates: [("A".into(), true)].into(), kind_config: Some(theirs), ..Settings::default() };
        let (config, cluster) = generated(21, &settings);
        assert_eq!(config["featureGates"], json!({"A": true, "B": false}));
        assert_eq!(list(&config["kubeadmConfigPatches"]).last().unwrap(), "kind: InitConfiguration");
        let claims = json!({"hostPath": "/claims", "containerPath": volumes::FOLDER});
        assert_eq!(
            config["nodes"][0]["extraMounts"],
            json!([mount, claims, {"hostPath": "/run/x", "containerPath": SHARED}])
        );
        assert_eq!(config["nodes"][2], json!({"role": "worker", "extraMounts": [claims]}));
        assert_eq!(cluster["controllerManager"]["extraArgs"]["leader-elect"], "true");
    }

    #[test]
    fn a_config_of_the_wrong_shape_is_refused() {
        for theirs in [json!("text"), json!({"nodes": 3}), json!({"nodes": ["worker"]})] {
            let settings = Settings { kind_config: Some(theirs), ..Settings::default() };
            let error = generate(Version { minor: 21, patch: 0 }, &settings, Path::new("/x"), "/claims").unwrap_err();
            assert!(error.to_string().contains("kindConfig"));
        }
    }
}
