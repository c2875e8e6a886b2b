//! What a cluster held before Helm ran, and what of that an upgrade has deleted.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use kubematrix_core::crd::KIND as CRD;
use kubematrix_core::object::{self, text};
use kubematrix_core::pod::{self, Reference};
use kubematrix_core::release::workload::{self, pod_finding};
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

    /// The Secrets and ConfigMaps that an upgrade has deleted, although its Pods cannot start without them.
    pub fn still_needed(&self, after: &Self, upgrade: &Attempt, namespace: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        // They may yet be made anew, so the warning that they are absent says all that is known.
        if upgrade.written().into_iter().any(may_make_objects) {
            return findings;
        }
        for manifest in upgrade.managed() {
            let Some(pod) = workload::pod_of(&manifest.body) else { continue };
            let namespace = workload::namespace_of(&manifest.body, namespace);
            let mut named = HashSet::new();
            for Reference { kind, name, field, .. } in pod::references(&pod["spec"]) {
                let is_deleted = self.has(kind, namespace, &name) && !after.has(kind, namespace, &name);
                if !is_deleted || !named.insert((kind, name.clone())) {
                    continue;
                }
                let message = format!("the upgrade deletes {kind}/{name}, without which its Pod cannot start");
                findings.push(pod_finding(manifest, FindingType::Deleted, &format!("spec.{field}"), &message));
            }
        }
        findings
    }
}

/// Whether it is a Job, a hook's Pod, or an object for an operator to act on.
fn may_make_objects(manifest: &Manifest) -> bool {
    match object::kind(&manifest.body) {
        "Job" | "CronJob" => true,
        "Pod" => manifest.is_hook(),
        _ => !object::is_built_in(object::api_version(&manifest.body)),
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
