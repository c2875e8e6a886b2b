//! Builds [`Node`]s from the YAML parser's events, within the limits on nesting and aliases.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};
use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::{Kind, Node, Scalar, scalar, spaces};
use crate::diagnostic::{InputError, Source, Span};

const NESTING_LIMIT: usize = 200;
/// How much aliases may add to a file, in bytes of the tree that they expand to.
const ALIAS_LIMIT: usize = 32 << 20;
/// Memory goes by this and not by the size of the file. A manifest has one in 15 to 30 bytes.
const VALUE_LIMIT: usize = 4_000_000;
const NODE_WEIGHT: usize = 100;

/// The documents of a source, less the empty ones. Like kubectl, it also takes JSON objects that follow one another.
pub fn parse(source: &Arc<Source>) -> Result<Vec<Node>, InputError> {
    parse_noting_tags(source).map(|parsed| parsed.documents)
}

#[derive(Clone)]
pub(crate) struct Parsed {
    pub documents: Vec<Node>,
    /// The first tag that was dropped, as kubectl drops it.
    pub dropped_tag: Option<InputError>,
}

impl Parsed {
    /// The documents of a file that only we read, and in which nothing may be dropped.
    pub fn whole(self) -> Result<Vec<Node>, InputError> {
        self.dropped_tag.map_or(Ok(self.documents), Err)
    }
}

pub(crate) fn parse_noting_tags(source: &Arc<Source>) -> Result<Parsed, InputError> {
    let source = match spaces::with_line_feeds(&source.text) {
        Some(text) => &Source::new(&source.path, text),
        None => source,
    };
    let mut builder = Builder::new(source);
    let mut documents = Vec::new();
    let Some(objects) = json_objects(&source.text) else {
        builder.read_documents(&mut documents)?;
        return Ok(Parsed { documents, dropped_tag: builder.dropped_tag });
    };
    for bytes in objects {
        builder.move_to(bytes);
        builder.read_documents(&mut documents)?;
    }
    Ok(Parsed { documents, dropped_tag: None })
}

/// Where each object stands, if the text is nothing but JSON objects.
fn json_objects(text: &str) -> Option<Vec<Range<usize>>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut objects = Vec::new();
    let mut start = 0;
    while let Some(value) = values.next() {
        value.ok()?;
        objects.push(start..values.byte_offset());
        start = values.byte_offset();
    }
    Some(objects)
}

fn parser_of(text: &str) -> Parser<'_, StrInput<'_>> {
    Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false })
}

/// A node with the size and depth that it has once its aliases are expanded.
#[derive(Clone)]
struct Built {
    node: Node,
    weight: usize,
    height: usize,
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    parser: Parser<'a, StrInput<'a>>,
    /// The bytes and the lines of the source that come before the parser's text.
    bytes_before: usize,
    lines_before: usize,
    anchors: HashMap<usize, Built>,
    aliased: usize,
    values: usize,
    dropped_tag: Option<InputError>,
}

impl<'a> Builder<'a> {
    fn new(source: &'a Arc<Source>) -> Self {
        Self {
            source,
            parser: parser_of(&source.text),
            bytes_before: 0,
            lines_before: 0,
            anchors: HashMap::new(),
            aliased: 0,
            values: 0,
            dropped_tag: None,
        }
    }

    /// Goes on with a later part of the source, as if that were all of it.
    fn move_to(&mut self, bytes: Range<usize>) {
        self.lines_before += self.source.text[self.bytes_before..bytes.start].matches('\n').count();
        self.bytes_before = bytes.start;
        self.parser = parser_of(&self.source.text[bytes]);
    }

