//! Which workload a Pod or a Job belongs to. Labels do not tell: a chart's Jobs often carry those of its Deployment.

use std::collections::HashMap;

use kubematrix_core::object::{self, list, text};
use serde_json::Value;

use crate::api::{Api, ApiError};

/// Owners can form a ring.
const DEPTH_LIMIT: usize = 8;

#[derive(Clone)]
pub struct Owner {
    pub uid: String,
    pub kind: String,
    pub name: String,
}

impl Owner {
    pub fn title(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}

/// An object, its owner, that one's owner, and so on.
#[derive(Clone)]
pub struct Lineage(pub Vec<Owner>);

impl Lineage {
    pub fn has(&self, uid: &str) -> bool {
        self.0.iter().any(|owner| owner.uid == uid)
    }

    /// Whether the object is owned by a Job, which may try again.
    pub fn is_below_a_job(&self) -> bool {
        self.0.iter().skip(1).any(|owner| owner.kind == "Job")
    }

    /// The title of the topmost.
    pub fn title(&self) -> String {
        self.0.last().map(Owner::title).unwrap_or_default()
    }
}

/// The reference to the owner of each object that has been read, by the object's uid.
#[derive(Default)]
pub struct Owners(HashMap<String, Option<Value>>);

impl Owners {
    /// It ends early at an owner that cannot be read.
    pub async fn lineage(&mut self, api: &Api, object: &Value) -> Lineage {
        let (uid, kind, name) = (object::uid(object), object::kind(object), object::name(object));
        let mut lineage = vec![Owner { uid: uid.into(), kind: kind.into(), name: name.into() }];
        let mut next = owner_of(object);
        while let Some(reference) = next.filter(|_| lineage.len() < DEPTH_LIMIT) {
            let [uid, kind, name] = ["uid", "kind", "name"].map(|key| text(&reference[key]).to_owned());
            if !self.0.contains_key(&uid) {
                match read(api, &reference, object::namespace(object)).await {
                    Ok(owner) => drop(self.0.insert(uid.clone(), owner_of(&owner))),
                    Err(error) if error.is(403) => drop(self.0.insert(uid.clone(), None)),
                    Err(_) => {}
                }
            }
            next = self.0.get(&uid).cloned().flatten();
            lineage.push(Owner { uid, kind, name });
        }
        Lineage(lineage)
    }
}

async fn read(api: &Api, reference: &Value, namespace: &str) -> Result<Value, ApiError> {
    let resource = api.resource(text(&reference["apiVersion"]), text(&reference["kind"])).await?;
    api.get(&resource.path(namespace, text(&reference["name"]))).await
}

fn owner_of(object: &Value) -> Option<Value> {
    let references = list(&object["metadata"]["ownerReferences"]);
    let controller = references.iter().find(|reference| reference["controller"] == true);
    // A node owns its static Pods, and is ready whatever they do.
    controller.or(references.first()).filter(|reference| reference["kind"] != "Node").cloned()
}
