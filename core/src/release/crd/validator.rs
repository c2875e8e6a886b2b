//! A guess at what the server will say of a value.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::schema::{self, INT_OR_STRING, LIST_KEYS, LIST_TYPE};
use super::texts;
use crate::matcher::{Expression, Stop};
use crate::object::{list, text};

/// How many loops one rule may begin.
const MOST_LOOPS: usize = 1000;

/// How a value stands with a schema.
#[derive(Clone, Copy, Default)]
pub struct Fit {
    /// How many constraints it breaks.
    pub broken: usize,
    /// Whether there is one that only the server can judge, such as a rule that calls Kubernetes' own functions.
    pub is_unsure: bool,
}

/// It keeps each pattern and rule compiled, or none if that failed.
#[derive(Default)]
pub struct Validator {
    patterns: RefCell<HashMap<String, Option<Regex>>>,
    rules: RefCell<HashMap<String, Option<Expression>>>,
}

impl Fit {
    fn require(&mut self, holds: bool) {
        self.broken += usize::from(!holds);
    }

    fn require_if_known(&mut self, holds: Option<bool>) {
        self.require(holds != Some(false));
        self.is_unsure |= holds.is_none();
    }

    fn add(&mut self, other: Self) {
        self.broken += other.broken;
        self.is_unsure |= other.is_unsure;
    }

    fn require_size(&mut self, size: usize, least: &Value, most: &Value) {
        self.require(least.as_u64().is_none_or(|least| size as u64 >= least));
        self.require(most.as_u64().is_none_or(|most| size as u64 <= most));
    }
}

impl Validator {
    /// The value has its defaults already.
    pub fn fit(&self, schema: &Value, value: &Value) -> Fit {
        let mut fit = Fit::default();
        // A server has validated each default when it took the CRD.
        if schema.is_null() || value.is_null() || schema["default"] == *value {
            return fit;
        }
        fit.require(has_type(schema, value));
        fit.require(schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value)));
        match value {
            Value::String(string) => {
                fit.require_size(string.chars().count(), &schema["minLength"], &schema["maxLength"]);
                fit.require(texts::has_format(string, text(&schema["format"])));
                if let Some(pattern) = schema["pattern"].as_str() {
                    fit.require_if_known(self.matches(pattern, string));
                }
            }
            Value::Number(number) => fit.require(is_in_bounds(schema, number.as_f64().unwrap_or_default())),
            Value::Array(items) => {
                fit.require_size(items.len(), &schema["minItems"], &schema["maxItems"]);
                fit.require(has_no_forbidden_twins(schema, items));
                for item in items {
                    fit.add(self.fit(&schema["items"], item));
                }
            }
            Value::Object(fields) => {
                fit.require_size(fields.len(), &schema["minProperties"], &schema["maxProperties"]);
                for name in list(&schema["required"]) {
                    fit.require(fields.contains_key(text(name)));
                }
                for (name, field) in fields {
                    fit.add(self.fit(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]), field));
                }
            }
            Value::Bool(_) | Value::Null => {}
        }
        fit.add(self.fit_of_combinators(schema, value));
        for rule in schema::rules(schema) {
            fit.require_if_known(self.holds(rule, value));
        }
        fit
    }

    fn fit_of_combinators(&self, schema: &Value, value: &Value) -> Fit {
        let mut fit = Fit::default();
        let is_met = |branch: &&Value| self.fit(branch, value).broken == 0;
        for branch in list(&schema["allOf"]) {
            fit.add(self.fit(branch, value));
        }
        if let Some(branches) = schema["anyOf"].as_array() {
            fit.require(branches.iter().filter(is_met).count() >= 1);
        }
        if let Some(branches) = schema["oneOf"].as_array() {
            fit.require(branches.iter().filter(is_met).count() == 1);
        }
        fit.require(schema.get("not").filter(is_met).is_none());
        fit
    }

    fn matches(&self, pattern: &str, string: &str) -> Option<bool> {
        // In Go, `\w` and `\d` are ASCII.
        let compile = || RegexBuilder::new(pattern).unicode(false).build().ok();
        let mut patterns = self.patterns.borrow_mut();
        let compiled = patterns.entry(pattern.into()).or_insert_with(compile).as_ref()?;
        Some(compiled.is_match(string.as_bytes()))
    }

    fn holds(&self, rule: &str, value: &Value) -> Option<bool> {
        let mut rules = self.rules.borrow_mut();
        let compiled = rules.entry(rule.into()).or_insert_with(|| rule.to_owned().try_into().ok()).as_ref()?;
        let loops = AtomicUsize::new(0);
        let stop: Stop = Arc::new(move || loops.fetch_add(1, Ordering::Relaxed) > MOST_LOOPS);
        // Kubernetes escapes some names, as in `__namespace__`, and the value here has them plain.
        let has_plain_names = !rule.contains("__");
        match compiled.is_true_of(value, &stop) {
            Ok(holds) if has_plain_names => Some(holds),
            // A rule that reads an absent field refuses the object.
            Err(why) if has_plain_names && why.starts_with("No such key") => Some(false),
            _ => None,
        }
    }
}

fn has_type(schema: &Value, value: &Value) -> bool {
    let is_integer = value.is_i64() || value.is_u64();
    match text(&schema["type"]) {
        _ if schema[INT_OR_STRING] == true => is_integer || value.is_string(),
        "string" => value.is_string(),
        "integer" => is_integer,
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => true,
    }
}

fn is_in_bounds(schema: &Value, number: f64) -> bool {
    let is_past =
        |bound: f64, distance: f64, exclusive: &str| distance > 0.0 || (number == bound && schema[exclusive] != true);
    schema["minimum"].as_f64().is_none_or(|least| is_past(least, number - least, "exclusiveMinimum"))
        && schema["maximum"].as_f64().is_none_or(|most| is_past(most, most - number, "exclusiveMaximum"))
        && schema["multipleOf"].as_f64().is_none_or(|step| (number / step).fract() == 0.0)
        && (schema["format"] != "int32" || number.abs() <= f64::from(i32::MAX))
}

fn has_no_forbidden_twins(schema: &Value, items: &[Value]) -> bool {
    let mut seen = HashSet::new();
    for item in items {
        let identity = match text(&schema[LIST_TYPE]) {
            "set" => vec![item],
            "map" => list(&schema[LIST_KEYS]).iter().map(|key| &item[text(key)]).collect(),
            _ => return true,
        };
        if !seen.insert(identity) {
            return false;
        }
    }
    true
}
