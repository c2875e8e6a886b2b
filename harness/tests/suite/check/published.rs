//! Inputs that are named by their address, on servers of the test's own.

use std::collections::HashMap;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;
use crate::loopback;

const LOGIN: &str = "reader:CANARY%2Fword";
const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// A site, a chart repository and a registry in one. It asks for the login everywhere.
#[derive(Clone, Default)]
struct Site {
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    /// The paths whose content was sent.
    sent: Arc<Mutex<Vec<String>>>,
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

impl Site {
    fn start(&self) -> SocketAddr {
        let site = self.clone();
        loopback::listen(move |stream| drop(site.answer(stream)))
    }

    fn answer(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
            return stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
        }
        let head: Vec<String> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let has = |value: &str| head.iter().any(|line| line.ends_with(value));
        let path = head[0].split([' ', '?']).nth(1).unwrap();
        let content = self.files.lock().get(path).cloned();
        let digest = digest(content.as_deref().unwrap_or_default());
        let tag = format!("\"{digest}\"");
        let (status, body) = match content {
            _ if !has(&BASE64_STANDARD.encode(LOGIN.replace("%2F", "/"))) => ("401 Unauthorized", Vec::new()),
            None => ("404 Not Found", Vec::new()),
            Some(_) if has(&tag) => ("304 Not Modified", Vec::new()),
            Some(content) => ("200 OK", content),
        };
        let kind = if path.contains("/manifests/") { OCI_MANIFEST } else { "application/octet-stream" };
        write!(stream, "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n", body.len())?;
        write!(stream, "ETag: {tag}\r\nDocker-Content-Digest: {digest}\r\n")?;
        write!(stream, "WWW-Authenticate: Basic realm=\"site\"\r\nConnection: close\r\n\r\n")?;
        if body.is_empty() || head[0].starts_with("HEAD") {
            return Ok(());
        }
        self.sent.lock().push(path.into());
        stream.write_all(&body)
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        self.files.lock().insert(path.into(), content.as_ref().into());
    }

    /// Publishes a chart in the repository and in the registry. Returns the digest of its manifest there.
    fn publish(&self, name: &str, chart: &[u8]) -> String {
        self.put(&format!("/charts/{name}-1.0.0.tgz"), chart);
        let metadata = json!({"apiVersion": "v2", "name": name, "version": "1.0.0"});
        let mut entry = metadata.clone();
        entry["urls"] = json!([format!("{name}-1.0.0.tgz")]);
        entry["digest"] = digest(chart).trim_start_matches("sha256:").into();
        self.put("/charts/index.yaml", json!({"apiVersion": "v1", "entries": {name: [entry]}}).to_string());

        let blob = |kind: &str, content: &[u8]| {
            self.put(&format!("/v2/{name}/blobs/{}", digest(content)), content);
            json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest(content), "size": content.len()})
        };
        let config = blob("config.v1+json", metadata.to_string().as_bytes());
        let layers = [blob("chart.content.v1.tar+gzip", chart)];
        let manifest =
            json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": config, "layers": layers}).to_string();
        let pinned = digest(manifest.as_bytes());
        for reference in ["1.0.0", &pinned] {
            self.put(&format!("/v2/{name}/manifests/{reference}"), &manifest);
        }
        pinned
    }

    fn take_sent(&self) -> Vec<String> {
        std::mem::take(&mut self.sent.lock())
    }
}

