//! The record that Helm keeps of each revision of a release.

use std::io::Read;

use anyhow::{Context, Result};
use base64::prelude::BASE64_STANDARD;
use base64::read::DecoderReader;
use kubematrix_core::diagnostic::MANIFEST_LIMIT;
use kubematrix_core::object::text;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Api, ApiError, segment, with_query};

#[derive(Deserialize)]
pub struct Record {
    pub name: String,
    #[serde(rename = "version")]
    pub revision: u64,
    /// All that was rendered but the hooks.
    #[serde(default)]
    pub manifest: String,
    #[serde(default)]
    pub hooks: Vec<Hook>,
}

#[derive(Deserialize)]
pub struct Hook {
    /// The template, starting from the chart's name.
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub manifest: String,
}

impl Record {
    /// Helm packs the JSON and puts it in base64. In a Secret, the server does so again.
    pub fn in_secret(secret: &Value) -> Result<Self> {
        Self::decode(DecoderReader::new(text(&secret["data"]["release"]).as_bytes(), &BASE64_STANDARD))
    }

    pub fn in_config_map(map: &Value) -> Result<Self> {
        Self::decode(text(&map["data"]["release"]).as_bytes())
    }

    fn decode(encoded: impl Read) -> Result<Self> {
        let packed = DecoderReader::new(encoded, &BASE64_STANDARD);
        let mut json = Vec::new();
        let unpacked = flate2::read::GzDecoder::new(packed).take(MANIFEST_LIMIT).read_to_end(&mut json);
        // The cause may quote the content, which holds the release's values.
        unpacked.ok().and_then(|_| serde_json::from_slice(&json).ok()).context("it is not a Helm 3 release")
    }

    /// The Secrets that hold a release's records, oldest first.
    pub async fn secrets_of(api: &Api, namespace: &str, release: &str) -> Result<Vec<Value>, ApiError> {
        let secrets = format!("/api/v1/namespaces/{}/secrets", segment(namespace));
        let selector = format!("owner=helm,name={release}");
        let mut records = api.list(&with_query(&secrets, &[("labelSelector", &selector)])).await?;
        records.sort_by_key(Self::revision_of);
        Ok(records)
    }

    /// The revision that the Secret or ConfigMap of a record is labelled with.
    pub fn revision_of(holder: &Value) -> u64 {
        text(&holder["metadata"]["labels"]["version"]).parse().unwrap_or_default()
    }
}
