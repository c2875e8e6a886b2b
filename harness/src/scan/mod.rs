//! `scan`: what in a live cluster was written with an API that a target version lacks. It only ever reads.

mod evidence;
mod helm;
mod render;
mod requests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use http::Request;
use http::header::ACCEPT;
use kubematrix_core::version::{Version, Wanted};
use kubematrix_core::{object, provenance};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::evidence::Evidence;
use self::helm::{Listed, Revision};
pub use self::render::{Format, render};
use self::requests::Requested;
use crate::api::{Api, ApiError, Discovery, METADATA_ONLY, Resource, with_query};
use crate::tools::helm::Record;

/// An object's annotations can have 256 KiB, and a release record 1 MiB.
const OBJECTS_PER_PAGE: &str = "100";
const RELEASES_PER_PAGE: &str = "10";

#[derive(Serialize)]
pub struct Report {
    /// The version of the live cluster.
    pub version: Version,
    pub target: Wanted,
    /// How many objects were read.
    pub objects: usize,
    pub findings: Vec<Finding>,
    pub requested: Vec<Requested>,
    pub unseen: Vec<Unseen>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// `Kind/name`.
    pub object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub kind: String,
    pub api_version: String,
    pub evidence: BTreeSet<Evidence>,
    /// The APIs in which the target serves the kind, the preferred one first.
    pub offered: Vec<String>,
    /// Whether the stored object can still be read after the upgrade.
    pub survives: bool,
}

/// Something that could not be read, and about which the scan therefore says nothing.
#[derive(PartialEq, Serialize)]
pub struct Unseen {
    pub what: String,
    pub reason: String,
}

impl Unseen {
    fn of(what: String, error: &ApiError) -> Self {
        Self { what, reason: if error.is(403) { "forbidden".into() } else { error.to_string() } }
    }
}

/// Where to look.
pub enum Scope {
    /// In every namespace, or in this one for the kinds that may not be listed in all.
    Everywhere {
        fallback: String,
    },
    Namespace(String),
}

#[derive(Deserialize)]
struct Page {
    items: Option<Vec<Value>>,
    metadata: Continuation,
}

#[derive(Deserialize)]
struct Continuation {
    #[serde(default, rename = "continue")]
    token: String,
}

/// Kind, namespace and name.
type Identity = (String, String, String);

/// The objects of one revision of a Helm release.
struct Listing {
    home: String,
    release: String,
    revision: u64,
    objects: Vec<Listed>,
}

struct Scan<'a> {
    api: &'a Api,
    scope: &'a Scope,
    target: &'a Discovery,
    objects: usize,
    /// The evidence for each object and apiVersion.
    found: BTreeMap<(Identity, String), BTreeSet<Evidence>>,
    unseen: Vec<Unseen>,
}

pub async fn scan(api: &Api, scope: &Scope, target: Wanted, serves: &Discovery) -> Result<Report> {
    let (version, live) = (api.version().await?, api.discovery().await?);
    let mut scan = Scan { api, scope, target: serves, objects: 0, found: BTreeMap::new(), unseen: Vec::new() };
    for group in live.unreachable.iter().filter(|group| object::is_built_in(group)) {
        scan.unseen.push(Unseen { what: group.clone(), reason: "its discovery does not answer".into() });
    }
    let by_helm = scan.releases(&live).await?;
    // Events are gone within hours, and what CRDs serve does not change with the cluster's version.
    let lasting = |resource: &&Resource| object::is_built_in(&resource.api_version) && resource.plural != "events";
    for resource in live.stored().into_iter().filter(lasting) {
        scan.objects_of(resource, &by_helm).await?;
    }
    let requested = scan.requests(&live).await?;
    let findings = scan.found.into_iter().map(|(((kind, namespace, name), api_version), evidence)| {
        let offered = offered(serves, &kind);
        let object = format!("{kind}/{name}");
        Finding { object, namespace, kind, api_version, evidence, survives: !offered.is_empty(), offered }
    });
    Ok(Report { version, target, objects: scan.objects, findings: findings.collect(), requested, unseen: scan.unseen })
}

fn offered(target: &Discovery, kind: &str) -> Vec<String> {
    let same = target.resources.iter().filter(|resource| resource.kind == kind);
    same.map(|resource| resource.api_version.clone()).collect()
}