fn packed(name: &str, template: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
    for (file, content) in [("Chart.yaml", metadata.as_str()), ("templates/a.yaml", template)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("{name}/{file}"), content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn service(port: u32) -> String {
    format!("apiVersion: v1\nkind: Service\nmetadata: {{name: a}}\nspec: {{ports: [{{port: {port}}}]}}\n")
}

#[test]
fn every_form_of_address_is_checked_under_its_name_and_without_its_credentials() {
    let site = Site::default();
    let host = site.start();
    let (old, new, base) = (packed("web", &service(80)), packed("web", &service(99999)), packed("base", CONFIG_MAP));
    let invalid = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata:\n  not valid: a\n";
    site.publish("web", &new);
    site.publish("web-old", &old);
    site.put("/base.tgz", &base);
    site.put("/more.yaml", invalid);

    let project = folder(&[("README", "")]);
    let line = format!(
        "check oci://{LOGIN}@{host}/web:1.0.0 http://{LOGIN}@{host}/more.yaml?token=CANARY-query \
         --from http://{LOGIN}@{host}/charts#web-old@1.0.0 --with http://{LOGIN}@{host}/base.tgz \
         --k8s 1.22 --format json --out reports"
    );
    let ran = run(&project, &line, 1);
    let mut shown = format!("{}{}", ran.stdout, ran.stderr);
    for file in walkdir::WalkDir::new(project.path("reports")).into_iter().flatten() {
        shown += &String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default());
    }
    assert!(!shown.contains("CANARY"), "{:?}", shown.lines().find(|line| line.contains("CANARY")));

    let (chart, manifest) = (format!("oci://{host}/web:1.0.0"), format!("http://{host}/more.yaml?token=[redacted]"));
    let fetched = json!([
        {"source": format!("http://{host}/base.tgz"), "digest": digest(&base)},
        {"source": chart, "digest": digest(&new)},
        {"source": manifest, "digest": digest(invalid.as_bytes())},
        {"source": format!("http://{host}/charts#web-old@1.0.0"), "digest": digest(&old)},
    ]);
    assert_eq!(ran.cells()[0]["checks"][0]["fetched"], fetched);
    let repro = ran.cells()[0]["repro"].as_str().unwrap();
    assert!(repro.contains("oci://\"${") && repro.contains("\"${TOKEN:?}\""), "{repro}");
    let found = findings(&json(ran)["versions"][0]);
    assert!(found.contains(&format!("rejected ConfigMap/b {manifest}:5 data.not valid")), "{found:#?}");
    assert!(found.contains(&format!("rejected Service/a {chart}/templates/a.yaml:1 spec.ports[0].port")), "{found:#?}");
}

#[test]
fn the_cache_answers_only_for_what_has_not_changed() {
    let site = Site::default();
    let host = site.start();
    // No other run has these in the cache.
    let unique = |age: &str| format!("# {age} {}\n{CONFIG_MAP}", fastrand::u64(..));
    let project = folder(&[("README", "")]);
    // A chart's values are read after it has been fetched, and before a cluster boots.
    let fetch = |address: &str| {
        let ran = run(&project, &format!("check {address} --values absent.yaml --k8s 1.22"), 2);
        assert!(ran.stderr.contains("cannot read absent.yaml"), "{}", ran.stderr);
        site.take_sent().iter().any(|path| path.ends_with(".tgz") || path.contains("/blobs/"))
    };
    for (form, can_change) in [
        (format!("http://{LOGIN}@{host}/charts/web-1.0.0.tgz"), true),
        (format!("http://{LOGIN}@{host}/charts#web@1.0.0"), true),
        (format!("oci://{LOGIN}@{host}/web@DIGEST"), false),
    ] {
        let address = form.replace("DIGEST", &site.publish("web", &packed("web", &unique("first"))));
        assert_eq!([fetch(&address), fetch(&address)], [true, false], "{address}");
        site.publish("web", &packed("web", &unique("second")));
        assert_eq!(fetch(&address), can_change, "{address}");
    }
    let tagged = format!("oci://{LOGIN}@{host}/web:1.0.0");
    assert_eq!([fetch(&tagged), fetch(&tagged)], [true, true]);
}

#[test]
fn a_failed_download_exits_3_before_any_boot_and_lint_asks_for_nothing() {
    let site = Site::default();
    let host = site.start();
    site.publish("web", &packed("web", CONFIG_MAP));
    site.put("/page.html", "<html>Please sign in</html>");
    let project = Project::new("1.22", "");
    for (address, code, expected) in [
        (
            format!("http://{LOGIN}@{host}/gone.yaml"),
            3,
            format!("cannot download http://{host}/gone.yaml: the server answered 404"),
        ),
        (format!("http://reader:CANARY-wrong@{host}/page.html"), 3, "401".into()),
        (
            format!("http://{LOGIN}@{host}/charts#web@2.0.0"),
            3,
            format!("cannot download http://{host}/charts#web@2.0.0"),
        ),
        (format!("oci://{LOGIN}@{host}/web:2.0.0"), 3, format!("cannot download oci://{host}/web:2.0.0")),
        (format!("http://{LOGIN}@{host}/page.html"), 2, format!("http://{host}/page.html:1")),
        (format!("http://{LOGIN}@{host}/charts#@1.0.0"), 2, "write REPO_URL#CHART@VERSION".into()),
    ] {
        let ran = run(&project, &format!("check {address}"), code);
        assert!(ran.stderr.contains(&expected) && ran.boots() == 0, "{address}: {}", ran.stderr);
        assert!(!ran.stderr.contains("CANARY"), "{}", ran.stderr);
    }
    site.take_sent();
    project.scenario("a", &format!("steps: [{{check: 'http://{LOGIN}@{host}/charts#web@1.0.0'}}]"));
    run(&project, "lint", 0);
    assert_eq!(site.take_sent(), [""; 0]);
}
