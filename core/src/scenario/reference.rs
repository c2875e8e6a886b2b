//! docs/reference/verbs.md, which is made from the doc comments of the verbs' options.

use std::fmt::Write;
use std::path::Path;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use super::Expect;
use super::step::CommonKeys;
use super::verbs::Verb;
use crate::object::{list, text};
use crate::yaml;

const HEAD: &str =
    "<!-- Generated from the options' doc comments. `KUBEMATRIX_WRITE_DOCS=1 cargo test reference` rewrites it. -->

# The options of each verb

[Verbs](../verbs.md) shows what each verb does.
";

fn one_line(description: &Value) -> String {
    text(description).replace('\n', " ").replace('|', "\\|")
}

/// A sentence that names the values of an option which takes one of a few words.
fn choices(option: &Value, generator: &SchemaGenerator) -> Option<String> {
    let places = [option, &option["items"], &option["anyOf"][0]];
    let reference = places.into_iter().find_map(|place| place["$ref"].as_str())?;
    let definition = generator.definitions().get(reference.rsplit('/').next()?)?;
    let mut words = Vec::new();
    for group in std::iter::once(definition).chain(list(&definition["oneOf"])) {
        for word in list(&group["enum"]).iter().chain(group.get("const")) {
            words.push(format!("`{}`", text(word)));
        }
    }
    let last = words.pop()?;
    Some(format!(" The values are {} and {last}.", words.join(", ")))
}

fn section(title: &str, keys: &[&str], schema: &Schema, generator: &SchemaGenerator) -> String {
    let mut section = format!("\n## {title}\n\n| Key | Meaning |\n|---|---|\n");
    for key in keys {
        let option = &schema.as_value()["properties"][key];
        let choices = choices(option, generator).unwrap_or_default();
        writeln!(section, "| `{key}` | {}{choices} |", one_line(&option["description"])).unwrap();
    }
    section
}

fn page() -> String {
    let mut generator = SchemaGenerator::default();
    let mut page = HEAD.to_owned();
    let common = CommonKeys::json_schema(&mut generator);
    page += &section("Every step", yaml::keys_of::<CommonKeys>(), &common, &generator);
    let expect = Expect::json_schema(&mut generator);
    page += &section("`expect`", yaml::keys_of::<Expect>(), &expect, &generator);
    let mut verbs = Verb::ALL.to_vec();
    verbs.sort_by_key(|verb| verb.key());
    for verb in verbs {
        let schema = verb.schema(&mut generator);
        page += &section(&format!("`{}`", verb.key()), verb.keys(), &schema, &generator);
        let answers: Vec<String> = verb.answers().iter().map(|answer| format!("`{}`", answer.key())).collect();
        if !answers.is_empty() {
            writeln!(page, "\nBeside `error`, its `expect` takes {}.", answers.join(", ")).unwrap();
        }
    }
    page
}

#[test]
fn the_reference_of_the_verbs_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference/verbs.md");
    if std::env::var_os("KUBEMATRIX_WRITE_DOCS").is_some_and(|value| value == "1") {
        std::fs::write(&path, page()).unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap();
    assert!(stored == page(), "docs/reference/verbs.md is stale; run this test with KUBEMATRIX_WRITE_DOCS=1");
}
