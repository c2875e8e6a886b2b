//! Which fields of a patch a server did not keep.

use serde_json::{Value, json};

use super::{Quantity, Schema};
use crate::object::{list, text};

/// A field that a patch sets and the stored object does not have so.
#[derive(Debug, PartialEq)]
pub struct Loss {
    /// As the patch spells it.
    pub field: String,
    pub stored: Stored,
    /// An object with nothing but this field.
    alone: Value,
}

/// What the object has in a field's place.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Nothing,
    /// Nothing, but the value was false, 0 or empty, which built-in kinds leave out.
    NothingForEmpty,
    /// Nothing, as the patch asks with `null`. A misspelt name gives the same.
    NothingForNull,
    Other(Value),
}

impl Loss {
    /// Whether it is a loss whatever the kind's schema says.
    pub(super) fn is_certain(&self) -> bool {
        !matches!(self.stored, Stored::NothingForEmpty | Stored::NothingForNull)
    }

    /// Whether the kind has no such field, whatever its value.
    pub fn is_unknown_to(&self, schema: &Schema) -> bool {
        schema.inspect(&self.alone).has_unknown_field
    }
}

#[derive(Clone)]
struct Path {
    spelt: String,
    /// None stands for an item of a list.
    keys: Vec<Option<String>>,
}

impl Path {
    fn of_pointer(pointer: &str) -> Self {
        let mut keys = Vec::new();
        for part in pointer.split('/').skip(1) {
            let is_index = part == "-" || part.parse::<usize>().is_ok();
            keys.push((!is_index).then(|| part.replace("~1", "/").replace("~0", "~")));
        }
        Self { spelt: pointer.into(), keys }
    }

    fn key(&self, key: &str) -> Self {
        let spelt = if self.spelt.is_empty() { key.into() } else { format!("{}.{key}", self.spelt) };
        Self { spelt, keys: [&self.keys[..], &[Some(key.into())]].concat() }
    }

    fn item(&self, index: usize) -> Self {
        Self { spelt: format!("{}[{index}]", self.spelt), keys: [&self.keys[..], &[None]].concat() }
    }

    /// A Secret's `stringData` is stored as `data`, and a `resourceVersion` is a condition of the patch.
    fn is_never_stored(&self) -> bool {
        let keys: Vec<&str> = self.keys.iter().flatten().map(String::as_str).collect();
        matches!(keys[..], ["stringData", ..] | ["metadata", "resourceVersion"])
    }

    fn loss(&self, sent: &Value, stored: Stored) -> Loss {
        let mut alone = sent.clone();
        for key in self.keys.iter().rev() {
            alone = match key {
                Some(key) => json!({key: alone}),
                None => json!([alone]),
            };
        }
        Loss { field: self.spelt.clone(), stored, alone }
    }
}

/// The losses of a merge, strategic or JSON patch in an object.
pub fn not_kept(patch: &Value, object: &Value) -> Vec<Loss> {
    if patch.is_object() {
        return compare(patch, object, &Path::of_pointer(""));
    }
    let operations = list(patch);
    let stored = |pointer: &str| object.pointer(pointer).unwrap_or(&Value::Null);
    let mut losses = Vec::new();
    for (index, operation) in operations.iter().enumerate() {
        let pointer = text(&operation["path"]);
        let sets = matches!(text(&operation["op"]), "add" | "replace");
        if !sets || operations[index + 1..].iter().any(|later| may_disturb(later, pointer)) {
            continue;
        }
        let value = &operation["value"];
        losses.extend(match pointer.strip_suffix("/-") {
            Some(of_list) => compare_with_nearest(value, list(stored(of_list)), &Path::of_pointer(pointer)),
            None => compare(value, stored(pointer), &Path::of_pointer(pointer)),
        });
    }
    losses
}

/// Whether an operation may change or move what an earlier one has set at a pointer.
fn may_disturb(operation: &Value, pointer: &str) -> bool {
    let is_within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
    let pointer = pointer.trim_end_matches("/-");
    for key in ["path", "from"] {
        let Some(mut touched) = operation[key].as_str().filter(|_| operation["op"] != "test") else { continue };
        // An item that comes or goes moves the others of its list.
        if let Some((list, last)) = touched.rsplit_once('/')
            && last.parse::<usize>().is_ok()
            && operation["op"] != "replace"
        {
            touched = list;
        }
        if is_within(pointer, touched) || is_within(touched, pointer) {
            return true;
        }
    }
    false
}

fn compare(sent: &Value, stored: &Value, path: &Path) -> Vec<Loss> {
    let mut losses = Vec::new();
    match sent {
        _ if path.is_never_stored() => {}
        // A schema is asked only about fields that have a value.
        Value::Null if stored.is_null() => losses.push(path.loss(&json!(true), Stored::NothingForNull)),
        Value::Null => {}
        Value::Object(fields) if fields.get("$patch").is_some_and(|how| how == "delete") => {}
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| !key.starts_with('$')) {
                losses.extend(compare(value, &stored[key], &path.key(key)));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                losses.extend(compare_with_nearest(item, list(stored), &path.item(index)));
            }
        }
        _ if stored.is_null() => {
            let is_empty = *sent == false || *sent == 0 || *sent == "";
            losses.push(path.loss(sent, if is_empty { Stored::NothingForEmpty } else { Stored::Nothing }));
        }
        _ if is_same(sent, stored) => {}
        _ => losses.push(path.loss(sent, Stored::Other(stored.clone()))),
    }
    losses
}

/// A strategic merge puts an item anywhere in its list.
fn compare_with_nearest(item: &Value, candidates: &[Value], path: &Path) -> Vec<Loss> {
    let distance = |losses: &Vec<Loss>| losses.iter().filter(|loss| loss.is_certain()).count();
    let comparisons = candidates.iter().map(|candidate| compare(item, candidate, path));
    comparisons.min_by_key(distance).unwrap_or_else(|| compare(item, &Value::Null, path))
}

fn is_same(sent: &Value, stored: &Value) -> bool {
    match (Quantity::parse(sent), Quantity::parse(stored)) {
        (Some((sent, _)), Some((stored, _))) => sent == stored,
        _ => sent == stored,
    }
}
