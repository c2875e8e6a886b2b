//! Users' YAML and TOML as one tree that remembers where each value stood and how it was spelt.
//!
//! [`Node::to_json`] gives what kubectl would read; [`Node::read`] fills our own types, for which `1.20` is the text
//! "1.20" and a single value stands for a list of one.

mod de;
mod parse;
mod scalar;
mod spaces;
mod toml;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::de::{keys_of, read_unless_later};
use crate::diagnostic::{InputError, Source, Span};

pub use self::parse::parse;
pub(crate) use self::parse::{Parsed, parse_noting_tags};
pub use self::spaces::with_line_feeds;
pub(crate) use self::toml::parse_toml;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Scalar(Arc<str>, Scalar),
    List(Arc<[Node]>),
    /// Keys are scalars. A key may repeat, because kubectl allows that.
    Map(Arc<[(Node, Node)]>),
    /// Text that names a variable whose value is known only while the scenario runs. It cannot be read as anything.
    Later(Arc<str>),
}

/// What the text of a scalar stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text,
}

/// The documents of a file, less the empty ones.
pub fn read_file(path: &Path, limit: u64) -> Result<Vec<Node>, InputError> {
    parse(&Source::read(path, limit)?)
}

impl Node {
    pub(crate) fn text_at(span: &Span, text: &str) -> Self {
        Self { span: span.clone(), kind: Kind::Scalar(text.into(), Scalar::Text) }
    }

    /// The scalar that `text` would be if it stood in a document without quotes.
    pub(crate) fn plain_at(span: &Span, text: &str) -> Self {
        Self { span: span.clone(), kind: Kind::Scalar(text.into(), scalar::resolve(text)) }
    }

    /// A scalar as it was spelt.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub fn is(&self, scalar: Scalar) -> bool {
        matches!(self.kind, Kind::Scalar(_, found) if found == scalar)
    }

    /// The entries of a map; none for anything else.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &Node, &Node)> {
        let entries = match &self.kind {
            Kind::Map(entries) => &entries[..],
            _ => &[],
        };
        entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), key, value))
    }

    /// The items of a list, or the value itself as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().rfind(|(name, ..)| *name == key).map(|(.., value)| value)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    /// Every scalar in the tree, keys too.
    pub fn scalars(&self) -> Box<dyn Iterator<Item = &Node> + '_> {
        match &self.kind {
            Kind::Scalar(..) | Kind::Later(_) => Box::new(std::iter::once(self)),
            Kind::List(items) => Box::new(items.iter().flat_map(Self::scalars)),
            Kind::Map(entries) => {
                Box::new(entries.iter().flat_map(|(key, value)| key.scalars().chain(value.scalars())))
            }
        }
    }

    /// Whether this value or one inside it waits for a variable.
    pub(crate) fn has_later(&self) -> bool {
        self.scalars().any(Self::is_later)
    }

    pub(crate) fn is_later(&self) -> bool {
        matches!(self.kind, Kind::Later(_))
    }

    /// The text of a scalar, even of one that waits for a variable.
    pub fn spelling(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text, _) | Kind::Later(text) => Some(text),
            Kind::List(_) | Kind::Map(_) => None,
        }
    }

    /// An error at the first key that repeats an earlier one of its map, at any depth.
    pub fn repeated_key(&self) -> Option<InputError> {
        if let Kind::List(items) = &self.kind {
            return items.iter().find_map(Self::repeated_key);
        }
        let mut seen = std::collections::HashSet::new();
        self.entries().find_map(|(_, key, value)| match key.spelling().filter(|name| !seen.insert(*name)) {
            Some(name) => {
                let error = key.span.error(format!("`{name}` is given twice, and only the last counts"));
                Some(if name == "apiVersion" || name == "kind" { error.help("is a `---` missing?") } else { error })
            }
            None => value.repeated_key(),
        })
    }

    /// A map with only some of this one's keys.
    pub(crate) fn with_keys(&self, keep: impl Fn(&str) -> bool) -> Self {
        let kept = self.entries().filter(|(name, ..)| keep(name)).map(|(_, key, value)| (key.clone(), value.clone()));
        Self { span: self.span.clone(), kind: Kind::Map(kept.collect()) }
    }

    fn too_early(&self) -> InputError {
        let text = self.spelling().unwrap_or_default();
        self.span.error(format!("`{text}` has a value only while the scenario runs, which is too late here"))
    }

    /// The value as kubectl reads it.
    pub fn to_json(&self) -> Result<Value, InputError> {
        Ok(match &self.kind {
            Kind::Scalar(text, scalar) => match *scalar {
                Scalar::Null => Value::Null,
                Scalar::Bool(value) => value.into(),
                Scalar::Int(value) => value.into(),
                Scalar::Float(value) if !value.is_finite() => {
                    return Err(self.span.error(format!("`{text}` has no JSON form")).help("put it in quotes"));
                }
                Scalar::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => (value as i64).into(),
                Scalar::Float(value) => value.into(),
                Scalar::Text => (**text).into(),
            },
            Kind::Later(_) => return Err(self.too_early()),
            Kind::List(items) => items.iter().map(Self::to_json).collect::<Result<_, _>>()?,
            Kind::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.json_key()?, value.to_json()?)));
                Value::Object(entries.collect::<Result<_, InputError>>()?)
            }
        })
    }

    /// The error that [`Self::to_json`] would give, apart from values that come later. It builds nothing.
    pub(crate) fn check_json(&self) -> Result<(), InputError> {
        match &self.kind {
            Kind::Scalar(_, Scalar::Float(_)) => self.to_json().map(drop),
            Kind::Scalar(..) | Kind::Later(_) => Ok(()),
            Kind::List(items) => items.iter().try_for_each(Self::check_json),
            Kind::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                if key.is(Scalar::Null) {
                    key.json_key()?;
                }
                key.check_json().and_then(|()| value.check_json())
            }),
        }
    }

    fn json_key(&self) -> Result<String, InputError> {
        match self.to_json()? {
            Value::String(key) => Ok(key),
            Value::Null => Err(self.span.error("a key cannot be null").help("put it in quotes")),
            other => Ok(other.to_string()),
        }
    }

    fn described(&self) -> String {
        match &self.kind {
            Kind::Scalar(_, Scalar::Null) => "nothing".into(),
            Kind::Scalar(text, _) | Kind::Later(text) => format!("`{}`", &text[..text.floor_char_boundary(80)]),
            Kind::List(_) => "a list".into(),
            Kind::Map(_) => "a map".into(),
        }
    }
}

#[cfg(test)]
mod tests;
