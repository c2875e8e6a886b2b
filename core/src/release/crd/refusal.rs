//! What a CRD's schema has against an object, as the server says it.

use serde_json::Value;

use crate::object::{list, text};
use crate::release::Field;

/// Up to 1.15, one cause quotes the whole object and then lists the faults.
const OLD_LIST: &str = "validation failure list:\n";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    /// Empty if it is about the whole object.
    pub field: Field,
    pub message: String,
    /// Whether the field is missing.
    pub is_required: bool,
}

impl Objection {
    /// What is the same for every object that breaks the same constraint.
    pub fn constraint(&self) -> (String, &str) {
        let keys: Vec<&str> = self.field.keys().collect();
        (keys.join("."), self.message.rsplit(": ").next().unwrap_or_default())
    }
}

/// The schema's objections in the `Status` of a refusal. There are none if a webhook or a policy has refused.
pub fn objections(status: &Value, kind: &str) -> Vec<Objection> {
    let mut objections = Vec::new();
    if status["code"] != 422 || !text(&status["message"]).starts_with(&format!("{kind}.")) {
        return objections;
    }
    for cause in list(&status["details"]["causes"]) {
        let message = text(&cause["message"]);
        if let Some((_, faults)) = message.split_once(OLD_LIST) {
            for fault in faults.lines() {
                let field = Field::parse(fault.split_once(" in body").map_or("", |(field, _)| field));
                objections.push(Objection {
                    field,
                    message: fault.into(),
                    is_required: fault.ends_with("is required"),
                });
            }
        } else if !message.contains("some validation rules were not checked") {
            objections.push(Objection {
                field: Field::parse(text(&cause["field"]).trim_start_matches("<nil>")),
                message: message.into(),
                is_required: cause["reason"] == "FieldValueRequired",
            });
        }
    }
    objections
}
