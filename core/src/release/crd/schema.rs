//! Reading a CRD's schema, and the values that it describes.

use serde_json::Value;

use crate::object::{list, text};
use crate::release::Segment;

pub const RULES: &str = "x-kubernetes-validations";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const COMBINATORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];

pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The schema of a field, of a map's entry or of a list's item.
pub fn child<'s>(schema: &'s Value, segment: &Segment) -> Option<&'s Value> {
    let child = match segment {
        Segment::Index(_) => &schema["items"],
        Segment::Key(key) => schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
    };
    child.is_object().then_some(child)
}

/// Whether it keeps fields that it does not describe.
pub fn is_open(schema: &Value) -> bool {
    schema[KEEPS_UNKNOWN] == true || schema["additionalProperties"] == true
}

/// The CEL rules that a value must meet by itself. Those about a change say nothing against what is stored.
pub fn rules(schema: &Value) -> impl Iterator<Item = &str> {
    list(&schema[RULES]).iter().map(|entry| text(&entry["rule"])).filter(|rule| !rule.contains("oldSelf"))
}

pub fn part<'v>(value: &'v Value, segment: &Segment) -> Option<&'v Value> {
    match segment {
        Segment::Key(key) => value.get(key),
        Segment::Index(index) => value.get(index),
    }
}

pub fn part_at<'v>(value: &'v Value, path: &[Segment]) -> Option<&'v Value> {
    path.iter().try_fold(value, part)
}

/// Sets or removes a part of a map or a list.
pub fn put(value: &mut Value, segment: &Segment, content: Option<Value>) {
    match (value, segment, content) {
        (Value::Object(fields), Segment::Key(key), Some(content)) => drop(fields.insert(key.clone(), content)),
        (Value::Object(fields), Segment::Key(key), None) => drop(fields.shift_remove(key)),
        (Value::Array(items), Segment::Index(index), Some(content)) => match items.get_mut(*index) {
            Some(item) => *item = content,
            None => items.push(content),
        },
        _ => {}
    }
}

/// A value as the server validates it.
pub fn with_defaults(schema: &Value, value: &Value) -> Value {
    let mut value = value.clone();
    add_defaults(schema, &mut value);
    value
}

fn add_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (name, property) in properties(schema) {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields {
                add_defaults(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]), field);
            }
        }
        Value::Array(items) => {
            for item in items {
                add_defaults(&schema["items"], item);
            }
        }
        _ => {}
    }
}
