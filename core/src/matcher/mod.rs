//! Whether an object has what a partial object asks for, and where not.

pub mod condition;
mod document;
mod expression;
mod patch;
mod quantity;
mod schema;

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::document::{Document, Rules, Tally};
use self::quantity::Quantity;

pub use self::expression::{Expression, Stop};
pub use self::patch::{Loss, Stored, not_kept};
pub use self::quantity::amount;
pub use self::schema::{Definitions, Schema};

/// Keys under which text is only ever text: the label `1.10` is not `1.1`.
const TEXT_KEYS: [&str; 9] =
    ["labels", "annotations", "matchLabels", "selector", "nodeSelector", "data", "env", "args", "command"];

/// How an expected list is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lists {
    /// Each item matches a different one, in any order.
    #[default]
    Subset,
    /// The items appear in this order, with others allowed between.
    Ordered,
    /// Just these items, in this order.
    Exact,
}

#[derive(Clone, Debug, PartialEq)]
struct Difference {
    pub path: String,
    pub expected: String,
    pub seen: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n- expected: {}\n+ seen:     {}", self.path, self.expected, self.seen)
    }
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// Fields by their keys, with no index for a list on the way.
type Fields = HashSet<Vec<String>>;

#[derive(Default)]
struct Matcher {
    lists: Lists,
    /// The fields that the server's schema says are quantities, once that is known.
    quantities: Option<Fields>,
    /// A comparison has depended on that while it was not known.
    lacked_schema: AtomicBool,
}

impl Matcher {
    /// Empty if `seen` matches.
    fn differences(&self, expected: &Value, seen: &Value) -> Vec<Difference> {
        self.compare(&[], expected, seen)
    }

    fn compare<'a>(&self, path: &[Step<'a>], expected: &'a Value, seen: &Value) -> Vec<Difference> {
        let same = match (expected, seen) {
            // Asking only that things be absent from a map does not ask for the map.
            (Value::Object(fields), _) if seen.is_object() || (seen.is_null() && !fields.is_empty()) => {
                let below = |(key, value): (&'a String, &'a Value)| {
                    self.compare(&[path, &[Step::Key(key)]].concat(), value, &seen[key])
                };
                return fields.iter().flat_map(below).collect();
            }
            // As a subset, `[]` would match every list; whoever writes it means an empty one.
            (Value::Array(items), _) if items.is_empty() => seen.is_null() || seen == expected,
            (Value::Array(items), Value::Array(found)) => return self.compare_lists(path, items, found),
            (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
            _ => expected == seen || self.same_quantity(path, expected, seen),
        };
        if same { Vec::new() } else { vec![difference(path, shown(expected), shown(seen))] }
    }

    fn same_quantity(&self, path: &[Step<'_>], expected: &Value, seen: &Value) -> bool {
        let Some(((a, a_has_unit), (b, b_has_unit))) = Quantity::parse(expected).zip(Quantity::parse(seen)) else {
            return false;
        };
        let keys = path.iter().filter_map(|step| match step {
            Step::Key(key) => Some(*key),
            Step::Index(_) => None,
        });
        if a != b || keys.clone().any(|key| TEXT_KEYS.contains(&key)) {
            return false;
        } else if a_has_unit || b_has_unit {
            return true;
        }
        // Without a unit, `1.10` may as well be a version.
        self.lacked_schema.fetch_or(self.quantities.is_none(), Ordering::Relaxed);
        self.quantities.as_ref().is_some_and(|fields| fields.contains(&keys.map(String::from).collect::<Vec<_>>()))
    }

    fn compare_lists<'a>(&self, path: &[Step<'a>], items: &'a [Value], found: &[Value]) -> Vec<Difference> {
        let against =
            |item: usize, at: usize| self.compare(&[path, &[Step::Index(at)]].concat(), &items[item], &found[at]);
        let whole =
            |what: &str| vec![difference(path, format!("{what}{}", shown(&items.into())), shown(&found.into()))];
        if self.lists == Lists::Exact {
            return if items.len() == found.len() {
                (0..items.len()).flat_map(|at| against(at, at)).collect()
            } else {
                whole("exactly ")
            };
        }
        let fits: Vec<Vec<usize>> = (0..items.len())
            .map(|item| (0..found.len()).filter(|at| against(item, *at).is_empty()).collect())
            .collect();
        let mut owners = vec![None; found.len()];
        let unplaced: Vec<usize> =
            (0..items.len()).filter(|item| !place(*item, &fits, &mut owners, &mut vec![false; found.len()])).collect();
        let in_order =
            || fits.iter().try_fold(0, |from, places| places.iter().find(|at| **at >= from).map(|at| at + 1)).is_some();
        if unplaced.is_empty() && self.lists == Lists::Ordered && !in_order() {
            return whole("in this order ");
        }
        let explain = |item: usize| {
            let other_name = |at: usize| {
                ["name", "type"].map(|key| items[item].get(key).is_some_and(|name| *name != found[at][key]))
            };
            let free = (0..found.len()).filter(|at| owners[*at].is_none() && items[item].is_object());
            let nearest = free.min_by_key(|at| (other_name(*at), against(item, *at).len()));
            nearest.map_or_else(
                || vec![difference(path, format!("an item {}", shown(&items[item])), shown(&found.into()))],
                |at| against(item, at),
            )
        };
        unplaced.into_iter().flat_map(explain).collect()
    }
}

/// Finds an item a place of its own, moving others to theirs if need be: first come, first served would miss matches.
fn place(item: usize, fits: &[Vec<usize>], owners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
    fits[item].iter().any(|&at| {
        let free = !std::mem::replace(&mut tried[at], true)
            && owners[at].is_none_or(|owner| place(owner, fits, owners, tried));
        if free {
            owners[at] = Some(item);
        }
        free
    })
}

fn difference(path: &[Step<'_>], expected: String, seen: String) -> Difference {
    let spelt = path.iter().map(|step| match step {
        Step::Key(key) if key.contains(['.', '/']) => format!("[{key:?}]"),
        Step::Key(key) => format!(".{key}"),
        Step::Index(at) => format!("[{at}]"),
    });
    Difference { path: spelt.collect::<String>().trim_start_matches('.').into(), expected, seen }
}

fn shown(value: &Value) -> String {
    if value.is_null() { "(absent)".into() } else { value.to_string() }
}

#[cfg(test)]
mod tests;