impl Scan<'_> {
    /// The server does not count requests by namespace, so a scan of one has no use for them.
    async fn requests(&mut self, live: &Discovery) -> Result<Vec<Requested>> {
        if matches!(self.scope, Scope::Namespace(_)) {
            return Ok(Vec::new());
        }
        match self.api.get_text("/metrics").await {
            Ok(metrics) => Ok(requests::lacking(&metrics, live, self.target)),
            Err(error @ ApiError::Refused { .. }) => {
                self.unseen.push(Unseen::of("the count of requests in /metrics".into(), &error));
                Ok(Vec::new())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Reads Helm's records. Returns the objects that they list.
    async fn releases(&mut self, live: &Discovery) -> Result<HashSet<Identity>> {
        let mut records = Vec::new();
        for (plural, what) in [("secrets", "Helm releases"), ("configmaps", "Helm releases in ConfigMaps")] {
            if let Some(resource) = live.find(plural) {
                records.extend(self.records(resource, what).await?);
            }
        }
        let mut listed = HashSet::new();
        for Listing { home, release, revision, objects } in records {
            for Listed { api_version, kind, name, namespace } in objects {
                let namespace = match live.resources.iter().find(|resource| resource.kind == kind) {
                    Some(resource) if !resource.namespaced => String::new(),
                    _ if namespace.is_empty() => home.clone(),
                    _ => namespace,
                };
                let lacking = !kind.is_empty() && !offered(self.target, &kind).contains(&api_version);
                let identity = (kind, namespace, name);
                if lacking && object::is_built_in(&api_version) {
                    let evidence = Evidence::HelmRelease { release: format!("{home}/{release}"), revision };
                    self.found.entry((identity.clone(), api_version)).or_default().insert(evidence);
                }
                listed.insert(identity);
            }
        }
        Ok(listed)
    }

    /// The records that matter among those in Secrets, or in ConfigMaps. Their labels tell which those are.
    async fn records(&mut self, resource: &Resource, what: &str) -> Result<Vec<Listing>> {
        let mut revisions = Vec::new();
        let query = [("labelSelector", helm::SELECTOR), ("limit", RELEASES_PER_PAGE)];
        self.each(resource, what, &query, METADATA_ONLY, |holder| revisions.push(Revision::of(&holder))).await?;
        let current = helm::current(revisions);
        if current.is_empty() {
            return Ok(Vec::new());
        }
        let wanted: HashSet<(&str, &str)> = current.iter().map(|it| (&*it.release.0, &*it.holder)).collect();
        let selector = match current.iter().any(|revision| revision.status == "superseded") {
            true => helm::SELECTOR.into(),
            false => format!("{},status!=superseded", helm::SELECTOR),
        };
        let decode = if resource.kind == "Secret" { Record::in_secret } else { Record::in_config_map };
        let mut listings = Vec::new();
        let mut unreadable = Vec::new();
        let visit = |holder: Value| {
            let (home, name) = (object::namespace(&holder), object::name(&holder));
            if !wanted.contains(&(home, name)) {
                return;
            }
            match decode(&holder).and_then(|record| Ok((helm::objects(&record)?, record))) {
                Ok((objects, Record { name: release, revision, .. })) => {
                    listings.push(Listing { home: home.into(), release, revision, objects });
                }
                Err(error) => {
                    let what = format!("{}/{name} in {home}", resource.kind);
                    unreadable.push(Unseen { what, reason: error.to_string() });
                }
            }
        };
        let query = [("labelSelector", &*selector), ("limit", RELEASES_PER_PAGE)];
        self.each(resource, what, &query, "application/json", visit).await?;
        self.unseen.extend(unreadable);
        // Both lists may have met the same refusal.
        self.unseen.dedup();
        Ok(listings)
    }

    async fn objects_of(&mut self, resource: &Resource, by_helm: &HashSet<Identity>) -> Result<()> {
        let offered = offered(self.target, &resource.kind);
        let (mut count, mut found) = (0, Vec::new());
        let visit = |item: Value| {
            count += 1;
            let identity = (resource.kind.clone(), object::namespace(&item).into(), object::name(&item).into());
            let unserved = provenance::unserved(&item, |api_version| offered.iter().any(|known| known == api_version));
            let evidence =
                |manager| Option::map_or(manager, Evidence::LastApplied, |manager| Evidence::ManagedFields { manager });
            let mut uses: Vec<_> =
                unserved.into_iter().map(|each| (each.api_version, evidence(each.manager))).collect();
            if by_helm.contains(&identity) {
                // Helm's entry outlives an upgrade that changes only the apiVersion, so its record knows better.
                uses.retain(|(_, evidence)| !evidence.is_helms_entry());
            } else if uses.is_empty() && offered.is_empty() {
                uses.push((resource.api_version.clone(), Evidence::Stored));
            }
            found.extend(uses.into_iter().map(|(api_version, evidence)| ((identity.clone(), api_version), evidence)));
        };
        let what = [resource.plural.as_str(), resource.group()].join(".");
        self.each(resource, what.trim_end_matches('.'), &[("limit", OBJECTS_PER_PAGE)], METADATA_ONLY, visit).await?;
        self.objects += count;
        for (key, evidence) in found {
            self.found.entry(key).or_default().insert(evidence);
        }
        Ok(())
    }

    /// Visits what may be listed of a resource, and notes what may not.
    async fn each(
        &mut self,
        resource: &Resource,
        what: &str,
        query: &[(&str, &str)],
        accept: &str,
        mut visit: impl FnMut(Value),
    ) -> Result<()> {
        let path = |namespace: &str| with_query(&resource.collection(namespace), query);
        let (first, fallback) = match self.scope {
            Scope::Namespace(_) if !resource.namespaced => return Ok(()),
            Scope::Namespace(only) => (only.as_str(), None),
            Scope::Everywhere { fallback } => ("", Some(fallback).filter(|_| resource.namespaced)),
        };
        let error = match pages(self.api, &path(first), accept, &mut visit).await {
            Err(error @ ApiError::Refused { code: 402.., .. }) => error,
            other => return Ok(other?),
        };
        let mut what = what.to_owned();
        if let Some(namespace) = fallback.filter(|_| error.is(403))
            && pages(self.api, &path(namespace), accept, &mut visit).await.is_ok()
        {
            what = format!("{what} outside {namespace}");
        }
        self.unseen.push(Unseen::of(what, &error));
        Ok(())
    }
}

/// Holds one page at a time.
async fn pages(api: &Api, path: &str, accept: &str, visit: &mut impl FnMut(Value)) -> Result<(), ApiError> {
    let mut token = String::new();
    loop {
        let request = || Request::get(with_query(path, &[("continue", &token)])).header(ACCEPT, accept);
        let body = api.patiently(request, &[], true).await?.body;
        let page: Page = serde_json::from_slice(&body)
            .map_err(|error| ApiError::Unreachable(format!("its answer is not a list: {:?}", error.classify())))?;
        page.items.into_iter().flatten().for_each(&mut *visit);
        token = page.metadata.token;
        if token.is_empty() {
            return Ok(());
        }
    }
}
