//! Whether a chart renders the same where the server's version has a provider's suffix.
//!
//! To Helm, `v1.25.3-eks-ec5523e` is a pre-release, which `>=1.21` does not allow. `--kube-version` drops the suffix, so
//! Helm is given a server that says it: one that passes on the real server's discovery, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::Ipv4Addr;

use anyhow::Result;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kubematrix_core::object;
use kubematrix_core::release::{Finding, FindingType, Manifest};
use kubematrix_core::report::text::some_of;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Api;
use crate::cluster::Access;
use crate::release::chart::{Chart, Rendering};
use crate::tools::Shell;

const SUFFIX: &str = "-eks-ec5523e";

/// Each value that is rendered, by its file, its object's place in that and its JSON pointer.
type Leaves = BTreeMap<(String, usize, String), Value>;

pub struct Provider<'a> {
    pub access: Access,
    pub shell: &'a Shell<'a>,
    pub namespace: &'a str,
}

impl Provider<'_> {
    /// A warning, if the suffix matters. `known` is the chart as it renders on the real server.
    pub async fn compare(&self, chart: &Chart, values: &[OsString], known: &[Manifest]) -> Result<Option<Finding>> {
        let theirs = self.render(chart, values, SUFFIX).await?;
        if theirs.refusal.is_none() && leaves(&theirs.manifests) == leaves(known) {
            return Ok(None);
        }
        // What differs may also be random, or come from `lookup` or an upgrade.
        let (first, second) = tokio::try_join!(self.render(chart, values, ""), self.render(chart, values, ""))?;
        if first.refusal.is_some() || second.refusal.is_some() {
            return Ok(None);
        }
        let place = format!("where the server calls itself v{}{SUFFIX}", self.access.version);
        if let Some(refusal) = theirs.refusal {
            let message = format!("the chart does not render {place}: {}", refusal.message);
            return Ok(Some(Finding { message, ..refusal.retyped(FindingType::Warning) }));
        }
        let [first, second, theirs] = [first, second, theirs].map(|rendering| rendering.manifests);
        let [plain, again, suffixed] = [&first, &second, &theirs].map(|manifests| leaves(manifests));
        let keys: BTreeSet<_> = plain.keys().chain(suffixed.keys()).collect();
        let is_steady = |key| plain.get(key) == again.get(key);
        let changed: Vec<_> =
            keys.into_iter().filter(|key| is_steady(*key) && plain.get(key) != suffixed.get(key)).collect();
        let Some((file, at, _)) = changed.first() else { return Ok(None) };
        let in_file = |manifests: &[Manifest]| manifests.iter().filter(|it| it.file() == *file).nth(*at).cloned();
        let Some(manifest) = in_file(&first).or_else(|| in_file(&theirs)) else { return Ok(None) };
        let fields = changed.iter().filter(|key| (&key.0, &key.1) == (file, at)).map(|key| key.2.clone());
        let message = format!(
            "the chart renders otherwise {place}: {} differs in {}. A range such as \">=1.21\" needs \"-0\" at its end \
             to allow that version",
            object::title(&manifest.body),
            some_of(fields, 3, ", "),
        );
        Ok(Some(manifest.finding(FindingType::Warning, None, &message)))
    }

    pub async fn render(&self, chart: &Chart, values: &[OsString], suffix: &str) -> Result<Rendering> {
        let mut version = self.access.api.get("/version").await?;
        version["gitVersion"] = format!("v{}{suffix}", self.access.version).into();
        if !suffix.is_empty() {
            version["minor"] = format!("{}+", self.access.version.minor).into();
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "provider",
            "clusters": [{"name": "provider", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "contexts": [{"name": "provider", "context": {"cluster": "provider", "namespace": self.namespace}}],
        });
        let _server = AbortOnDropHandle::new(tokio::spawn(serve(listener, self.access.api.clone(), version)));
        let mut command = chart.helm.aimed(self.shell, self.namespace)?;
        command.env("KUBECONFIG", self.shell.write("kubeconfig", kubeconfig.to_string())?);
        chart.render(command, values).await
    }
}

async fn serve(listener: TcpListener, api: Api, version: Value) {
    let mut callers = JoinSet::new();
    while let Ok((caller, _)) = listener.accept().await {
        let (api, version) = (api.clone(), version.clone());
        let service = service_fn(move |request| answer(request.uri().path().to_owned(), api.clone(), version.clone()));
        callers.spawn(http1::Builder::new().serve_connection(TokioIo::new(caller), service));
    }
}

async fn answer(path: String, api: Api, version: Value) -> Result<Response<Full<Bytes>>, http::Error> {
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/.-".contains(c)) && !path.contains("..");
    let body = match path.split('/').collect::<Vec<_>>()[..] {
        ["", "version"] => Some(version),
        ["", "api" | "apis"] | ["", "api", _] | ["", "apis", _, _] if is_plain => api.get(&path).await.ok(),
        _ => None,
    };
    let status = if body.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let text = body.map(|body| body.to_string()).unwrap_or_default();
    Response::builder().status(status).header(CONTENT_TYPE, "application/json").body(text.into())
}

fn leaves(manifests: &[Manifest]) -> Leaves {
    fn walk(value: &Value, path: String, visit: &mut impl FnMut(String, &Value)) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(key, field)| walk(field, format!("{path}/{key}"), visit)),
            Value::Array(items) => (0..).zip(items).for_each(|(at, item)| walk(item, format!("{path}/{at}"), visit)),
            _ => visit(path, value),
        }
    }
    let mut leaves = Leaves::new();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for manifest in manifests.iter().filter(|manifest| !manifest.is_in_crds()) {
        let file = manifest.file();
        let count = counts.entry(file.clone()).or_default();
        walk(&manifest.body, String::new(), &mut |path, value| {
            leaves.insert((file.clone(), *count, path), value.clone());
        });
        *count += 1;
    }
    leaves
}
