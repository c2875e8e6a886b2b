//! Whether the objects that were stored under the previous release's CRDs can be read and written under the new ones.

mod client;
mod definitions;
mod faults;

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexSet;
use kubematrix_core::crd::KIND as CRD;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::release::crd::{self, Definition, Probe};
use kubematrix_core::release::{Finding, FindingType, Manifest};
use kubematrix_core::report::text::some_of;
use kubematrix_core::text::head_and_tail;
use serde_json::Value;
use tokio::time::Instant;

use self::client::{Answer, Client, StoredObject};
use self::definitions::Definitions;
use self::faults::{Examiner, Fault};
use super::trial::Trial;
use crate::api::Api;

/// A server holds back each create for two seconds while a CRD is new, so they have to overlap.
const AT_ONCE: usize = 16;
const DELETION_LIMIT: Duration = Duration::from_secs(10);

/// What was stored before the upgrade.
#[derive(Default)]
pub struct Stored {
    kinds: Vec<StoredKind>,
    /// Of the changes that no object can show.
    warnings: Vec<Finding>,
}

struct StoredKind {
    /// The release's CRD.
    manifest: Manifest,
    /// The `metadata` of the previous one, as it was in the cluster.
    old_metadata: Value,
    objects: Vec<StoredObject>,
}

/// The objects to store for one CRD.
struct Plan {
    kind: StoredKind,
    old: Definition,
    probes: Vec<Probe>,
}

