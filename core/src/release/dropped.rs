//! Compares what was sent with what the server stored.
//!
//! Only losses count. What the server adds, or spells in its own way, is not one.

use crate::object::{self, text};
use serde_json::Value;

use super::field::{Field, Segment};

/// The server sets these, whatever a manifest says. A cluster-scoped object has no namespace.
const SERVERS_METADATA: [&str; 9] = [
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

#[derive(Debug, PartialEq)]
pub struct Loss {
    pub field: Field,
    pub how: How,
}

#[derive(Debug, PartialEq)]
pub enum How {
    Absent,
    /// A switch, a number or a named choice came back as this instead.
    Replaced(Value),
    /// It is absent, but held only `0`, `false` or `""`, which built-in kinds omit. The server drops the field only
    /// if it also drops `trial` at the stored object's `pointer`.
    Doubtful {
        pointer: String,
        trial: Value,
    },
}

pub fn losses(sent: &Value, stored: &Value, built_in: bool) -> Vec<Loss> {
    let mut walk = Walk { kind: object::kind(sent), built_in, sent: Field::default(), stored: Field::default() };
    let mut losses = Vec::new();
    walk.compare(sent, stored, &mut losses);
    losses
}

struct Walk<'a> {
    kind: &'a str,
    built_in: bool,
    /// The two paths differ where the server has moved a list's items.
    sent: Field,
    stored: Field,
}

impl Walk<'_> {
    fn compare(&mut self, sent: &Value, stored: &Value, losses: &mut Vec<Loss>) {
        match (sent, stored) {
            (Value::Object(fields), Value::Object(_)) => {
                for (key, value) in fields {
                    if !self.is_exempt(key) {
                        let segment = Segment::Key(key.clone());
                        self.descend([segment.clone(), segment], value, &stored[key], losses);
                    }
                }
            }
            (Value::Array(items), Value::Array(kept)) => {
                for (index, item) in items.iter().enumerate() {
                    match self.counterpart(items, index, kept) {
                        Some(at) => self.descend([index, at].map(Segment::Index), item, &kept[at], losses),
                        None => self.descend([index, kept.len()].map(Segment::Index), item, &Value::Null, losses),
                    }
                }
            }
            (_, Value::Null) => losses.extend(self.absent(sent).map(|how| Loss { field: self.sent.clone(), how })),
            _ if self.was_replaced(sent, stored) => {
                losses.push(Loss { field: self.sent.clone(), how: How::Replaced(stored.clone()) });
            }
            _ => {}
        }
    }

    fn descend(&mut self, [in_sent, in_stored]: [Segment; 2], sent: &Value, stored: &Value, losses: &mut Vec<Loss>) {
        self.sent.0.push(in_sent);
        self.stored.0.push(in_stored);
        self.compare(sent, stored, losses);
        self.sent.0.pop();
        self.stored.0.pop();
    }

    fn is_exempt(&self, key: &str) -> bool {
        match self.sent.0.as_slice() {
            [] => key == "status" || (key == "stringData" && self.kind == "Secret"),
            [Segment::Key(parent)] => parent == "metadata" && SERVERS_METADATA.contains(&key),
            [.., Segment::Key(list), Segment::Index(_)] if list == "volumeClaimTemplates" => {
                self.built_in && ["apiVersion", "kind", "status"].contains(&key)
            }
            _ => false,
        }
    }

    /// The stored item that a sent one became. Admission and merging add items; a feature gate removes them.
    fn counterpart(&mut self, items: &[Value], index: usize, kept: &[Value]) -> Option<usize> {
        let item = &items[index];
        let mut in_place = std::iter::once(index).filter(|index| *index < kept.len());
        let mut candidates = in_place.clone().chain(0..kept.len());
        let found = match &item["name"] {
            name @ Value::String(_) => candidates.find(|at| kept[*at]["name"] == *name),
            _ if items.len() == kept.len() => Some(index),
            _ => candidates.find(|at| holds(&kept[*at], item)),
        };
        found.or_else(|| in_place.next_back().filter(|_| kept.len() >= items.len()))
    }

    fn absent(&self, sent: &Value) -> Option<How> {
        // A custom resource is stored as it comes, but for its metadata.
        let omits_zeros = self.built_in || self.sent.keys().any(|key| key == "metadata");
        if sent.is_null() {
            None
        } else if !omits_zeros || !is_zero(sent) {
            Some(How::Absent)
        } else {
            non_zero(sent).map(|trial| How::Doubtful { pointer: self.stored.pointer(), trial })
        }
    }

    /// Other values have spellings that servers normalise: quantities, durations, addresses, base64.
    fn was_replaced(&self, sent: &Value, stored: &Value) -> bool {
        let is_choice = |word: &str| word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic);
        let is_free_text = matches!(self.sent.keys().next(), Some("data" | "metadata"));
        match (sent, stored) {
            _ if sent == stored || is_free_text => false,
            (Value::Bool(_), _) => true,
            // To a built-in kind, 0 is as good as unset, and asks for the default.
            (Value::Number(_), Value::Number(_)) => {
                sent.as_f64() != stored.as_f64() && !(self.built_in && is_zero(sent))
            }
            _ => is_choice(text(sent)) && is_choice(text(stored)),
        }
    }
}

