//! A CRD, read alike from v1 and v1beta1.

use serde_json::{Value, json};

use super::schema;
use crate::object::{self, list, text};
use crate::release::{Field, Segment, standins};

/// The name of an object that has not been given its own yet.
pub(super) const UNNAMED: &str = "kubematrix-0000";

pub struct Definition {
    pub name: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    pub has_conversion_webhook: bool,
    pub versions: Vec<DefinedVersion>,
    /// Whether it prunes nothing, as was the default in v1beta1.
    pub(super) keeps_unknown_fields: bool,
}

pub struct DefinedVersion {
    pub name: String,
    pub is_served: bool,
    pub is_storage: bool,
    /// Whether `status` is written apart from the rest.
    pub has_status: bool,
    /// With the fields that every object has.
    pub(super) schema: Value,
    /// Where the schema stands in the CRD.
    place: Field,
}

impl Definition {
    pub fn of(crd: &Value) -> Self {
        let spec = &crd["spec"];
        let only_version = [json!({"name": spec["version"], "served": true, "storage": true})];
        let listed = match list(&spec["versions"]) {
            [] => &only_version,
            listed => listed,
        };
        let mut versions = Vec::new();
        for (index, version) in listed.iter().enumerate() {
            let (holder, place) = match version.get("schema") {
                Some(own) => (own, format!("spec.versions[{index}].schema.openAPIV3Schema")),
                None => (&spec["validation"], "spec.validation.openAPIV3Schema".into()),
            };
            let name = text(&version["name"]);
            let api_version = format!("{}/{name}", text(&spec["group"]));
            versions.push(DefinedVersion {
                name: name.into(),
                is_served: version["served"] == true,
                is_storage: version["storage"] == true,
                has_status: version.get("subresources").unwrap_or(&spec["subresources"])["status"].is_object(),
                schema: with_identity(&holder["openAPIV3Schema"], &api_version, text(&spec["names"]["kind"])),
                place: Field::parse(&place),
            });
        }
        let is_beta = object::api_version(crd).ends_with("v1beta1");
        Self {
            name: object::name(crd).into(),
            group: text(&spec["group"]).into(),
            kind: text(&spec["names"]["kind"]).into(),
            plural: text(&spec["names"]["plural"]).into(),
            is_namespaced: spec["scope"] != "Cluster",
            has_conversion_webhook: standins::has_conversion_webhook(crd),
            versions,
            keeps_unknown_fields: spec["preserveUnknownFields"].as_bool().unwrap_or(is_beta),
        }
    }

    pub fn served(&self, name: &str) -> Option<&DefinedVersion> {
        self.versions.iter().find(|version| version.name == name && version.is_served)
    }

    pub fn storage(&self) -> Option<&DefinedVersion> {
        self.versions.iter().find(|version| version.is_storage)
    }

    /// Whether its objects are served, validated and stored just as the other's.
    pub fn treats_objects_as(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&DefinedVersion, &DefinedVersion)| {
            (&a.name, a.is_served, a.is_storage, &a.schema) == (&b.name, b.is_served, b.is_storage, &b.schema)
        };
        self.keeps_unknown_fields == other.keeps_unknown_fields
            && self.versions.len() == other.versions.len()
            && self.versions.iter().zip(&other.versions).all(is_same)
    }

    /// Whether a version's schema has no place for a field of an object.
    pub fn prunes(&self, version: &DefinedVersion, field: &Field) -> bool {
        let mut node = &version.schema;
        for segment in &field.0 {
            match schema::child(node, segment) {
                Some(child) => node = child,
                None => return !self.keeps_unknown_fields && !schema::is_open(node),
            }
        }
        false
    }
}

impl DefinedVersion {
    /// Whether its schema says anything of an object's own fields.
    pub fn describes_fields(&self) -> bool {
        schema::properties(&self.schema).any(|(name, _)| !IDENTITY.contains(&name.as_str()))
    }

    /// Where the CRD describes a field of an object.
    pub fn place_of(&self, field: &Field) -> Field {
        let mut place = self.place.clone();
        let mut node = &self.schema;
        for segment in &field.0 {
            let keys = match segment {
                Segment::Index(_) => vec!["items"],
                Segment::Key(key) if node["properties"].get(key).is_some() => vec!["properties", key],
                Segment::Key(_) => vec!["additionalProperties"],
            };
            place.0.extend(keys.into_iter().map(|key| Segment::Key(key.into())));
            node = schema::child(node, segment).unwrap_or(&Value::Null);
        }
        place
    }
}

pub(super) const IDENTITY: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// A schema that also asks for an apiVersion, a kind and a name, so that a value of it is a whole object.
fn with_identity(written: &Value, api_version: &str, kind: &str) -> Value {
    let copy_of = |schema: &Value| Value::Object(schema.as_object().cloned().unwrap_or_default());
    let mut name = copy_of(&written["properties"]["metadata"]["properties"]["name"]);
    name["type"] = "string".into();
    name["example"] = UNNAMED.into();

    let mut root = copy_of(written);
    let mut properties = match root["properties"].take() {
        properties @ Value::Object(_) => properties,
        _ => json!({}),
    };
    properties["apiVersion"] = json!({"enum": [api_version]});
    properties["kind"] = json!({"enum": [kind]});
    properties["metadata"] = json!({"type": "object", "required": ["name"], "properties": {"name": name}});
    let mut required = IDENTITY.map(Value::from).to_vec();
    required.extend_from_slice(list(&written["required"]));
    root["type"] = "object".into();
    root["required"] = required.into();
    root["properties"] = properties;
    root
}