    fn read_documents(&mut self, documents: &mut Vec<Node>) -> Result<(), InputError> {
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(()),
                (Event::DocumentStart { .. }, _) => self.anchors.clear(),
                (event, span) if event.is_node() => {
                    let document = self.node(event, span, 0)?.node;
                    if !document.is(Scalar::Null) {
                        documents.push(document);
                    }
                }
                _ => {}
            }
        }
    }

    fn span(&self, bytes: Range<usize>, line: usize) -> Span {
        let bytes = self.bytes_before + bytes.start..self.bytes_before + bytes.end;
        Span::new(self.source, bytes, self.lines_before + line)
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), InputError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let bytes = span.start.byte_offset().unwrap_or(0)..span.end.byte_offset().unwrap_or(0);
                let start = self.bytes_before + bytes.start;
                let span = self.span(bytes, span.start.line());
                if let Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } = &event
                    && !value.is_ascii()
                    && spaces::breaks_structure(value)
                    && self.opens_a_line(start)
                {
                    return Err(spaces::explain(span.error("YAML does not read this as a space")));
                }
                Ok((event, span))
            }
            Some(Err(error)) => {
                let at = error.marker().byte_offset().unwrap_or(0);
                let span = self.span(at..at, error.marker().line());
                Err(match error.kind() {
                    ErrorKind::RecursionLimitExceeded => too_deep(&span),
                    _ => self.explain(span.error(format!("this is not valid YAML: {}", error.info()))),
                })
            }
            None => Ok((Event::stream_end(), self.source.span_at(self.source.text.len()))),
        }
    }

    /// Whether only indentation and the dashes of lists stand before a byte in its line.
    fn opens_a_line(&self, at: usize) -> bool {
        let before = self.source.text[..at].trim_end_matches([' ', '-']);
        before.is_empty() || before.ends_with('\n')
    }

    /// Adds the likely cause of a syntax error.
    fn explain(&self, error: InputError) -> InputError {
        let number = error.span.as_ref().map_or(1, |span| span.line as usize);
        let line = self.source.text.lines().nth(number - 1);
        // The parser may notice a false space only in the line after it.
        let line_before = number.checked_sub(2).and_then(|index| self.source.text.lines().nth(index));
        if line.and_then(spaces::false_space_in).is_some() {
            spaces::explain(error)
        } else if let Some(name) = line_before.and_then(spaces::false_space_in) {
            error.help(format!("the line before this one has {name}; replace it with an ordinary space"))
        } else if line.is_some_and(|line| line.contains("${")) {
            error.help("inside [ ] or { }, put quotes around a value that holds `${…}`")
        } else if self.source.text.contains("{{") {
            error.help("it looks like a template that has not been rendered")
        } else {
            error
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Built, InputError> {
        if depth > NESTING_LIMIT {
            return Err(too_deep(&span));
        }
        self.values += 1;
        if self.values > VALUE_LIMIT {
            return Err(span.error(format!("the file has more than the limit of {VALUE_LIMIT} keys and values")));
        }
        if event.tag().is_some_and(|tag| !is_known(tag)) && self.dropped_tag.is_none() {
            let error = span.error("YAML reads the `!` before this value as a tag, and drops it");
            self.dropped_tag = Some(error.help("put quotes around the whole value"));
        }
        let anchor = event.anchor_id();
        let built = match event {
            Event::Alias { anchor_id, .. } => {
                let built = self.anchors.get(&anchor_id).ok_or_else(|| span.error("this alias contains itself"))?;
                self.aliased += built.weight;
                if self.aliased > ALIAS_LIMIT {
                    return Err(span.error(format!("aliases expand to more than {} MiB", ALIAS_LIMIT >> 20)));
                }
                return if depth + built.height > NESTING_LIMIT { Err(too_deep(&span)) } else { Ok(built.clone()) };
            }
            Event::Scalar { value, style, tag, .. } => {
                let kind = scalar_kind(&value, style, tag.as_deref()).map_err(|cause| span.error(cause))?;
                Built { node: Node { span, kind }, weight: NODE_WEIGHT + value.len(), height: 0 }
            }
            start => {
                let (mut children, mut weight, mut height) = (Vec::new(), NODE_WEIGHT, 0);
                while let (event, span) = self.next()?
                    && event.is_node()
                {
                    let child = self.node(event, span, depth + 1)?;
                    weight += child.weight;
                    height = height.max(child.height + 1);
                    children.push(child.node);
                }
                let kind = match start {
                    Event::MappingStart { .. } => map(children).map_err(|error| self.explain(error))?,
                    _ => Kind::List(children.into()),
                };
                Built { node: Node { span, kind }, weight, height }
            }
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, built.clone());
        }
        Ok(built)
    }
}

fn too_deep(span: &Span) -> InputError {
    span.error(format!("this is nested more than {NESTING_LIMIT} levels deep"))
}

fn is_known(tag: &Tag) -> bool {
    const KNOWN: [&str; 10] = ["str", "int", "float", "bool", "null", "binary", "timestamp", "map", "seq", "merge"];
    tag.suffix_in_namespace("tag:yaml.org,2002:").is_some_and(|name| KNOWN.contains(&&*name))
}

fn scalar_kind(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Kind, String> {
    let name = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    let scalar = match (name.as_deref(), scalar::resolve(text)) {
        (Some("binary"), _) => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let bytes = bytes.map_err(|error| format!("this is not base64: {error}"))?;
            return Ok(Kind::Scalar(String::from_utf8_lossy(&bytes).into(), Scalar::Text));
        }
        (Some("int"), resolved @ Scalar::Int(_))
        | (Some("float"), resolved @ (Scalar::Int(_) | Scalar::Float(_)))
        | (Some("bool"), resolved @ Scalar::Bool(_))
        | (Some("null"), resolved @ Scalar::Null) => resolved,
        (Some(name @ ("int" | "float" | "bool" | "null")), _) => return Err(format!("`{text}` is not a !!{name}")),
        (_, resolved) if tag.is_none() && matches!(style, ScalarStyle::Plain { .. }) => resolved,
        _ => Scalar::Text,
    };
    Ok(Kind::Scalar(text.into(), scalar))
}

/// Pairs keys with values and applies `<<`, which for kubectl overrides the keys before it.
fn map(children: Vec<Node>) -> Result<Kind, InputError> {
    let mut children = children.into_iter();
    let pairs: Vec<(Node, Node)> = std::iter::from_fn(|| children.next().zip(children.next())).collect();
    if let Some((key, _)) = pairs.iter().find(|(key, _)| key.text().is_none()) {
        return Err(key.span.error(format!("a key cannot be {}", key.described())));
    }
    if pairs.iter().all(|(key, _)| key.text() != Some("<<")) {
        return Ok(Kind::Map(pairs.into()));
    }
    let mut merged = IndexMap::new();
    // Kept in front, where they override nothing, so that a repeated key can still be found.
    let mut repeated = Vec::new();
    let mut own = HashMap::new();
    for (key, value) in &pairs {
        if key.text() != Some("<<") {
            repeated.extend(own.insert(key.text(), (key.clone(), value.clone())));
            merged.insert(key.text().unwrap_or_default(), (key.clone(), value.clone()));
            continue;
        }
        for base in value.items().iter().rev() {
            if !base.is_map() {
                return Err(key.span.error("`<<` needs a map or a list of maps"));
            }
            merged.extend(base.entries().map(|(name, key, value)| (name, (key.clone(), value.clone()))));
        }
    }
    Ok(Kind::Map(repeated.into_iter().chain(merged.into_values()).collect()))
}
