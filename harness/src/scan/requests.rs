//! The server's own count of requests for deprecated APIs. It shows the clients that only read, and so leave no trace
//! on any object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use kubematrix_core::object;
use regex::Regex;
use serde::Serialize;

use crate::api::{Discovery, Resource};

/// Servers have it from 1.19. It names each deprecated API that was requested since the server started.
const DEPRECATED: &str = "apiserver_requested_deprecated_apis";
const TOTAL: &str = "apiserver_request_total";

/// An API that the target lacks, and that clients have asked the live server for.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Requested {
    pub api_version: String,
    pub resource: String,
    pub reads: u64,
    pub writes: u64,
    /// False if every request may be a writer's. The objects tell better whether that has moved on since.
    pub has_readers: bool,
    /// The APIs in which the target serves the resource.
    pub offered: Vec<String>,
}

/// The requests for one resource in one API.
#[derive(Default)]
struct Counts {
    gets: u64,
    lists_of_a_namespace: u64,
    lists_of_all: u64,
    watches: u64,
    deletions_of_a_collection: u64,
    writes: u64,
}

/// One line of `/metrics`.
struct Sample<'a> {
    metric: &'a str,
    labels: BTreeMap<&'a str, &'a str>,
    value: u64,
}

impl<'a> Sample<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        static LABEL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(\w+)="([^"]*)""#).expect("the pattern is valid"));
        let (metric, rest) = line.split_once('{').filter(|(metric, _)| [DEPRECATED, TOTAL].contains(metric))?;
        let (labels, value) = rest.rsplit_once("} ")?;
        let labels = LABEL.captures_iter(labels).map(|label| label.extract().1).map(|[name, value]| (name, value));
        Some(Self { metric, labels: labels.collect(), value: value.parse::<f64>().ok()? as u64 })
    }

    fn label(&self, name: &str) -> &'a str {
        self.labels.get(name).copied().unwrap_or_default()
    }

    /// Its apiVersion and resource.
    fn api(&self) -> (String, &'a str) {
        let api_version = format!("{}/{}", self.label("group"), self.label("version"));
        (api_version.trim_start_matches('/').into(), self.label("resource"))
    }
}

impl Counts {
    fn add(&mut self, sample: &Sample<'_>) {
        let count = match (sample.label("verb"), sample.label("scope")) {
            ("GET", _) => &mut self.gets,
            ("LIST", "cluster") => &mut self.lists_of_all,
            ("LIST", _) => &mut self.lists_of_a_namespace,
            ("WATCH", _) => &mut self.watches,
            ("DELETECOLLECTION", _) | ("DELETE", "namespace") => &mut self.deletions_of_a_collection,
            _ => &mut self.writes,
        };
        *count += sample.value;
    }

    /// Leaves out what a clean control plane asks for. Its garbage collector lists and watches each resource in the
    /// version that the resource's group prefers, and that is also how a deleted namespace is emptied.
    fn leave_out_the_control_plane(&mut self, resource: &Resource, live: &Discovery) {
        let is_same = |other: &&Resource| other.group() == resource.group() && other.plural == resource.plural;
        if live.resources.iter().find(is_same) != Some(resource) {
            return;
        }
        // An earlier scan may have listed it too.
        if self.deletions_of_a_collection > 0 || live.stored().contains(&resource) {
            self.lists_of_a_namespace = 0;
        }
        self.lists_of_all = 0;
        self.watches = 0;
        self.deletions_of_a_collection = 0;
    }
}

/// What the live server's `metrics` say that clients ask for and the target lacks.
pub fn lacking(metrics: &str, live: &Discovery, target: &Discovery) -> Vec<Requested> {
    let mut deprecated = BTreeSet::new();
    let mut totals: BTreeMap<(String, &str), Counts> = BTreeMap::new();
    for sample in metrics.lines().filter_map(Sample::parse) {
        if sample.metric == DEPRECATED {
            deprecated.insert(sample.api());
        } else {
            totals.entry(sample.api()).or_default().add(&sample);
        }
    }
    let mut found = Vec::new();
    for (api_version, plural) in deprecated {
        let is_it = |resource: &&Resource| resource.api_version == api_version && resource.plural == plural;
        let Some(resource) = live.resources.iter().find(is_it) else { continue };
        if !object::is_built_in(&api_version) || target.resources.iter().any(|served| is_it(&served)) {
            continue;
        }
        let mut counts = totals.remove(&(api_version.clone(), plural)).unwrap_or_default();
        counts.leave_out_the_control_plane(resource, live);
        let lists = counts.lists_of_a_namespace + counts.lists_of_all + counts.watches;
        let reads = counts.gets + lists;
        let writes = counts.writes + counts.deletions_of_a_collection;
        if reads + writes == 0 {
            continue;
        }
        // kubectl and Helm get an object before they write it, but list nothing.
        let has_readers = lists > 0 || writes == 0;
        let offered = super::offered(target, &resource.kind);
        found.push(Requested { api_version, resource: plural.into(), reads, writes, has_readers, offered });
    }
    found
}
