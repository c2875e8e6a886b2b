//! What a cluster held before Helm ran, and what of that an upgrade has deleted.

use std::collections::BTreeMap;

use anyhow::Result;
use kubematrix_core::crd::KIND as CRD;
use kubematrix_core::object::{self, text};
use kubematrix_core::release::{Finding, FindingType, Manifest};
use kubematrix_core::report::text::some_of;

use super::Attempt;
use crate::api::Api;

/// The kinds that take users' data with them.
const PRECIOUS: [(&str, &str); 3] = [
    (CRD, "and with it every object of its kind"),
    ("PersistentVolumeClaim", "and with it the data in its volume"),
    ("Namespace", "and with it everything inside"),
];

/// For each kind, namespace and name, the object's UID.
pub struct Inventory(BTreeMap<(String, String, String), String>);

impl Inventory {
    pub async fn take(api: &Api) -> Result<Self> {
        let discovery = api.discovery().await?;
        let mut objects = BTreeMap::new();
        for kind in PRECIOUS.map(|(kind, _)| kind).into_iter().chain(["Secret", "ConfigMap"]) {
            let Some(resource) = discovery.find(kind) else { continue };
            for item in api.list_metadata(&resource.collection("")).await? {
                if !object::is_being_deleted(&item) {
                    let key = (kind.into(), object::namespace(&item).into(), object::name(&item).into());
                    objects.insert(key, object::uid(&item).into());
                }
            }
        }
        Ok(Self(objects))
    }

    pub fn has(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.0.contains_key(&(kind.into(), namespace.into(), name.into()))
    }

    /// The precious objects that are gone, or were made anew as a hook is. Each is placed in the previous release.
    pub fn lost(&self, after: &Self, previous: &Attempt) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (key, _) in self.0.iter().filter(|(key, uid)| after.0.get(key) != Some(uid)) {
            let (kind, namespace, name) = key;
            let Some((_, consequence)) = PRECIOUS.iter().find(|(precious, _)| precious == kind) else { continue };
            let title = format!("{kind}/{name}");
            let message = format!("the upgrade deletes it, {consequence}");
            let finding = match previous.rendered.iter().find(|manifest| object::title(&manifest.body) == title) {
                Some(manifest) => manifest.finding(FindingType::Deleted, None, &message),
                None => previous.chart.finding(FindingType::Deleted, &message),
            };
            findings.push(Finding { object: title, namespace: namespace.clone(), ..finding });
        }
        findings
    }
}

/// A note on the objects that an upgrade deletes because the chart no longer has them.
pub fn dropped_objects(previous: &Attempt, upgrade: &Attempt) -> Option<String> {
    let is_managed = |manifest: &&Manifest| !manifest.is_hook() && !manifest.is_in_crds();
    let is_kept = |old: &Manifest| {
        let is_same = |new: &Manifest| object::title(&new.body) == object::title(&old.body);
        text(&old.body["metadata"]["annotations"]["helm.sh/resource-policy"]) == "keep"
            || upgrade.rendered.iter().filter(is_managed).any(is_same)
    };
    let dropped = previous.rendered.iter().filter(is_managed).filter(|old| !is_kept(old));
    let titles: Vec<String> = dropped.map(|old| object::title(&old.body)).collect();
    (upgrade.succeeded() && !titles.is_empty()).then(|| format!("the upgrade deletes {}", some_of(titles, 20, ", ")))
}
