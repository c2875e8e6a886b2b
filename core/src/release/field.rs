//! The path of a field inside an object.

use std::fmt;

use crate::diagnostic::Span;
use crate::yaml::{Kind, Node};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Field(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl Field {
    /// Reads the servers' spelling, such as `spec.ports[0].name` or `metadata.labels[example.com/team]`.
    pub fn parse(text: &str) -> Self {
        let (mut segments, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            if let Some((inside, after)) = rest.strip_prefix('[').and_then(|open| open.split_once(']')) {
                segments.push(inside.parse().map_or_else(|_| Segment::Key(inside.into()), Segment::Index));
                rest = after;
            } else {
                let key = rest.strip_prefix(['.', '[']).unwrap_or(rest);
                let (key, after) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
                segments.extend((!key.is_empty()).then(|| Segment::Key(key.into())));
                rest = after;
            }
        }
        Self(segments)
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Key(key) => Some(key.as_str()),
            Segment::Index(_) => None,
        })
    }

    /// As a JSON pointer.
    pub fn pointer(&self) -> String {
        let step = |segment: &Segment| match segment {
            Segment::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Segment::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(step).collect()
    }

    /// Where the field stands in a document, or else the nearest of its parents that is there.
    pub fn place<'a>(&self, document: &'a Node) -> &'a Span {
        let (mut node, mut span) = (document, &document.span);
        for segment in &self.0 {
            let next = match (segment, &node.kind) {
                (Segment::Index(index), Kind::List(items)) => items.get(*index).map(|item| (item, item)),
                (Segment::Index(index), _) => entry(node, &index.to_string()),
                // Servers name a schema that all versions of a CRD share by its place in v1beta1.
                (Segment::Key(key), _) if key == "validation" && node.get(key).is_none() => {
                    node.get("versions").and_then(|versions| entry(versions.items().first()?, "schema"))
                }
                (Segment::Key(key), _) => entry(node, key),
            };
            let Some((key, value)) = next else { break };
            (node, span) = (value, &key.span);
        }
        span
    }
}

fn entry<'a>(map: &'a Node, name: &str) -> Option<(&'a Node, &'a Node)> {
    map.entries().rfind(|(found, ..)| *found == name).map(|(_, key, value)| (key, value))
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, segment)| match segment {
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Key(key) if key.contains('.') => write!(f, "[{key}]"),
            Segment::Key(key) if at == 0 => f.write_str(key),
            Segment::Key(key) => write!(f, ".{key}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Source;

    #[test]
    fn a_path_reads_back_and_finds_its_line_or_its_parents() {
        let text = "kind: X\nspec:\n  versions:\n  - name: v1\n    schema:\n      a.b/c: 1\n  - name: v2\n";
        let document = crate::yaml::parse(&Source::new("a.yaml", text)).unwrap().remove(0);
        for (path, line) in [
            ("spec.versions[1].name", 7),
            ("spec.versions[0].schema[a.b/c]", 6),
            ("spec.validation[a.b/c]", 6),
            ("spec.versions[9].name", 3),
            ("absent", 1),
        ] {
            let field = Field::parse(path);
            assert_eq!((field.to_string().as_str(), field.place(&document).line), (path, line));
        }
        assert_eq!(Field::parse("a[0][b.c/d]").pointer(), "/a/0/b.c~1d");
        assert_eq!(Field::parse(".a[.é..").to_string(), "a.é");
    }
}
