//! Requests to the sources: short ones that ask what they have, and downloads.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use reqwest::{Client, Response, StatusCode, Url};
use sha2::{Digest, Sha256, Sha512};

use super::package::Package;

pub const ATTEMPTS: u32 = 3;
/// Checksum lists and version markers are a few lines long.
const LONGEST_TEXT: usize = 64 * 1024;

pub struct Http {
    /// Built on first use, because loading the system's certificates is wasted on a warm cache.
    client: OnceLock<Result<Client, String>>,
    /// Why each server that could not be reached is not asked again.
    unreachable: Mutex<HashMap<String, String>>,
    saw_server_error: AtomicBool,
    progress: MultiProgress,
    /// How long a download may be silent. A server gets a sixth of that to begin answering a question, and then half.
    patience: Duration,
}

/// What has ended a download early.
pub enum Cut {
    Network(String),
    Disk(std::io::Error),
}

/// The base address of a source: the variable's value, or the default.
pub fn base_url(var: &dyn Fn(&str) -> Option<String>, name: &str, default: &str) -> Result<Url> {
    let text = var(name).unwrap_or_else(|| default.into());
    let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .with_context(|| format!("{name} must be an address that starts with https:// or http://"))
}

/// An address without the password that a mirror's may hold.
fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

pub fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() { "timed out".into() } else { anyhow!(error.without_url()).root_cause().to_string() }
}

impl Http {
    pub fn new(progress: MultiProgress, patience: Duration) -> Self {
        Self {
            client: OnceLock::new(),
            unreachable: Mutex::default(),
            saw_server_error: false.into(),
            progress,
            patience,
        }
    }

    pub fn client(&self) -> Result<&Client, String> {
        let build = || {
            crate::host::crypto();
            let builder = Client::builder().user_agent(concat!("kubematrix/", env!("CARGO_PKG_VERSION")));
            builder.connect_timeout(self.patience).read_timeout(self.patience).build().map_err(cause)
        };
        self.client.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    pub fn bar(&self, message: String) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg:44} {bar:24} {bytes}/{total_bytes}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        self.progress.add(bar.with_message(message).with_finish(ProgressFinish::AndClear))
    }

    /// Asks for a file, twice if need be. `None` if the server does not have it; the error says why the server is of
    /// no use.
    pub async fn ask(&self, url: &Url) -> Result<Option<Response>, String> {
        let server = url.origin().ascii_serialization();
        if let Some(reason) = self.unreachable.lock().get(&server) {
            return Err(reason.clone());
        }
        let client = self.client().map_err(|why| format!("cannot be reached ({why})"))?;
        let send = |limit| tokio::time::timeout(limit, client.get(url.clone()).send());
        let mut answer = send(self.patience / 6).await;
        if !matches!(&answer, Ok(Ok(response)) if !response.status().is_server_error()) {
            answer = send(self.patience / 2).await;
        }
        let why = match answer {
            Ok(Ok(response)) if response.status().is_success() => return Ok(Some(response)),
            Ok(Ok(response)) if response.status() == StatusCode::NOT_FOUND => return Ok(None),
            Ok(Ok(response)) => {
                self.saw_server_error.fetch_or(response.status().is_server_error(), Ordering::Relaxed);
                return Err(format!("answered {}", response.status()));
            }
            Ok(Err(error)) => cause(error),
            Err(_) => "timed out".into(),
        };
        let reason = format!("cannot be reached ({why})");
        self.unreachable.lock().insert(server, reason.clone());
        Err(reason)
    }

    /// Whether any server has been silent or out of order in this run.
    pub fn has_met_outage(&self) -> bool {
        self.saw_server_error.load(Ordering::Relaxed) || !self.unreachable.lock().is_empty()
    }

    /// As [`Http::ask`], for a short text.
    pub async fn text(&self, url: &Url) -> Result<Option<String>, String> {
        let Some(mut response) = self.ask(url).await? else { return Ok(None) };
        let mut body = Vec::new();
        while body.len() < LONGEST_TEXT
            && let Some(chunk) = response.chunk().await.map_err(|error| format!("broke off ({})", cause(error)))?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Some(String::from_utf8_lossy(&body).into_owned()))
    }

    /// Passes a response's body to `sink`.
    pub async fn receive(
        &self,
        mut response: Response,
        title: &str,
        mut sink: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> Result<(), Cut> {
        let bar = self.bar(format!("downloading {title}"));
        if self.progress.is_hidden() {
            eprintln!("downloading {title}");
        }
        if let Some(length) = response.content_length() {
            bar.set_length(length);
        }
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    sink(&chunk).map_err(Cut::Disk)?;
                    bar.inc(chunk.len() as u64);
                }
                Ok(None) => return Ok(()),
                Err(error) => {
                    let what = if error.is_timeout() { "stalled" } else { "was cut off" };
                    return Err(Cut::Network(format!("it {what} after {} bytes", bar.position())));
                }
            }
        }
    }

    /// Waits a little longer before each further attempt. The first has the number 0.
    pub async fn pause_before(&self, attempt: u32) {
        tokio::time::sleep(self.patience / 60 * attempt).await;
    }

    /// Downloads a package to `path`, trying again where the network fails, and checks its checksum.
    pub async fn download_verified(&self, package: &Package, path: &Path) -> Result<()> {
        let url = shown(&package.url);
        let mut failure = String::new();
        for attempt in 0..ATTEMPTS {
            self.pause_before(attempt).await;
            let received = if package.checksum.len() == 2 * Sha512::output_size() {
                self.download::<Sha512>(package, path).await
            } else {
                self.download::<Sha256>(package, path).await
            };
            match received {
                Ok(seen) => {
                    let published = &package.checksum;
                    ensure!(seen == *published, "{url} has the wrong checksum: {seen}, not the published {published}");
                    return Ok(());
                }
                Err(Cut::Network(why)) => failure = why,
                Err(Cut::Disk(error)) => return Err(error).with_context(|| format!("cannot write {}", path.display())),
            }
        }
        Err(anyhow!("the download of {url} failed {ATTEMPTS} times: {failure}"))
    }

    /// Returns the checksum of what it has written.
    async fn download<D: Digest>(&self, package: &Package, path: &Path) -> Result<String, Cut> {
        let request = self.client().map_err(Cut::Network)?.get(package.url.clone());
        let response = request.send().await.map_err(|error| Cut::Network(cause(error)))?;
        if !response.status().is_success() {
            return Err(Cut::Network(format!("the server answered {}", response.status())));
        }
        let mut file = File::create(path).map_err(Cut::Disk)?;
        let mut digest = D::new();
        let sink = |chunk: &[u8]| {
            digest.update(chunk);
            file.write_all(chunk)
        };
        self.receive(response, &format!("{} from {}", package.title(), package.source), sink).await?;
        Ok(hex::encode(digest.finalize()))
    }
}
