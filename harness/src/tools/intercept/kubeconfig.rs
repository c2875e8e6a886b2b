//! Which server a client would talk to, and whether that is the cell's.

use std::path::{Path, PathBuf};

use kubematrix_core::object::{list, text};
use serde_json::Value;

use super::{Exchange, Note};

/// KUTTL writes the administrator's credentials to this file in its working directory.
const KUTTLS_FILE: &str = "kubeconfig";
const LOOPBACK: &str = "127.0.0.1";

/// The files that a client reads. Where the wrapper has unset `KUBECONFIG`, we set it again.
pub(super) fn files(exchange: &Exchange, flag: Option<&str>) -> Vec<PathBuf> {
    match (flag.filter(|file| !file.is_empty()), std::env::var_os("KUBECONFIG").filter(|files| !files.is_empty())) {
        (Some(file), _) => vec![file.into()],
        (None, Some(files)) => std::env::split_paths(&files).collect(),
        (None, None) => vec![exchange.kubeconfig()],
    }
}

/// A pipe, as in `--kubeconfig <(…)`, is left for the client to read.
pub(super) fn read(file: &Path) -> Option<Value> {
    let text = file.is_file().then(|| std::fs::read_to_string(file))?.ok()?;
    serde_yaml::from_str(&text).ok().filter(Value::is_object)
}

/// The first entry of a name counts.
fn entry<'a>(configs: &'a [Value], section: &str, name: &str) -> Option<&'a Value> {
    configs.iter().flat_map(|config| list(&config[section])).find(|entry| entry["name"] == name)
}

/// The server that files lead to, with or without a client's `--context` and `--cluster`.
pub(super) fn server(files: &[PathBuf], context: Option<&str>, cluster: Option<&str>) -> Option<String> {
    let configs: Vec<Value> = files.iter().filter_map(|file| read(file)).collect();
    let current = configs.iter().map(|config| text(&config["current-context"])).find(|name| !name.is_empty());
    let cluster = match cluster {
        Some(cluster) => cluster,
        None => text(&entry(&configs, "contexts", context.or(current)?)?["context"]["cluster"]),
    };
    entry(&configs, "clusters", cluster)?["cluster"]["server"].as_str().map(String::from)
}

/// The host and the port of a URL, with one name for the loopback.
fn address(server: &str) -> Option<(String, u16)> {
    let url: http::Uri = server.parse().ok()?;
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("http") { 80 } else { 443 });
    let host = match url.host()? {
        "localhost" | "0.0.0.0" | "[::1]" => LOOPBACK,
        host => host,
    };
    Some((host.into(), port))
}

impl Exchange {
    pub(super) fn is_mentioned_in(&self, text: &str) -> bool {
        text.contains(&self.settings.server)
    }

    /// Whether a server is the cell's cluster, or an API server of its version that the suite has started.
    pub fn is_ours(&self, server: &str) -> bool {
        let Some((host, port)) = address(server) else { return false };
        if address(&self.settings.server) == Some((host.clone(), port)) {
            return true;
        }
        let has_port = |note: &Note| match note {
            Note::ServerStarted { ports } => ports.contains(&port),
            Note::Proxy { port: own } => *own == port,
            _ => false,
        };
        host == LOOPBACK && self.notes().iter().any(has_port)
    }

    /// The server that the suite's own kubeconfig leads to at this moment.
    pub fn current_server(&self) -> Option<String> {
        server(&[self.kubeconfig()], None, None)
    }

    /// A KUTTL that we do not meet writes its file too.
    pub fn set_aside_kuttls_file(&self, dir: &Path) -> anyhow::Result<()> {
        self.set_aside(&dir.join(KUTTLS_FILE))
    }
}
