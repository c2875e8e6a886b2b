//! The names, strings and numbers that constraints mention. Values are built from those, and from their neighbours.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use super::schema::{self, COMBINATORS};
use super::texts;

/// Longer strings would not fit into a request, were they in a list.
const LONGEST: f64 = 300_000.0;

/// A string, a name or a number in CEL.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'([^']*)'|"([^"]*)"|([A-Za-z_][A-Za-z0-9_]*)|(-?[0-9]+(?:\.[0-9]+)?)"#).expect("the pattern is valid")
});

#[derive(Default)]
pub struct Hints {
    /// Those of fields, among others.
    pub names: IndexSet<String>,
    pub texts: IndexSet<String>,
    pub numbers: Vec<f64>,
}

impl Hints {
    /// From the constraints of a schema that tie several of its fields together.
    pub fn of_rules(schema: &Value) -> Self {
        let mut hints = Self::default();
        for rule in schema::rules(schema) {
            hints.read_rule(rule);
        }
        for keyword in COMBINATORS {
            hints.read(&schema[keyword]);
        }
        hints
    }

    /// From all of a schema that holds one constraint.
    pub fn of_demand(demand: &Value) -> Self {
        let mut hints = Self::of_rules(demand);
        for (keyword, value) in demand.as_object().into_iter().flatten() {
            if keyword == "required" || value.is_number() {
                hints.read(value);
            }
        }
        hints
    }

    /// Each number, and those on both sides of it.
    pub fn around_numbers(&self) -> Vec<f64> {
        self.numbers.iter().flat_map(|number| [number + 1.0, number - 1.0, *number]).collect()
    }

    /// Those of them that a string, a list or a map can have as its size.
    pub fn sizes(&self) -> Vec<usize> {
        self.around_numbers().into_iter().filter(|size| (0.0..LONGEST).contains(size)).map(|it| it as usize).collect()
    }

    fn read(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.names.insert(text.clone());
                self.texts.insert(text.clone());
            }
            Value::Number(number) => self.numbers.extend(number.as_f64()),
            Value::Array(items) => {
                for item in items {
                    self.read(item);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields.iter().filter(|(key, field)| *key != "type" || !field.is_string()) {
                    self.names.insert(key.clone());
                    self.read(field);
                }
            }
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn read_rule(&mut self, rule: &str) {
        self.texts.extend(texts::for_functions_in(rule).into_iter().map(String::from));
        for token in TOKEN.captures_iter(rule) {
            if let Some(text) = token.get(1).or(token.get(2)) {
                self.texts.insert(text.as_str().into());
                // What a rule quotes may be the pattern of `matches`.
                self.texts.extend(texts::matching(text.as_str(), &[]).into_iter().take(1));
            } else if let Some(name) = token.get(3) {
                let name = name.as_str().replace("__dash__", "-").replace("__dot__", ".").replace("__slash__", "/");
                self.names.insert(name.trim_matches('_').into());
            } else {
                self.numbers.extend(token[0].parse::<f64>());
            }
        }
    }
}
