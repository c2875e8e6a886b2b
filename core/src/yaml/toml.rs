//! Reads TOML into the same tree as YAML, so that both get the same checks and messages.

use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use super::{Kind, Node, Scalar, spaces};
use crate::diagnostic::{InputError, Source, Span};

pub(crate) fn parse_toml(source: &Arc<Source>) -> Result<Node, InputError> {
    let table = DeTable::parse(&source.text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        spaces::explain(source.span_at(at).error(format!("this is not valid TOML: {}", error.message())))
    })?;
    let line_ends: Vec<usize> = source.text.match_indices('\n').map(|(at, _)| at).collect();
    let place = |bytes: std::ops::Range<usize>| {
        let line = line_ends.partition_point(|end| *end < bytes.start) + 1;
        Span::new(source, bytes, line)
    };
    Ok(node(&DeValue::Table(table.into_inner()), place(0..0), &place))
}

fn node(value: &DeValue<'_>, span: Span, place: &dyn Fn(std::ops::Range<usize>) -> Span) -> Node {
    let kind = match value {
        DeValue::String(text) => return Node::text_at(&span, text),
        DeValue::Datetime(date) => return Node::text_at(&span, &date.to_string()),
        DeValue::Integer(number) => return Node::plain_at(&span, &number.to_string()),
        DeValue::Float(number) => return Node::plain_at(&span, number.as_str()),
        DeValue::Boolean(value) => Kind::Scalar(value.to_string().into(), Scalar::Bool(*value)),
        DeValue::Array(items) => {
            Kind::List(items.iter().map(|item| node(item.get_ref(), place(item.span()), place)).collect())
        }
        DeValue::Table(table) => {
            let mut entries: Vec<_> = table.iter().collect();
            entries.sort_by_key(|(key, _)| key.span().start);
            let entries = entries.into_iter().map(|(key, value)| {
                (Node::text_at(&place(key.span()), key.get_ref()), node(value.get_ref(), place(value.span()), place))
            });
            Kind::Map(entries.collect())
        }
    };
    Node { span, kind }
}
