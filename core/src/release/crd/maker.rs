//! Makes values that a schema accepts, and searches among them for one that is of interest.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::marker::PhantomData;

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::hints::Hints;
use super::schema::{self, EMBEDDED, INT_OR_STRING, LIST_KEYS, child, part, part_at, put, with_defaults};
use super::texts;
use super::validator::Validator;
use crate::object::{list, text};
use crate::release::Segment;

/// The key of a map's entry.
pub const MAP_KEY: &str = "example";
/// How many values one search looks at.
const MOST_TRIES: usize = 1500;
const MOST_EDITS: usize = 6;
/// How far below a rule its fields are looked for.
const DEEPEST: usize = 5;
const MOST_CHOICES: usize = 10;
const MOST_ITEMS: usize = 2000;

/// Whether a value is what a search is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    Yes,
    /// Only the server can say.
    Perhaps,
    No,
}

pub struct Goal<'g> {
    pub interest: &'g dyn Fn(&Value) -> Interest,
    /// What to vary in order to reach it.
    pub hints: &'g Hints,
    /// After so many values of which only the server can say, the search ends.
    pub most_unsure: usize,
}

pub struct Found {
    /// One that is sure to do, or several that may.
    pub values: Vec<Value>,
    /// Whether the search ran out of tries.
    pub is_cut_short: bool,
}

/// Sets or removes one part of a value.
struct Edit {
    path: Vec<Segment>,
    content: Option<Value>,
}

#[derive(Default)]
pub struct Maker<'s> {
    pub validator: Validator,
    /// The plainest value of each schema, by that schema's address.
    plainest: RefCell<HashMap<*const Value, Option<Value>>>,
    schemas: PhantomData<RefCell<&'s Value>>,
}

impl<'s> Maker<'s> {
    /// The plainest value that a schema accepts.
    pub fn valid(&self, schema: &'s Value) -> Option<Value> {
        if let Some(known) = self.plainest.borrow().get(&std::ptr::from_ref(schema)) {
            return known.clone();
        }
        let goal = Goal { interest: &|_| Interest::Yes, hints: &Hints::default(), most_unsure: 1 };
        let value = self.search(schema, self.choices(schema, &Hints::of_rules(schema)), &goal).values.pop();
        self.plainest.borrow_mut().insert(schema, value.clone());
        value
    }

    /// A value of the schema that has `content` at a path. It is as near to `model` as it can be.
    pub fn around(&self, schema: &'s Value, model: Option<&Value>, path: &[Segment], content: &Value) -> Option<Value> {
        let Some((first, rest)) = path.split_first() else { return Some(content.clone()) };
        let inner_model = model.and_then(|model| part(model, first));
        let inner = self.around(child(schema, first).unwrap_or(&Value::Null), inner_model, rest, content)?;
        let mut start = model.cloned().unwrap_or_else(|| self.container(schema, first));
        put(&mut start, first, Some(inner));
        let interest = |value: &Value| if part_at(value, path) == Some(content) { Interest::Yes } else { Interest::No };
        let goal = Goal { interest: &interest, hints: &Hints::default(), most_unsure: 1 };
        self.search(schema, vec![start], &goal).values.pop()
    }

    /// Edits the starts, one field at a time and the most promising first, until the schema and the goal both agree.
    pub fn search(&self, schema: &'s Value, starts: Vec<Value>, goal: &Goal<'_>) -> Found {
        let (mut towards_goal, mut repairs) = (None, None);
        let mut seen = HashSet::new();
        let mut unsure = Vec::new();
        // By how far each is from the goal, and then by age.
        let mut waiting = BTreeMap::new();
        let (mut values, mut depth) = (starts, 0);
        while seen.len() < MOST_TRIES {
            for value in values {
                if !seen.insert(value.clone()) {
                    continue;
                }
                let interest = (goal.interest)(&value);
                let fit = self.validator.fit(schema, &with_defaults(schema, &value));
                let distance = fit.broken + usize::from(interest == Interest::No);
                if distance == 0 && interest == Interest::Yes && !fit.is_unsure {
                    return Found { values: vec![value], is_cut_short: false };
                }
                if distance == 0 {
                    unsure.push(value.clone());
                    if unsure.len() == goal.most_unsure {
                        return Found { values: unsure, is_cut_short: false };
                    }
                }
                if depth < MOST_EDITS {
                    let needs_repair = fit.broken > 0 && interest != Interest::No;
                    waiting.insert((2 * distance + depth, seen.len()), (value, depth, needs_repair));
                }
            }
            let Some((_, (nearest, its_depth, needs_repair))) = waiting.pop_first() else { break };
            let edits = match needs_repair {
                true => repairs.get_or_insert_with(|| self.edits(schema, &Hints::of_rules(schema), &[])),
                false => towards_goal.get_or_insert_with(|| self.edits(schema, goal.hints, &[])),
            };
            values = edits.iter().map(|edit| self.edited(schema, nearest.clone(), &edit.path, &edit.content)).collect();
            depth = its_depth + 1;
        }
        Found { values: unsure, is_cut_short: seen.len() >= MOST_TRIES }
    }

