//! The keys, tokens and configuration in a control plane's folder.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::certificates::Authority;
use super::{Network, RealNodes};
use crate::cluster::audit;
use crate::host;

/// Writes them all, and returns the administrator's kubeconfig.
pub fn write(dir: &Path, network: Network, nodes: Option<&dyn RealNodes>) -> Result<Value> {
    let authority = Authority::new()?;
    let names = ["localhost", "127.0.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc"];
    let names: Vec<String> = names.map(String::from).into_iter().chain([network.reach.ip().to_string()]).collect();
    let (root, server, accounts) = (authority.identity(), authority.issue(&names)?, rcgen::KeyPair::generate()?);
    let users = ["admin", "system:kube-controller-manager", "system:kube-scheduler"].map(|user| (user, host::secret()));
    let tokens: String = users.iter().map(|(user, token)| format!("{token},{user},{user},system:masters\n")).collect();
    let kubeconfig = |server: SocketAddr, token: &str| {
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "kubematrix",
            "clusters": [{"name": "kubematrix", "cluster": {
                "server": format!("https://{server}"), "certificate-authority-data": authority.bundle(),
            }}],
            "users": [{"name": "kubematrix", "user": {"token": token}}],
            "contexts": [{"name": "kubematrix", "context": {"cluster": "kubematrix", "user": "kubematrix"}}],
        })
    };
    let inside = (Ipv4Addr::LOCALHOST, network.listen.port()).into();
    fs::create_dir_all(dir.join("pki"))?;
    fs::create_dir_all(dir.join("logs"))?;
    for (name, content) in [
        ("pki/ca.crt", root.certificate),
        ("pki/ca.key", root.key),
        ("pki/apiserver.crt", server.certificate),
        ("pki/apiserver.key", server.key),
        ("pki/service-account.key", accounts.serialize_pem()),
        ("pki/service-account.pub", accounts.public_key_pem()),
        ("pki/tokens.csv", tokens + &audit::callers::token_lines("admin")),
        ("controller-manager.kubeconfig", kubeconfig(inside, &users[1].1).to_string()),
        ("scheduler.kubeconfig", kubeconfig(inside, &users[2].1).to_string()),
        ("audit-policy.json", audit::policy().to_string()),
        (super::AUDIT_LOG, String::new()),
    ] {
        fs::write(dir.join(name), content)?;
    }
    if let Some(nodes) = nodes {
        nodes.write_credentials(dir, &authority)?;
    }
    Ok(kubeconfig(network.reach, &users[0].1))
}
