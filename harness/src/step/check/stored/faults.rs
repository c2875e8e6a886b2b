//! Reads and writes one stored object under the new CRD, and keeps what the server showed.

use anyhow::Result;
use http::Method;
use kubematrix_core::object::{self, text};
use kubematrix_core::release::Field;
use kubematrix_core::release::crd::{self, DefinedVersion, Definition, Objection};
use kubematrix_core::release::dropped::{How, losses};
use serde_json::{Value, json};

use super::client::{Answer, Client, JSON, StoredObject};

const LABEL: &str = "kubematrix.invalid/written";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
/// How servers say that a stored object does not have the types of its schema.
const UNTYPED: [&str; 2] = ["typed live object", "to smd typed"];

pub struct Fault {
    /// What became of the object.
    effect: &'static str,
    pub objection: Objection,
    /// Whether it is invalid now, but the server let every write through.
    pub is_ratcheted: bool,
}

#[derive(Default)]
pub struct Examination {
    pub faults: Vec<Fault>,
    /// What kept the schema from having its say, such as a webhook.
    pub obstacle: Option<String>,
}

pub struct Examiner<'a> {
    pub client: &'a Client<'a>,
    pub new: &'a Definition,
    /// Whether no webhook is meant to move fields between versions.
    pub converts_by_itself: bool,
}

impl Fault {
    fn new(effect: &'static str, field: Field, message: String) -> Self {
        Self { effect, objection: Objection { field, message, is_required: false }, is_ratcheted: false }
    }

    pub fn message(&self) -> String {
        format!("an object that the previous CRD stored {}: {}", self.effect, self.objection.message)
    }
}

impl Examination {
    fn add(&mut self, effect: &'static str, objections: Vec<Objection>) {
        self.faults.extend(objections.into_iter().map(|objection| Fault { effect, objection, is_ratcheted: false }));
    }

    fn obstructed(mut self, status: &Value) -> Self {
        self.obstacle = Some(text(&status["message"]).into());
        self
    }
}

impl Examiner<'_> {
    pub async fn examine(&self, object: &StoredObject) -> Result<Examination> {
        let mut found = Examination::default();
        let path = self.client.path(&object.version, &object.sent);
        let (read, version) = match (self.client.get(&path).await?, self.new.served(&object.version)) {
            (Answer::Accepted(read), Some(version)) => (read, version),
            (Answer::Refused(status), None) if status["code"] == 404 => {
                let message = format!("{}/{} is no longer served", self.new.group, object.version);
                found.faults.push(Fault::new("cannot be read or written in one version", Field::default(), message));
                return Ok(found);
            }
            (Answer::Refused(status), _) => return Ok(found.obstructed(&status)),
            (Answer::Accepted(_), None) => return Ok(found),
        };
        found.faults.extend(self.lost(&object.kept, &read, version));

        let written = match self.client.patch(&path, &json!({"metadata": {"labels": {LABEL: "patch"}}})).await? {
            Answer::Accepted(written) => written,
            Answer::Refused(status) => {
                let objections = crd::objections(&status, &self.new.kind);
                if objections.is_empty() {
                    return Ok(found.obstructed(&status));
                }
                found.add("can no longer be changed, or even labelled", objections);
                return Ok(found);
            }
        };
        if let Some(storage) = self.new.storage().filter(|_| self.converts_by_itself) {
            found.faults.extend(self.lost(&read, &written, storage));
        }
        let refused_apply = self.apply(&path, &read).await?;
        for objection in self.objections_to_creating(&read, version).await? {
            let mut fault = self.try_edits(&path, &written, version, objection).await?;
            let key = fault.objection.field.keys().next_back().unwrap_or_default();
            if fault.is_ratcheted && refused_apply.as_ref().is_some_and(|said| said.contains(&format!(".{key}:"))) {
                fault.effect = "can no longer be written by server-side apply";
                fault.is_ratcheted = false;
            }
            found.faults.push(fault);
        }
        Ok(found)
    }

    /// The fields that are gone, and that the schema has no place for. An operator may have removed others.
    fn lost(&self, before: &Value, after: &Value, version: &DefinedVersion) -> Vec<Fault> {
        let mut faults = Vec::new();
        for loss in losses(before, after, false) {
            let is_content = loss.field.keys().next() != Some("metadata");
            if loss.how == How::Absent && is_content && self.new.prunes(version, &loss.field) {
                let message = format!("the schema of {} has no place for it", version.name);
                faults.push(Fault::new("loses this field", loss.field, message));
            }
        }
        faults
    }

    /// Why server-side apply cannot work with the object, if it cannot. It does not ratchet a field's type.
    async fn apply(&self, path: &str, object: &Value) -> Result<Option<String>> {
        let metadata = json!({"name": object::name(object), "labels": {LABEL: "apply"}});
        let body = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
        let path = format!("{path}?fieldManager=kubematrix&force=true");
        let Answer::Refused(status) = self.client.send(Method::PATCH, &path, APPLY_PATCH, &body).await? else {
            return Ok(None);
        };
        let message = text(&status["message"]);
        Ok(UNTYPED.iter().any(|words| message.contains(words)).then(|| message.to_owned()))
    }

    /// What the schema has against the object itself, which a create shows without any ratcheting.
    async fn objections_to_creating(&self, object: &Value, version: &DefinedVersion) -> Result<Vec<Objection>> {
        let mut body = object.clone();
        body["metadata"] = json!({"name": object::name(object)});
        let path = format!("{}?dryRun=All", self.client.collection(&version.name));
        Ok(match self.client.send(Method::POST, &path, JSON, &body).await? {
            Answer::Accepted(_) => Vec::new(),
            Answer::Refused(status) => crd::objections(&status, &self.new.kind),
        })
    }

    /// Changes the neighbours of an invalid field in dry runs, until the server objects to that field.
    async fn try_edits(
        &self,
        path: &str,
        object: &Value,
        version: &DefinedVersion,
        objection: Objection,
    ) -> Result<Fault> {
        let path = format!("{path}?dryRun=All");
        for mut edited in crd::edits_beside(version, object, &objection.field) {
            edited["metadata"] = json!({});
            if let Answer::Refused(status) = self.client.patch(&path, &edited).await?
                && crd::objections(&status, &self.new.kind).iter().any(|it| it.constraint() == objection.constraint())
            {
                return Ok(Fault { effect: "is refused a change to another field", objection, is_ratcheted: false });
            }
        }
        let effect = "can still be written, since this version ratchets validation, but cannot be created again";
        Ok(Fault { effect, objection, is_ratcheted: true })
    }
}