    /// The edits of each part of a value that the hints name.
    fn edits(&self, schema: &'s Value, hints: &Hints, path: &[Segment]) -> Vec<Edit> {
        let mut parts = Vec::new();
        for (name, property) in schema::properties(schema).filter(|(name, _)| hints.names.contains(*name)) {
            parts.push((Segment::Key(name.clone()), property));
        }
        if schema["additionalProperties"].is_object() {
            let keys = [MAP_KEY].into_iter().chain(hints.texts.iter().map(String::as_str)).take(MOST_CHOICES);
            parts.extend(keys.map(|key| (Segment::Key(key.into()), &schema["additionalProperties"])));
        }
        parts.extend(child(schema, &Segment::Index(0)).map(|items| (Segment::Index(0), items)));
        let mut edits = Vec::new();
        if hints.names.is_empty() || path.len() == DEEPEST {
            return edits;
        }
        for (segment, inner) in parts {
            let path = [path, &[segment]].concat();
            for content in self.valid_choices(inner, hints).into_iter().map(Some).chain([None]) {
                edits.push(Edit { path: path.clone(), content });
            }
            edits.extend(self.edits(inner, hints, &path));
        }
        edits
    }

    fn edited(&self, schema: &'s Value, mut value: Value, path: &[Segment], content: &Option<Value>) -> Value {
        match path {
            [] => {}
            [last] => put(&mut value, last, content.clone()),
            [first, rest @ ..] => {
                let inner_schema = child(schema, first).unwrap_or(&Value::Null);
                let inner = match part(&value, first) {
                    Some(inner) => inner.clone(),
                    None if content.is_none() => return value,
                    None => self.container(inner_schema, &rest[0]),
                };
                put(&mut value, first, Some(self.edited(inner_schema, inner, rest, content)));
            }
        }
        value
    }

    /// A list or a map to put a part into.
    fn container(&self, schema: &'s Value, segment: &Segment) -> Value {
        match (self.valid(schema), segment) {
            (Some(valid), _) if valid.is_object() || valid.is_array() => valid,
            (_, Segment::Index(_)) => json!([]),
            (_, Segment::Key(_)) => self.map_of(schema, 0),
        }
    }

    /// A few values that the schema accepts.
    pub fn valid_choices(&self, schema: &'s Value, hints: &Hints) -> Vec<Value> {
        let mut valid: IndexSet<Value> = self.valid(schema).into_iter().collect();
        for choice in self.choices(schema, hints) {
            if valid.len() < MOST_CHOICES && self.validator.fit(schema, &with_defaults(schema, &choice)).broken == 0 {
                valid.insert(choice);
            }
        }
        valid.into_iter().collect()
    }

    /// Values of the schema's type, of which it need not accept all. The plainest comes first.
    pub fn choices(&self, schema: &'s Value, hints: &Hints) -> Vec<Value> {
        let mut choices: Vec<Value> =
            ["example", "default"].iter().filter_map(|key| schema.get(key)).cloned().collect();
        if let Some(allowed) = schema["enum"].as_array() {
            let (hinted, others): (Vec<_>, _) = allowed.iter().partition(|value| hints.texts.contains(text(value)));
            return hinted.into_iter().chain(others).filter(|value| !value.is_null()).cloned().collect();
        }
        let least = |keyword: &str| schema[keyword].as_u64().unwrap_or(0) as usize;
        let mut sizes = hints.sizes();
        match text(&schema["type"]) {
            _ if schema[INT_OR_STRING] == true => {
                choices.extend(numbers(schema, hints));
                choices.extend(strings(schema, hints));
            }
            "string" => choices.extend(strings(schema, hints)),
            "integer" | "number" => choices.extend(numbers(schema, hints)),
            "boolean" => choices.extend([json!(true), json!(false)]),
            "array" => {
                sizes.insert(0, least("minItems").max(1));
                for size in sizes.into_iter().chain([0, 2]).filter(|size| *size <= MOST_ITEMS) {
                    choices.push(self.list_of(schema, size));
                }
                choices.extend(self.valid(&schema["items"]).map(|item| json!([item, item])));
            }
            _ => {
                sizes.insert(0, least("minProperties"));
                for size in sizes.into_iter().filter(|size| *size <= MOST_ITEMS) {
                    choices.push(self.map_of(schema, size));
                }
            }
        }
        choices
    }