impl Trial<'_> {
    /// Stores objects that the release's CRDs may break. The previous release is in, and the upgrade comes next.
    pub async fn store_custom_objects(&mut self) -> Result<Stored> {
        let mut stored = Stored::default();
        if self.opened.previous.is_empty() {
            return Ok(stored);
        }
        let definitions = Definitions::of(self.cell.api()).await?;
        let installed = definitions.names().await?;
        if installed.is_empty() {
            return Ok(stored);
        }
        let coming = self.coming_objects().await?;
        let mut plans = Vec::new();
        for manifest in coming.iter().filter(|manifest| object::kind(&manifest.body) == CRD) {
            if installed.contains(object::name(&manifest.body)) {
                plans.extend(self.plan_objects(&definitions, manifest, &coming, &mut stored.warnings).await?);
            }
        }
        let api = self.cell.api();
        let mut storing = Vec::new();
        for plan in plans {
            storing.push(store(api.clone(), plan));
        }
        for (kind, note) in overlapping(storing).await? {
            self.assessment.notes.extend(note.map(|note| self.cell.secrets.redact(&note)));
            stored.kinds.extend((!kind.objects.is_empty()).then_some(kind));
        }
        Ok(stored)
    }

    /// The release's objects that the upgrade will write.
    async fn coming_objects(&self) -> Result<Vec<Manifest>> {
        let mut coming = self.opened.release.manifests.clone();
        let options = [&self.values[..], &["--is-upgrade".into()]].concat();
        for chart in &self.opened.release.charts {
            let rendered = self.render(chart, &options).await?.manifests;
            coming.extend(rendered.into_iter().filter(|manifest| self.renders_charts() || !manifest.is_in_crds()));
        }
        Ok(coming)
    }

    /// None if the change to the CRD can harm no object.
    async fn plan_objects(
        &mut self,
        definitions: &Definitions,
        manifest: &Manifest,
        coming: &[Manifest],
        warnings: &mut Vec<Finding>,
    ) -> Result<Option<Plan>> {
        let Some(live) = definitions.read(object::name(&manifest.body)).await? else { return Ok(None) };
        let (old, new) = (Definition::of(&live), Definition::of(&manifest.body));
        if new.treats_objects_as(&old) {
            return Ok(None);
        }
        if self.has_lost_its_schema(&old, &new) {
            return Ok(None);
        }
        for (version, field) in crd::closed_places(&old, &new) {
            let place = new.served(&version).map(|version| version.place_of(&field));
            let message = "it took any field, so stored objects lose those that the new schema does not describe";
            let field = (!field.0.is_empty()).then(|| field.to_string());
            warnings.push(Finding { field, ..manifest.finding(FindingType::Warning, place, message) });
        }
        let is_of_kind =
            |body: &&Value| object::kind(body) == old.kind && object::group_of(object::api_version(body)) == old.group;
        let own: Vec<&Value> = coming.iter().map(|manifest| &manifest.body).filter(is_of_kind).collect();
        let earlier = Client::new(self.cell.api(), &old).list().await?;
        let samples: Vec<&Value> = earlier.iter().chain(own.iter().copied()).collect();
        let can_convert = !(old.has_conversion_webhook && self.cell.is_simulated());
        let mut probes = crd::probes(&old, &new, &samples, can_convert);
        // A server drops the keywords that it does not know, so a manifest can differ from what it was stored as.
        if !probes.is_empty() && definitions.would_leave_as_it_is(&manifest.body, &live).await? {
            return Ok(None);
        }
        for probe in &mut probes {
            // Where a schema insists on one name, that may be the name of the release's own object.
            probe.objects.retain(|made| !own.iter().any(|body| object::name(body) == object::name(made)));
        }
        let kind = StoredKind { manifest: manifest.clone(), old_metadata: live["metadata"].clone(), objects: vec![] };
        Ok((!probes.is_empty()).then_some(Plan { kind, old, probes }))
    }

    /// Whether a CRD in the cluster stores anything, as a stand-in for its conversion webhook. A note says so.
    fn has_lost_its_schema(&mut self, live: &Definition, written: &Definition) -> bool {
        let is_described = |crd: &Definition| crd.storage().is_some_and(|version| version.describes_fields());
        let has_lost_it = written.has_conversion_webhook && is_described(written) && !is_described(live);
        if has_lost_it {
            self.assessment.notes.push(unchecked(&live.name, "", "its conversion webhook was switched off"));
        }
        has_lost_it
    }

    /// Reads and writes the stored objects under the CRDs that the upgrade has left, and then deletes them.
    pub async fn try_custom_objects(&mut self, stored: Stored) -> Result<Vec<Finding>> {
        let mut findings = stored.warnings;
        if stored.kinds.is_empty() {
            return Ok(findings);
        }
        let definitions = Definitions::of(self.cell.api()).await?;
        let mut present = Vec::new();
        for kind in stored.kinds {
            // The objects went with a CRD that was deleted, which is a finding of its own.
            let live = definitions.read(text(&kind.old_metadata["name"])).await?;
            let Some(live) = live.filter(|live| live["metadata"]["uid"] == kind.old_metadata["uid"]) else { continue };
            let new = Definition::of(&live);
            let stands_in = self.cell.is_simulated() && needs_webhook(&new, &kind.objects);
            if stands_in {
                definitions.stop_conversion(&new.name).await?;
                self.assessment.add_caveat("the release's conversion webhooks were switched off");
            }
            present.push((kind, live, new, stands_in));
        }
        definitions.await_changes().await?;
        for (kind, live, new, stands_in) in present {
            let client = Client::new(self.cell.api(), &new);
            let has_changed = live["metadata"]["generation"] != kind.old_metadata["generation"];
            if has_changed && !self.has_lost_its_schema(&new, &Definition::of(&kind.manifest.body)) {
                findings.extend(self.examine(&kind, &new, &client).await?);
            }
            let deadline = Instant::now() + DELETION_LIMIT;
            let deletions = kind.objects.iter().map(|object| client.delete(object, deadline)).collect();
            let refusals = overlapping(deletions).await?;
            if let Some(why) = refusals.into_iter().flatten().next() {
                let why = self.cell.secrets.redact(&why);
                self.assessment.notes.push(format!("objects that were made to check {} stay: {why}", new.name));
            }
            if stands_in {
                definitions.resume_conversion(&live).await?;
            }
        }
        Ok(findings)
    }

    /// A finding for each constraint or field that the objects have shown to be at fault.
    async fn examine(&mut self, kind: &StoredKind, new: &Definition, client: &Client<'_>) -> Result<Vec<Finding>> {
        let written = Definition::of(&kind.manifest.body);
        let converts_by_itself = !written.has_conversion_webhook;
        let examiner = Examiner { client, new, converts_by_itself };
        let examinations = kind.objects.iter().map(|object| examiner.examine(object)).collect();
        let examined = overlapping(examinations).await?;

        let mut faults: Vec<(Fault, &StoredObject)> = Vec::new();
        let mut obstacle = None;
        for (examination, object) in examined.into_iter().zip(&kind.objects) {
            faults.extend(examination.faults.into_iter().map(|fault| (fault, object)));
            obstacle = obstacle.or(examination.obstacle);
        }
        if let Some(why) = obstacle {
            self.assessment.notes.push(self.cell.secrets.redact(&unchecked(&new.name, " in full", &why)));
        }
        faults.sort_by_cached_key(|(fault, object)| (fault.is_ratcheted, object.sent.to_string().len()));
        let may_be_defaulted = self.cell.is_simulated() && self.has_mutating_webhook(new).await?;
        let mut reported = IndexSet::new();
        let mut findings = Vec::new();
        for (fault, object) in &faults {
            if !reported.insert(fault.objection.constraint()) {
                continue;
            }
            let message = self.cell.secrets.redact(&fault.message());
            let finding_type = if fault.is_ratcheted { FindingType::Warning } else { FindingType::CrdIncompatible };
            let field = &fault.objection.field;
            let place = written.served(&object.version).map(|version| version.place_of(field));
            let mut example = object.sent.clone();
            self.cell.secrets.redact_tree(&mut example);
            let mut finding = Finding {
                field: (!field.0.is_empty()).then(|| field.to_string()),
                example: Some(serde_yaml::to_string(&example)?),
                ..kind.manifest.finding(finding_type, place, &message)
            };
            if may_be_defaulted && fault.objection.is_required {
                finding = finding.excused("a mutating webhook might set it, but did not run");
            }
            findings.push(finding);
        }
        Ok(findings)
    }

    /// Whether a mutating webhook is registered for the updates of a CRD's objects.
    async fn has_mutating_webhook(&self, crd: &Definition) -> Result<bool> {
        let api = self.cell.api();
        let resource = api.resource_named("mutatingwebhookconfigurations").await?;
        let names = |listed: &Value, name: &str| list(listed).iter().any(|entry| entry == name || entry == "*");
        let covers = |rule: &Value| {
            names(&rule["apiGroups"], &crd.group)
                && names(&rule["resources"], &crd.plural)
                && names(&rule["operations"], "UPDATE")
        };
        for configuration in api.list(&resource.collection("")).await? {
            if list(&configuration["webhooks"]).iter().any(|webhook| list(&webhook["rules"]).iter().any(covers)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The results in order.
async fn overlapping<T>(tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(tasks).buffered(AT_ONCE).try_collect().await
}

/// Stores a plan's objects. The note names the changes for which none went in.
async fn store(api: Api, plan: Plan) -> Result<(StoredKind, Option<String>)> {
    let Plan { mut kind, old, probes } = plan;
    let client = Client::new(api, &old);
    let mut creations = Vec::new();
    for (index, probe) in probes.iter().enumerate() {
        for object in &probe.objects {
            let client = &client;
            creations.push(async move { anyhow::Ok((index, client.store(object, &probe.version).await?)) });
        }
    }
    let answers = overlapping(creations).await?;
    let mut refusals = vec![None; probes.len()];
    let mut is_covered = vec![false; probes.len()];
    for (index, answer) in answers {
        match answer {
            Answer::Accepted(object) => {
                is_covered[index] = true;
                kind.objects.push(object);
            }
            Answer::Refused(status) => refusals[index] = Some(text(&status["message"]).to_owned()),
        }
    }
    let uncovered: Vec<usize> = (0..probes.len()).filter(|index| !is_covered[*index]).collect();
    let Some(&first) = uncovered.first() else { return Ok((kind, None)) };
    let mut places = IndexSet::new();
    for probe in uncovered.iter().map(|index| &probes[*index]) {
        places.insert(format!("{} {}", probe.version, probe.field).trim_end().to_owned());
    }
    let is_convertible =
        !old.has_conversion_webhook || old.storage().is_some_and(|it| it.name == probes[first].version);
    let why = match &refusals[first] {
        Some(refusal) => format!("the previous CRD took no object that was made for it: {refusal}"),
        None if is_convertible => "no object could be made for it that the previous CRD takes".into(),
        None => "no object could be stored for it without the conversion webhook".into(),
    };
    let extent = if kind.objects.is_empty() { String::new() } else { format!(" for {}", some_of(places, 3, ", ")) };
    Ok((kind, Some(unchecked(&old.name, &extent, &why))))
}

/// Whether reading, writing or deleting the objects would call the CRD's conversion webhook.
fn needs_webhook(crd: &Definition, objects: &[StoredObject]) -> bool {
    let is_as_stored = |object: &StoredObject| crd.served(object.sent_version()).is_some_and(|it| it.is_storage);
    crd.has_conversion_webhook && !objects.iter().all(is_as_stored)
}

fn unchecked(name: &str, extent: &str, why: &str) -> String {
    format!("the upgrade of the CRD {name} was not checked{extent}: {}", head_and_tail(why, 400))
}
