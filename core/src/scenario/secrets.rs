//! The secrets of a scenario that can be known before it runs.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use walkdir::WalkDir;

use super::{Variant, Vars};
use crate::diagnostic::Source;
use crate::redact::{MASK, Redactor, is_secret_name, search};
use crate::yaml::{self, Kind, Node};

/// The secrets in a larger file are learnt when a step uses it.
const FILE_LIMIT: u64 = 256 << 10;
/// The files of a folder, such as a chart, that are searched.
const ENDINGS: [&str; 4] = ["yaml", "yml", "json", "tpl"];
/// The options under which a step gives values to names that a Secret may use.
const GIVING_KEYS: [&str; 4] = ["vars", "set", "values", "env"];
/// How often a value may be handed from one name to the next on its way to a Secret.
const HANDOVERS: usize = 4;

impl Variant {
    /// Teaches what the steps, their files and the variables show to be secret, whether or not those steps will run.
    pub fn teach_secrets(&self, secrets: &Redactor) {
        let body = &self.scenario.body;
        let mut documents: Vec<Value> = body.steps.iter().chain(&body.finally).map(as_spelt).collect();
        for source in self.sources_to_search() {
            match yaml::parse(&source) {
                Ok(nodes) if !source.text.contains("{{") && nodes.iter().all(|node| node.text().is_none()) => {
                    documents.extend(nodes.iter().map(as_spelt));
                }
                // A template, a script, or a file that is meant to be refused.
                _ => secrets.learn_text(&source.text),
            }
        }
        let mut given = Vec::new();
        for document in &documents {
            secrets.learn_tree(document);
            gather_given(None, document, &mut given);
        }
        for _ in 0..HANDOVERS {
            for (name, value) in &given {
                secrets.learn_named(name, value);
            }
        }
        self.vars.teach_secrets(secrets);
    }

    /// The files that the steps name, and those in a named folder that make a Secret or a secret `env` entry.
    fn sources_to_search(&self) -> Vec<Arc<Source>> {
        let files = &self.scenario.files;
        let mut sources = Vec::new();
        for path in files.in_use().iter().filter(|path| path.is_file()) {
            sources.extend(Source::read(path, FILE_LIMIT));
        }
        for folder in files.content().into_iter().filter(|path| path.is_dir()) {
            for entry in WalkDir::new(folder).into_iter().flatten() {
                if entry.path().extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known)) {
                    let source = Source::read(entry.path(), FILE_LIMIT).ok();
                    sources.extend(source.filter(|source| search::makes_secrets(&source.text)));
                }
            }
        }
        sources
    }

    /// The axes as a row's title shows them. A secret value is known by its place among those of its axis.
    pub fn shown_axes(&self) -> IndexMap<String, String> {
        let mut axes = self.axes.clone();
        for (name, value) in axes.iter_mut().filter(|(name, _)| is_secret_name(name)) {
            let declared = &self.declared_axes[name.as_str()];
            let is_switch = declared.iter().all(|node| matches!(node.to_json(), Ok(Value::Bool(_))));
            match declared.iter().position(|node| node.text() == Some(value)) {
                _ if is_switch => {}
                Some(at) => *value = format!("{MASK} {}", at + 1),
                None => *value = MASK.into(),
            }
        }
        axes
    }
}

impl Vars {
    /// Teaches the values that the user's variables have now, where they are secret.
    pub fn teach_secrets(&self, secrets: &Redactor) {
        for (name, value) in self.unnoted().environment() {
            if !name.starts_with("VAR_") {
                continue;
            }
            match serde_json::from_str::<Value>(&value) {
                Ok(tree) if tree.is_object() || tree.is_array() => secrets.learn_tree(&tree),
                _ => {}
            }
            secrets.learn_named(&name, &value);
        }
    }
}

/// The document with every scalar as it was written: `0123` is a password too.
fn as_spelt(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(as_spelt).collect(),
        Kind::Map(_) => node.entries().map(|(name, _, value)| (name.to_owned(), as_spelt(value))).collect(),
        _ => node.spelling().into(),
    }
}

/// Gathers each value below one of [`GIVING_KEYS`], with its dotted path from there. `path` is none above those keys.
fn gather_given(path: Option<&str>, value: &Value, given: &mut Vec<(String, String)>) {
    match (value, path) {
        (Value::Object(fields), None) => {
            for (key, field) in fields {
                gather_given(GIVING_KEYS.contains(&key.as_str()).then_some(""), field, given);
            }
        }
        (Value::Object(fields), Some(path)) => {
            for (key, field) in fields {
                gather_given(Some(format!("{path}.{key}").trim_start_matches('.')), field, given);
            }
        }
        (Value::Array(items), _) => items.iter().for_each(|item| gather_given(path, item, given)),
        // As `--set` takes them.
        (Value::String(text), Some("")) => {
            for (name, value) in text.split(',').filter_map(|setting| setting.split_once('=')) {
                given.push((name.into(), value.into()));
            }
        }
        (Value::String(text), Some(path)) => given.push((path.into(), text.clone())),
        _ => {}
    }
}
