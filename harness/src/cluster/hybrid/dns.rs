//! The cluster's DNS: the node image's CoreDNS, under the names that kubeadm gives it.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::node::{CONTROL_PLANE_LABEL, HybridNode};
use crate::api::Api;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const SYSTEM: &str = "/api/v1/namespaces/kube-system";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";

/// With no cache, a Service has its name as soon as it exists.
const COREFILE: &str = "\
.:53 {
    errors
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf
    reload
}
";
/// An attempt that comes before kube-proxy's rule is dropped.
const CONNECT: &str = r#"until timeout 0.3 bash -c ': <>"/dev/tcp/$0/53"' "$1" 2>/dev/null; do sleep 0.1; done"#;

/// `server` is the API server's own address, which works before kube-proxy does.
pub async fn install(api: &Api, images: &[String], address: Ipv4Addr, server: SocketAddr) -> Result<()> {
    let image = images.iter().find(|name| name.contains("/coredns:")).context("the node image holds no CoreDNS")?;
    let metadata = json!({"name": "coredns"});
    let read =
        |group, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]});
    let rules =
        [read("", &["endpoints", "services", "pods", "namespaces"]), read("discovery.k8s.io", &["endpointslices"])];
    let role = json!({"metadata": {"name": "system:coredns"}, "rules": rules});
    let binding = json!({
        "metadata": role["metadata"],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:coredns"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "coredns"}],
    });
    let labels = json!({"k8s-app": "kube-dns"});
    let service = json!({
        "metadata": {"name": "kube-dns", "labels": labels},
        "spec": {"clusterIP": address, "selector": labels, "ports": [
            {"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"},
        ]},
    });
    let deployment = json!({
        "metadata": {"name": "coredns", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod(image, server)}},
    });
    for (path, object) in [
        (format!("{SYSTEM}/serviceaccounts"), json!({"metadata": metadata})),
        (format!("{RBAC}/clusterroles"), role),
        (format!("{RBAC}/clusterrolebindings"), binding),
        (format!("{SYSTEM}/configmaps"), json!({"metadata": metadata, "data": {"Corefile": COREFILE}})),
        (format!("{SYSTEM}/services"), service),
        (DEPLOYMENTS.into(), deployment),
    ] {
        api.create(&path, &object).await.with_context(|| format!("cannot create the DNS server's object in {path}"))?;
    }
    Ok(())
}

fn pod(image: &str, server: SocketAddr) -> Value {
    json!({
        "serviceAccountName": "coredns", "dnsPolicy": "Default",
        // That node is never cut off, and its drain leaves this Pod alone.
        "nodeSelector": {CONTROL_PLANE_LABEL: ""},
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "config", "configMap": {"name": "coredns"}}],
        "containers": [{
            "name": "coredns", "image": image, "imagePullPolicy": "Never",
            "args": ["-conf", "/etc/coredns/Corefile"],
            "env": [
                {"name": "KUBERNETES_SERVICE_HOST", "value": server.ip()},
                {"name": "KUBERNETES_SERVICE_PORT", "value": server.port().to_string()},
            ],
            "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "timeoutSeconds": 10},
        }],
    })
}

/// Waits until a node reaches the server through its Service, which takes the Pod network and kube-proxy too.
pub async fn until_reached(api: &Api, from: &HybridNode, address: Ipv4Addr) -> Result<()> {
    let is_available = || async {
        let deployment = api.get(&format!("{DEPLOYMENTS}/coredns")).await?;
        if deployment["status"]["availableReplicas"] != 1 {
            let events = api.list(&format!("{SYSTEM}/events?fieldSelector=type%3DWarning")).await?;
            let warning =
                events.last().map_or("it has had no warning", |event| event["message"].as_str().unwrap_or(""));
            bail!("{warning}");
        }
        Ok(())
    };
    from.until("CoreDNS to be ready", is_available).await?;
    let address = address.to_string();
    let args = [address.as_str()];
    tokio::select! {
        reached = from.container.shell.run(CONNECT, &args) => {
            reached.map(drop).with_context(|| format!("{} does not reach the DNS server's Service", from.container.shell.name))
        }
        fault = from.programs.death() => bail!(fault),
    }
}
