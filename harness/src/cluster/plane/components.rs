//! The command line of each component. Paths start from the control plane's folder.

use std::path::{Path, PathBuf};

use kubematrix_core::catalog;
use kubematrix_core::settings::{Settings, Webhooks};
use kubematrix_core::version::Version;

use super::{AUDIT_LOG, Network};
use crate::store::Binaries;

pub const ETCD_SOCKET: &str = "etcd.sock:0";

/// Where etcd listens for clients and for peers.
fn etcd_urls(network: Network) -> [&'static str; 2] {
    if network.own_loopback {
        ["http://127.0.0.1:2379", "http://127.0.0.1:2380"]
    } else {
        // Old clients take a socket only in this form: relative, and with a port.
        ["unix://etcd.sock:0", "unix://peer.sock:0"]
    }
}

#[derive(Clone)]
pub struct Component {
    pub name: &'static str,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

impl Component {
    pub fn new<S: Into<String>>(name: &'static str, program: &Path, args: impl IntoIterator<Item = S>) -> Self {
        // Collecting garbage less often takes a fifth off the CPU time of a boot.
        let env = vec![("GOGC", "400".into())];
        Self { name, program: program.into(), args: args.into_iter().map(Into::into).collect(), env }
    }

    /// Keeps its idle threads from spinning on cores that other programs need.
    fn on_cores(mut self, cores: usize) -> Self {
        self.env.push(("GOMAXPROCS", cores.to_string()));
        self
    }

    pub fn log(&self, dir: &Path) -> PathBuf {
        dir.join("logs").join(self.name).with_extension("log")
    }
}

/// Everything that decides the command lines.
pub struct Recipe<'a> {
    pub version: Version,
    pub binaries: &'a Binaries,
    pub settings: &'a Settings,
}

impl Recipe<'_> {
    pub fn etcd(&self, network: Network) -> Component {
        let [clients, peers] = etcd_urls(network);
        let args = [
            "--data-dir=etcd".into(),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
            "--heartbeat-interval=50".into(),
            "--election-timeout=250".into(),
        ];
        let mut etcd = Component::new("etcd", &self.binaries.etcd, args).on_cores(1);
        // As variables, because a release that does not know one ignores it.
        etcd.env.push(("ETCD_UNSAFE_NO_FSYNC", "true".into()));
        if cfg!(target_arch = "aarch64") {
            etcd.env.push(("ETCD_UNSUPPORTED_ARCH", "arm64".into()));
        }
        etcd
    }

    pub fn apiserver(&self, network: Network, proxy: String, cores: usize) -> Component {
        let fixed = [
            "--advertise-address=127.0.0.1",
            "--cert-dir=pki",
            "--tls-cert-file=pki/apiserver.crt",
            "--tls-private-key-file=pki/apiserver.key",
            "--client-ca-file=pki/ca.crt",
            "--token-auth-file=pki/tokens.csv",
            "--service-account-key-file=pki/service-account.pub",
            "--anonymous-auth=false",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged=true",
            // These two keep the server's calls to Services on loopback.
            "--service-cluster-ip-range=127.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-maxsize=100000",
        ];
        let mut server = Component::new("kube-apiserver", &self.binaries.apiserver, fixed).on_cores(cores);
        server.args.extend([
            format!("--etcd-servers={}", etcd_urls(network)[0]),
            format!("--bind-address={}", network.listen.ip()),
            format!("--secure-port={}", network.listen.port()),
            format!("--audit-log-path={AUDIT_LOG}"),
        ]);
        let mut server = self.completed(server, |row| &row.apiserver);
        let mut theirs = self.settings.api_server_args.clone();
        if self.settings.webhooks == Webhooks::Ignore {
            let disabled = theirs.entry("disable-admission-plugins".into()).or_default();
            *disabled =
                format!("ValidatingAdmissionWebhook,MutatingAdmissionWebhook,{disabled}").trim_end_matches(',').into();
        }
        for (flag, value) in &theirs {
            // Gates add up; any other flag of the user's replaces ours.
            server.args.retain(|ours| flag == "feature-gates" || !ours.starts_with(&format!("--{flag}=")));
            server.args.push(format!("--{flag}={value}"));
        }
        let direct = format!("{ETCD_SOCKET},etcd.sock");
        server.env.extend([("HTTPS_PROXY", proxy.clone()), ("HTTP_PROXY", proxy), ("NO_PROXY", direct)]);
        server
    }

    pub fn controller_manager(&self, has_real_nodes: bool) -> Component {
        let args = [
            "--kubeconfig=controller-manager.kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            "--root-ca-file=pki/ca.crt",
            "--cluster-signing-cert-file=pki/ca.crt",
            "--cluster-signing-key-file=pki/ca.key",
            "--service-account-private-key-file=pki/service-account.key",
            "--flex-volume-plugin-dir=volume-plugins",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ];
        let mut manager = Component::new("kube-controller-manager", &self.binaries.controller_manager, args);
        if !has_real_nodes {
            // The simulated node sends no heartbeats.
            manager.args.push("--node-monitor-grace-period=24h".into());
        }
        self.completed(manager.on_cores(1), |row| &row.controller_manager)
    }

    pub fn scheduler(&self) -> Component {
        let args = ["--kubeconfig=scheduler.kubeconfig", "--leader-elect=false"];
        let scheduler = Component::new("kube-scheduler", &self.binaries.scheduler, args);
        self.completed(scheduler.on_cores(1), |row| &row.scheduler)
    }

    /// Adds the version's own arguments and the feature gates.
    fn completed(&self, mut component: Component, column: fn(&catalog::Arguments) -> &Vec<String>) -> Component {
        component.args.extend(catalog::arguments(self.version).flat_map(column).cloned());
        component.args.extend(self.settings.gates().map(|gates| format!("--feature-gates={gates}")));
        component
    }
}
