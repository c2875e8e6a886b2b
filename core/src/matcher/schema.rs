//! What a server's own schema says of a partial object: where it has quantities, and whether anything could match it.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Fields, Quantity};
use crate::object::{self, list, text};

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
/// Types that hold any JSON, whatever their definitions say.
const FREE_FORM: [&str; 7] = [
    "RawExtension",
    "JSON",
    "Fields",
    "FieldsV1",
    "JSONSchemaPropsOrArray",
    "JSONSchemaPropsOrBool",
    "JSONSchemaPropsOrStringArray",
];

/// The definitions in `/openapi/v2`. They have megabytes, so each is parsed only when it is needed.
#[derive(Default, Deserialize)]
pub struct Definitions {
    #[serde(default)]
    definitions: HashMap<String, Box<RawValue>>,
}

/// The schema of one kind in one version.
pub struct Schema {
    root: Value,
    definitions: Arc<Definitions>,
    /// Whether the server drops the fields that the schema does not name.
    prunes: bool,
}

#[derive(Default)]
pub(super) struct Inspection {
    pub quantities: Fields,
    /// Why no object can match.
    pub impossible: Option<String>,
    pub has_unknown_field: bool,
}

impl Definitions {
    pub fn parse(published: &str) -> serde_json::Result<Self> {
        serde_json::from_str(published)
    }

    fn get(&self, name: &str) -> Value {
        self.definitions.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }
}

impl Schema {
    /// None if the server publishes no schema for the kind.
    pub fn published(definitions: Arc<Definitions>, api_version: &str, kind: &str) -> Option<Self> {
        let version = api_version.rsplit('/').next();
        let wanted = json!({"group": object::group_of(api_version), "version": version, "kind": kind});
        let names = definitions.definitions.keys().filter(|name| name.rsplit('.').next() == Some(kind));
        let root = names
            .map(|name| definitions.get(name))
            .find(|it| list(&it["x-kubernetes-group-version-kind"]).contains(&wanted))?;
        Some(Self { root, definitions, prunes: true })
    }

    /// From the CRD itself, since what is published of it is simplified, late or missing.
    pub fn of_crd(definitions: Arc<Definitions>, crd: &Value, api_version: &str) -> Self {
        let spec = &crd["spec"];
        let version =
            list(&spec["versions"]).iter().find(|version| version["name"].as_str() == api_version.rsplit('/').next());
        let own = version.and_then(|version| version.get("schema")).unwrap_or(&spec["validation"]);
        let mut root = own.get("openAPIV3Schema").cloned().unwrap_or_else(|| json!({}));
        root["x-kubernetes-embedded-resource"] = true.into();
        // Servers from before pruning have no such field.
        let prunes =
            spec["preserveUnknownFields"].as_bool().map_or(object::api_version(crd).ends_with("/v1"), |keeps| !keeps);
        Self { root, definitions, prunes }
    }

    pub(super) fn inspect(&self, expected: &Value) -> Inspection {
        let mut inspection = Inspection::default();
        self.walk(&self.root, expected, &mut Vec::new(), self.prunes, &mut inspection);
        if object::kind(expected) == "Secret"
            && object::api_version(expected) == "v1"
            && asks_for_something(&expected["stringData"])
        {
            inspection.impossible =
                Some("`stringData` can only be written; it is read back in `data`, as base64".into());
        }
        inspection
    }

    fn walk(&self, schema: &Value, expected: &Value, path: &mut Vec<String>, prunes: bool, found: &mut Inspection) {
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix("#/definitions/")) {
            return match name.rsplit('.').next().unwrap_or_default() {
                "Quantity" => self.walk(&json!({"format": "quantity"}), expected, path, true, found),
                short if FREE_FORM.contains(&short) => {}
                _ => self.walk(&self.definitions.get(name), expected, path, true, found),
            };
        }
        if is_quantity(schema) {
            found.quantities.insert(path.clone());
        }
        if let Some(why) = misfit(schema, expected) {
            found.impossible.get_or_insert_with(|| format!("`{}` {why}", path.join(".")));
            return;
        }
        for item in list(expected) {
            self.walk(&schema["items"], item, path, prunes, found);
        }
        for (key, value) in expected.as_object().into_iter().flatten().filter(|(_, value)| asks_for_something(value)) {
            path.push(key.clone());
            match field(schema, key) {
                Some(inner) => self.walk(&inner, value, path, prunes, found),
                None if prunes && is_closed(schema) => {
                    found.has_unknown_field = true;
                    found.impossible.get_or_insert_with(|| format!("there is no field `{}`", path.join(".")));
                }
                None => {}
            }
            path.pop();
        }
    }
}

/// A map of nothing but nulls holds even where there is no such map, and so does an empty list.
fn asks_for_something(expected: &Value) -> bool {
    match expected {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.is_empty() || fields.values().any(asks_for_something),
        _ => true,
    }
}

fn field(schema: &Value, key: &str) -> Option<Value> {
    match key {
        "metadata" if schema["x-kubernetes-embedded-resource"] == true => {
            Some(json!({"$ref": format!("#/definitions/{OBJECT_META}")}))
        }
        "apiVersion" | "kind" if schema["x-kubernetes-embedded-resource"] == true => Some(json!({"type": "string"})),
        _ => schema["properties"].get(key).or(schema.get("additionalProperties")).cloned(),
    }
}

fn is_closed(schema: &Value) -> bool {
    schema["properties"].is_object() && schema["x-kubernetes-preserve-unknown-fields"] != true
}

/// In a CRD, a quantity is a number or text whose pattern allows the binary units.
fn is_quantity(schema: &Value) -> bool {
    schema["format"] == "quantity" || text(&schema["pattern"]).contains("[KMGTPE]i")
}

/// Why a field of this schema never has the expected value.
fn misfit(schema: &Value, expected: &Value) -> Option<String> {
    let is_whole = expected.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, what) = match text(&schema["type"]) {
        _ if expected.is_null() => return None,
        _ if is_quantity(schema) => (Quantity::parse(expected).is_some(), "a quantity"),
        _ if schema["format"] == "int-or-string" || schema["x-kubernetes-int-or-string"] == true => {
            (is_whole || expected.is_string(), "a whole number or text")
        }
        "string" if schema["format"] == "byte" => {
            (expected.as_str().is_some_and(|text| BASE64_STANDARD.decode(text).is_ok()), "text in base64")
        }
        "string" => (expected.is_string(), "text"),
        "boolean" => (expected.is_boolean(), "true or false"),
        "integer" => (is_whole, "a whole number"),
        "number" => (expected.is_number(), "a number"),
        "array" => (expected.is_array(), "a list"),
        "object" => (expected.is_object(), "a map"),
        _ => (expected.is_object() || !schema["properties"].is_object(), "a map"),
    };
    let choices = list(&schema["enum"]);
    if !fits {
        Some(format!("is always {what}"))
    } else if expected.is_string() && !choices.is_empty() && !choices.contains(expected) {
        Some(format!("is always one of {}", schema["enum"]))
    } else {
        None
    }
}
