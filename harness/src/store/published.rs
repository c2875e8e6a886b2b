//! The manifests and charts that users name by their address.
//!
//! The cache has each under the digest of its content. An address leads to one only while its server says so.

use std::fs;

use anyhow::{Result, bail};
use kubematrix_core::diagnostic::MANIFEST_LIMIT;
use kubematrix_core::release::Address;
use reqwest::StatusCode;
use reqwest::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Store;
use super::http::{ATTEMPTS, cause};

/// What an address gave when it was last asked.
#[derive(Serialize, Deserialize)]
struct Receipt {
    /// What the server called that content, or else the address's own digest.
    tag: String,
    digest: String,
}

enum Failure {
    /// Another try may go better.
    Passing(String),
    Lasting(String),
}

/// In hexadecimal.
pub fn digest_of(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

fn receipt_name(address: &Address) -> String {
    format!("published/addresses/{}", digest_of(address.url().as_bytes()))
}

impl Store {
    /// The content with this digest, if the cache has it whole.
    pub fn published(&self, digest: &str) -> Option<Vec<u8>> {
        hex::decode(digest).ok()?;
        let content = fs::read(self.0.cache.path(&format!("published/sha256/{digest}"))).ok()?;
        (digest_of(&content) == digest).then_some(content)
    }

    pub fn keep_published(&self, content: &[u8]) {
        self.0.cache.note(&format!("published/sha256/{}", digest_of(content)), content);
    }

    /// What an address last gave, with the tag under which it was kept.
    pub fn last_published_at(&self, address: &Address) -> Option<(String, Vec<u8>)> {
        let receipt = fs::read(self.0.cache.path(&receipt_name(address))).ok()?;
        let Receipt { tag, digest } = serde_json::from_slice(&receipt).ok()?;
        Some((tag, self.published(&digest)?))
    }

    pub fn keep_published_at(&self, address: &Address, tag: &str, content: &[u8]) -> Result<()> {
        self.keep_published(content);
        let receipt = Receipt { tag: tag.into(), digest: digest_of(content) };
        self.0.cache.note(&receipt_name(address), &serde_json::to_vec(&receipt)?);
        Ok(())
    }

    /// What a URL has now. The error does not name it.
    pub async fn download(&self, address: &Address) -> Result<Vec<u8>> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.download_once(address).await {
                Ok(content) => return Ok(content),
                Err(Failure::Passing(_)) if attempts < ATTEMPTS => self.0.http.pause_before(attempts).await,
                Err(Failure::Passing(why) | Failure::Lasting(why)) => bail!(why),
            }
        }
    }

    /// Only an ETag lets the cache answer. A date cannot tell two versions of one second apart.
    async fn download_once(&self, address: &Address) -> Result<Vec<u8>, Failure> {
        let client = self.0.http.client().map_err(Failure::Lasting)?;
        let mut request = client.get(address.url()).header(CACHE_CONTROL, "no-cache");
        if let Some((user, password)) = address.login() {
            request = request.basic_auth(user, Some(password));
        }
        let last = self.last_published_at(address);
        if let Some((tag, _)) = &last {
            request = request.header(IF_NONE_MATCH, tag);
        }
        let mut response = request.send().await.map_err(|error| Failure::Passing(cause(error)))?;
        let status = response.status();
        if let Some((_, content)) = last.filter(|_| status == StatusCode::NOT_MODIFIED) {
            return Ok(content);
        }
        if status != StatusCode::OK {
            let why = format!("the server answered {status}");
            let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            return Err(if may_pass { Failure::Passing(why) } else { Failure::Lasting(why) });
        }
        let tag = response.headers().get(ETAG).and_then(|tag| tag.to_str().ok()).map(str::to_owned);
        let mut content = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| Failure::Passing(cause(error)))? {
            content.extend_from_slice(&chunk);
            if content.len() as u64 > MANIFEST_LIMIT {
                return Err(Failure::Lasting(format!("it is larger than the limit of {} MiB", MANIFEST_LIMIT >> 20)));
            }
        }
        if let Some(tag) = tag {
            self.keep_published_at(address, &tag, &content).map_err(|error| Failure::Lasting(error.to_string()))?;
        }
        Ok(content)
    }
}
