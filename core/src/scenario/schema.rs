//! JSON Schemas made from the types that read the files.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::step::CommonKeys;
use super::values::Selector;
use super::verbs::Verb;
use super::{
    AllowRestarts, CommandLine, Content, Defaults, Header, KnownFailure, KnownTest, Seconds, Skew, Step, Target, Text,
    When,
};
use crate::version::Range;
use crate::yaml::Node;

macro_rules! schemas {
    ($($name:ident = |$generator:pat_param| $schema:expr;)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )*};
}

schemas! {
    Node = |_| json_schema!({});
    Range = |_| json_schema!({"type": ["string", "number", "array"], "description": "Such as 1.21, 1.16..1.21 or 1.22.."});
    When = |_| json_schema!({"type": ["string", "number", "array", "object"]});
    Seconds = |_| json_schema!({"type": "string", "description": "Such as 90s or 3m."});
    AllowRestarts = |_| json_schema!({"type": ["boolean", "string", "array"]});
    Skew = |_| json_schema!({"type": ["string", "number"]});
    Target = |_| json_schema!({"type": "string", "description": "kind/name, or a kind with `selector`."});
    Selector = |_| json_schema!({"type": ["string", "object"], "description": "A label selector."});
    CommandLine = |_| json_schema!({"type": ["string", "array"]});
    Text = |_| json_schema!({"anyOf": [
        {"type": ["string", "number", "boolean"], "minLength": 1},
        {"type": "object", "properties": {"matches": {"type": "string"}}, "required": ["matches"], "additionalProperties": false},
    ]});
    Step = |generator| {
        let options = CommonKeys::json_schema(generator);
        let verbs: Vec<Schema> = Verb::ALL.iter().map(|verb| joined([verb.schema(generator), options.clone()])).collect();
        json_schema!({"anyOf": verbs})
    };
}

pub(super) fn known_failures(generator: &mut SchemaGenerator) -> Schema {
    let kinds = [generator.subschema_for::<KnownFailure>(), generator.subschema_for::<KnownTest>()];
    json_schema!({"type": "array", "items": {"anyOf": kinds}})
}

/// One object with the keys of them all.
fn joined(parts: impl IntoIterator<Item = Schema>) -> Schema {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for part in parts {
        properties.extend(part.get("properties").and_then(Value::as_object).cloned().unwrap_or_default());
        required.extend(part.get("required").and_then(Value::as_array).cloned().unwrap_or_default());
    }
    json_schema!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Allows what the reader allows: one value for a list of one, a number for text, and a variable for a number or flag.
fn loosen(schema: &mut Schema) {
    let is = |schema: &Schema, kind: &str| schema.get("type").is_some_and(|found| found == kind || found[0] == kind);
    if let Some(item) = schema.get("items").cloned() {
        schema.remove("type");
        schema.insert("if".into(), json!({"type": "array"}));
        schema.insert("else".into(), item);
    } else if is(schema, "integer") || is(schema, "boolean") {
        let own = if is(schema, "integer") { "integer" } else { "boolean" };
        schema.remove("format");
        schema.insert("type".into(), json!([own, "string"]));
    } else if is(schema, "string") && schema.get("enum").is_none() && schema.get("const").is_none() {
        schema.insert("type".into(), json!(["string", "number", "boolean"]));
    }
}

pub(crate) fn document(title: &str, root: impl Fn(&mut SchemaGenerator) -> Schema) -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let mut schema = root(&mut generator);
    schema.insert("$schema".into(), "http://json-schema.org/draft-07/schema#".into());
    schema.insert("title".into(), title.into());
    schema.insert("definitions".into(), generator.take_definitions(true).into());
    schemars::transform::Transform::transform(&mut RecursiveTransform(loosen), &mut schema);
    schema.into()
}

pub fn scenario() -> Value {
    document("kubematrix scenario", |generator| {
        joined([Content::json_schema(generator), Header::json_schema(generator), Defaults::json_schema(generator)])
    })
}