/// Whether every value of `sent` that `stored` has is the same there, and there is at least one.
fn holds(stored: &Value, sent: &Value) -> bool {
    let Value::Object(fields) = sent else { return stored == sent };
    let shared: Vec<_> = fields.iter().filter(|(key, value)| !is_zero(value) && !stored[key].is_null()).collect();
    !shared.is_empty() && shared.iter().all(|(key, value)| holds(&stored[key], value))
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(on) => !on,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}

/// A value of the same shape that is not omitted. There is none for nulls and empty collections.
fn non_zero(zero: &Value) -> Option<Value> {
    match zero {
        Value::Null | Value::Array(_) => None,
        Value::Bool(_) => Some(true.into()),
        Value::Number(_) => Some(1.into()),
        Value::String(_) => Some("x".into()),
        Value::Object(fields) => {
            let filled = fields.iter().filter_map(|(key, value)| Some((key.clone(), non_zero(value)?)));
            Some(Value::Object(filled.collect())).filter(|filled| !is_zero(filled))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lost(sent: Value, stored: Value) -> Vec<String> {
        losses(&sent, &stored, true).iter().map(|loss| loss.field.to_string()).collect()
    }

    #[test]
    fn what_the_server_adds_omits_or_respells_is_no_loss() {
        let sent = json!({"kind": "Secret", "stringData": {"a": "b"}, "status": {"ready": true},
            "metadata": {"namespace": "x", "creationTimestamp": null, "labels": {}},
            "spec": {"cpu": 0.5, "memory": "1024Mi", "port": 0, "args": [], "note": null, "empty": {"inner": {}},
                "tolerations": [{"key": "mine", "value": "v"}],
                "volumeClaimTemplates": [{"kind": "PersistentVolumeClaim", "spec": {}}]}});
        let stored = json!({"kind": "Secret", "metadata": {}, "spec": {"cpu": "500m", "memory": "1Gi", "port": 80,
            "tolerations": [{"key": "added"}, {"key": "mine", "value": "v", "effect": "Default"}],
            "volumeClaimTemplates": [{"spec": {}}]}});
        assert_eq!(lost(sent, stored), [""; 0]);
    }

    #[test]
    fn a_loss_is_named_at_its_top_and_by_its_place_in_the_manifest() {
        let sent = json!({"policy": {"a": 1, "b": 2}, "procMount": "Unmasked", "families": ["IPv4", "IPv6"],
            "ports": [{"name": "gone"}, {"name": "a", "appProtocol": "http"}], "plain": [{"a": 1, "b": 2}]});
        let stored =
            json!({"procMount": "Default", "families": ["IPv4"], "ports": [{"name": "a"}], "plain": [{"a": 1}]});
        let expected = ["policy", "procMount", "families[1]", "ports[0]", "ports[1].appProtocol", "plain[0].b"];
        assert_eq!(lost(sent, stored), expected);
    }

    #[test]
    fn a_number_or_a_switch_that_comes_back_as_another_is_a_loss() {
        let sent = json!({"grace": -1, "same": 2, "unset": 0, "off": false, "cpu": 1});
        let stored = json!({"grace": 1, "same": 2.0, "unset": 10, "off": true, "cpu": "1"});
        assert_eq!(lost(sent, stored), ["grace", "off"]);
    }

    #[test]
    fn a_missing_zero_is_doubtful_in_a_built_in_kind_and_lost_in_a_custom_one() {
        let sent = json!({"items": [{"name": "a", "context": {"hostUsers": false, "list": []}}]});
        let stored = json!({"items": [{"name": "added"}, {"name": "a"}]});
        let doubt = How::Doubtful { pointer: "/items/1/context".into(), trial: json!({"hostUsers": true}) };
        assert_eq!(losses(&sent, &stored, true), [Loss { field: Field::parse("items[0].context"), how: doubt }]);
        assert_eq!(losses(&sent, &stored, false)[0].how, How::Absent);
    }
}