    /// With all that is required, and more until it has this size.
    fn map_of(&self, schema: &'s Value, size: usize) -> Value {
        let mut fields = Map::new();
        if schema[EMBEDDED] == true {
            fields.extend([("apiVersion".into(), json!("v1")), ("kind".into(), json!("ConfigMap"))]);
        }
        let required = list(&schema["required"]).iter().map(|name| text(name).to_owned());
        let mut names: IndexSet<String> = required.collect();
        let declared = schema::properties(schema).map(|(name, _)| name.clone());
        let takes_any_key = schema["additionalProperties"].is_object() || schema::is_open(schema);
        let made_up = (1..=size).filter(|_| takes_any_key).map(|number| format!("{MAP_KEY}{number}"));
        for name in declared.chain(made_up) {
            if names.len() < size {
                names.insert(name);
            }
        }
        for name in names {
            let inner = child(schema, &Segment::Key(name.clone())).unwrap_or(&Value::Null);
            if let Some(value) = self.valid(inner) {
                fields.entry(name).or_insert(value);
            }
        }
        fields.into()
    }

    /// With items that differ, as far as they can.
    fn list_of(&self, schema: &'s Value, size: usize) -> Value {
        let items = &schema["items"];
        let Some(first) = self.valid(items) else { return json!([]) };
        let mut keys = Hints::of_rules(schema).names;
        // A rule of the list may demand that these differ.
        keys.retain(|name| items["properties"].get(name).is_some());
        keys.extend(schema[LIST_KEYS][0].as_str().or(items["required"][0].as_str()).map(String::from));
        let mut listed = Vec::new();
        for index in 0..size {
            let mut item = self.nth(items, index).unwrap_or(first.clone());
            for key in keys.iter().filter(|_| first.is_object()) {
                item[key] = self.nth(&items["properties"][key], index).unwrap_or_default();
            }
            listed.push(item);
        }
        listed.into()
    }

    /// Another valid value for each index, or else the plainest.
    fn nth(&self, schema: &'s Value, index: usize) -> Option<Value> {
        let first = self.valid(schema)?;
        let other = match &first {
            _ if index == 0 => return Some(first),
            _ if schema["enum"].is_array() => schema["enum"].get(index).unwrap_or(&first).clone(),
            Value::String(text) => {
                let letters: String = index.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
                format!("{text}{letters}").into()
            }
            Value::Number(number) => as_json(number.as_f64().unwrap_or_default() + index as f64),
            _ => return Some(first),
        };
        Some(if self.validator.fit(schema, &other).broken == 0 { other } else { first })
    }
}

fn numbers(schema: &Value, hints: &Hints) -> Vec<Value> {
    let mut numbers = vec![1.0];
    numbers.extend(hints.around_numbers());
    numbers.extend([2.0, 0.0]);
    for bound in ["minimum", "maximum", "multipleOf"].iter().filter_map(|keyword| schema[keyword].as_f64()) {
        numbers.extend([bound, bound + 1.0, bound - 1.0, bound + 0.5, bound - 0.5]);
    }
    numbers.extend([-1.0, 0.5, f64::from(i32::MAX) + 1.0]);
    numbers.into_iter().map(as_json).collect()
}

/// A whole number is written as one.
fn as_json(number: f64) -> Value {
    if number.fract() == 0.0 { json!(number as i64) } else { json!(number) }
}

fn strings(schema: &Value, hints: &Hints) -> Vec<Value> {
    let mut lengths = hints.sizes();
    lengths.extend(schema["minLength"].as_u64().map(|least| least.min(u16::MAX.into()) as usize));
    let mut strings: IndexSet<String> =
        texts::of_format(text(&schema["format"])).map(String::from).into_iter().collect();
    strings.extend(hints.texts.iter().cloned());
    let (plain, odd) = texts::ASSORTED.split_at(2);
    strings.extend(plain.iter().copied().map(String::from));
    if let Some(pattern) = schema["pattern"].as_str() {
        strings.extend(texts::matching(pattern, &lengths));
    }
    strings.extend(lengths.iter().map(|length| "a".repeat(*length)));
    strings.extend(odd.iter().copied().map(String::from));
    strings.into_iter().map(Value::from).collect()
}
