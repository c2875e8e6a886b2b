//! Kubernetes objects as they stand in files.

use std::path::Path;
use std::sync::Arc;

use crate::diagnostic::{InputError, Source};
use crate::yaml::{self, Kind, Node, Parsed, Scalar};

/// The documents of a manifest: YAML, or JSON objects that follow one another. It refuses a forgotten `---`.
pub fn documents(source: &Arc<Source>) -> Result<Vec<Node>, InputError> {
    parse(source).map(|parsed| parsed.documents)
}

pub(crate) fn parse(source: &Arc<Source>) -> Result<Parsed, InputError> {
    let parsed = yaml::parse_noting_tags(source)?;
    for document in &parsed.documents {
        refuse_merged_objects(document)?;
    }
    Ok(parsed)
}

/// Two objects in one map are read as the second alone. One key that stands twice loses no object, so it is let through.
pub(crate) fn refuse_merged_objects(object: &Node) -> Result<(), InputError> {
    let mut seen = Vec::new();
    let mut repeated = Vec::new();
    for (name, key, _) in object.entries() {
        if !["apiVersion", "kind", "metadata"].contains(&name) {
            continue;
        } else if seen.contains(&name) {
            repeated.push((name, key));
        }
        seen.push(name);
    }
    if let Some((first, key)) = repeated.first()
        && repeated.iter().any(|(name, _)| name != first)
    {
        let error = key.span.error("a second object begins here, and the one before it would be lost");
        return Err(error.help("is a `---` missing?"));
    }
    let is_list = object.get("kind").and_then(Node::text).is_some_and(|kind| kind.ends_with("List"));
    if is_list && let Some(items) = object.get("items") {
        for item in items.items() {
            refuse_merged_objects(item).map_err(|error| error.help("is a `-` missing?"))?;
        }
    }
    Ok(())
}

pub fn has_manifest_ending(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

/// Whether a file is one that macOS or an editor keeps beside the real one.
pub fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ["._", ".#", "~$", ".~"].iter().any(|start| name.starts_with(start))
}

/// An object's `metadata.name`.
pub fn name(object: &Node) -> Option<&Node> {
    object.get("metadata")?.get("name")
}

/// The documents, with every `List` replaced by its items.
pub fn open_lists(documents: &[Node]) -> Vec<Node> {
    let mut objects = Vec::new();
    for document in documents {
        let item_kind = document.get("kind").and_then(Node::text).and_then(|kind| kind.strip_suffix("List"));
        match item_kind.zip(document.get("items")) {
            None => objects.push(document.clone()),
            Some((_, items)) if items.is(Scalar::Null) => {}
            Some((kind, items)) => {
                let items: Vec<Node> = items.items().iter().map(|item| typed(item, kind, document)).collect();
                objects.extend(open_lists(&items));
            }
        }
    }
    objects
}

/// The items of a list such as PodList leave out what the list says.
fn typed(item: &Node, kind: &str, list: &Node) -> Node {
    let is_bare = item.is_map() && item.get("kind").or(item.get("apiVersion")).is_none();
    let Some(api_version) = list.get("apiVersion").filter(|_| is_bare && !kind.is_empty()) else { return item.clone() };
    let text = |text: &str| Node::text_at(&item.span, text);
    let own = item.entries().map(|(_, key, value)| (key.clone(), value.clone()));
    let entries = [(text("apiVersion"), api_version.clone()), (text("kind"), text(kind))].into_iter().chain(own);
    Node { span: item.span.clone(), kind: Kind::Map(entries.collect()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The name and the line of each object, or the error.
    fn read(text: &str) -> Result<Vec<String>, String> {
        let documents = documents(&Source::new("a.yaml", text)).map_err(|error| error.to_string())?;
        let describe = |object: &Node| format!("{}:{}", name(object).unwrap().span.text(), object.span.line);
        Ok(open_lists(&documents).iter().map(describe).collect())
    }

    fn object(name: &str) -> String {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
    }

    #[test]
    fn a_forgotten_separator_is_refused_where_the_second_object_begins() {
        let lost = "a second object begins here, and the one before it would be lost";
        assert_eq!(read(&(object("a") + &object("b"))), Err(format!("a.yaml:4: {lost}; is a `---` missing?")));
        let items = (object("a") + &object("b")).replace('\n', "\n  ");
        let list = format!("apiVersion: v1\nkind: List\nitems:\n- {items}");
        assert_eq!(read(&list), Err(format!("a.yaml:7: {lost}; is a `-` missing?")));
        assert_eq!(read(&format!("apiVersion: v1\n{}", object("a"))).unwrap(), ["a:1"]);
    }

    #[test]
    fn json_objects_may_follow_one_another() {
        let json = |name: &str| format!("{{\n\t\"metadata\": {{\"name\": \"{name}\"}}\n}}");
        let stream = format!("{}\n\n{}{}\n", json("a"), json("b"), json("c"));
        assert_eq!(read(&stream).unwrap(), ["\"a\":1", "\"b\":5", "\"c\":7"]);
        assert!(read(&format!("{}\n{{", json("a"))).is_err());
    }

    #[test]
    fn every_kind_of_line_end_gives_the_same_objects_and_lines() {
        let text = format!("# Two.\n{}---\n{}", object("a"), object("b"));
        for end in ["\n", "\r\n", "\r"] {
            assert_eq!(read(&text.replace('\n', end)).unwrap(), ["a:2", "b:6"], "{end:?}");
        }
    }
}
