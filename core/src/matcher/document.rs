//! One document of an `assert`, and how the objects that it selects stand against it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;

use super::{Difference, Expression, Lists, Matcher, Schema, Stop};
use crate::diagnostic::InputError;
use crate::judge::Failure;
use crate::object;
use crate::query::Query;
use crate::redact::MASK;
use crate::report::text::some_of;
use crate::yaml::Node;

const SHOWN: usize = 20;

/// What the step asks beside its documents.
#[derive(Clone, Default)]
pub struct Rules {
    pub lists: Lists,
    pub count: Option<u32>,
    pub cel: Arc<Vec<Expression>>,
}

pub struct Document {
    pub expected: Value,
    pub query: Query,
    place: String,
    rules: Rules,
    matcher: Matcher,
}

enum Judgement {
    Matches,
    Differs(Vec<Difference>),
    /// An expression could not be evaluated.
    Undecided(String),
}

/// The judgement of each object, so that a change costs the same however many there are.
#[derive(Default)]
pub struct Tally {
    /// By namespace and `Kind/name`.
    objects: BTreeMap<(String, String), Judgement>,
    matching: usize,
    undecided: usize,
}

impl Document {
    pub fn read(node: &Node, namespace: &str, rules: Rules) -> Result<Self, InputError> {
        if let Some(repeated) = node.repeated_key() {
            return Err(repeated);
        }
        let mut expected = node.to_json()?;
        drop_empty_timestamps(&mut expected);
        // These are always text, so `canary: true` means "true".
        for field in ["labels", "annotations"] {
            let entries =
                node.get("metadata").and_then(|metadata| metadata.get(field)).into_iter().flat_map(Node::entries);
            for (key, spelt) in entries.filter_map(|(key, _, value)| Some((key, value.text()?))) {
                if let Some(value) = expected["metadata"][field].get_mut(key).filter(|value| !value.is_null()) {
                    *value = spelt.into();
                }
            }
        }
        if !expected["metadata"]["name"].is_null() && object::name(&expected).is_empty() {
            return Err(node.span.error("`metadata.name` must be text that is not empty"));
        }
        if object::is_built_in(object::api_version(&expected)) && object::name(&expected).contains('*') {
            return Err(node.span.error("`metadata.name` is not a pattern; select by labels, or use `cel`"));
        }
        let query = Query { selector: selector(&expected), ..Query::of(&expected, namespace) };
        let matcher = Matcher { lists: rules.lists, ..Matcher::default() };
        Ok(Self { expected, query, place: node.span.to_string(), rules, matcher })
    }

    /// Whether its judgements cannot be trusted before [`Self::learn`].
    pub fn needs_schema(&self) -> bool {
        self.matcher.quantities.is_none()
            && (self.rules.count == Some(0) || self.matcher.lacked_schema.load(Ordering::Relaxed))
    }

    /// Takes in the server's schema of the kind, if it has one. Fails if that makes a check of absence one that holds
    /// whatever the cluster does.
    pub fn learn(&mut self, schema: Option<&Schema>) -> Result<(), Failure> {
        let inspection = schema.map(|schema| schema.inspect(&self.expected)).unwrap_or_default();
        self.matcher.quantities = Some(inspection.quantities);
        match inspection.impossible.filter(|_| self.rules.count == Some(0)) {
            Some(why) => Err(Failure::untried(format!(
                "`count: 0` cannot fail, since no {} on this version can match {}: {why}",
                object::kind(&self.expected),
                self.place
            ))),
            None => Ok(()),
        }
    }

    fn judge(&self, object: &Value, stop: &Stop) -> Judgement {
        let mut differences = self.matcher.differences(&self.expected, object);
        // Manifests often give a cluster-scoped object a namespace, which the server drops.
        differences.retain(|each| each.path != "metadata.namespace" || !object::namespace(object).is_empty());
        if object::kind(object) == "Secret" {
            let secret = differences.iter_mut().filter(|each| each.path.starts_with("data"));
            let sides = secret.flat_map(|each| [&mut each.expected, &mut each.seen]);
            sides.filter(|side| !side.starts_with('(')).for_each(|side| *side = MASK.into());
        }
        let fields_match = differences.is_empty();
        for expression in self.rules.cel.iter() {
            let path = format!("cel `{}`", expression.source);
            let seen = match expression.is_true_of(object, stop) {
                Ok(true) => continue,
                Ok(false) => "false".into(),
                // An expression that cannot be evaluated must not help a count to come out right.
                Err(cause) if fields_match && (self.rules.count.is_some() || stop()) => {
                    return Judgement::Undecided(format!("{path} fails on {}: {cause}", object::title(object)));
                }
                Err(cause) => cause,
            };
            differences.push(Difference { path, expected: "true".into(), seen });
        }
        differences.truncate(SHOWN);
        if differences.is_empty() { Judgement::Matches } else { Judgement::Differs(differences) }
    }
}

/// kubectl writes `creationTimestamp: null` into what it generates, and every stored object has one.
fn drop_empty_timestamps(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_timestamps),
        Value::Object(fields) => {
            if let Some(Value::Object(metadata)) = fields.get_mut("metadata")
                && metadata.get("creationTimestamp") == Some(&Value::Null)
            {
                metadata.shift_remove("creationTimestamp");
                if metadata.is_empty() {
                    fields.shift_remove("metadata");
                }
            }
            fields.values_mut().for_each(drop_empty_timestamps);
        }
        _ => {}
    }
}

/// The labels of a document without a name.
fn selector(expected: &Value) -> String {
    let labels = expected["metadata"]["labels"].as_object().filter(|_| object::name(expected).is_empty());
    let term = |(key, value): (&String, &Value)| match value {
        Value::Null => format!("!{key}"),
        Value::String(text) => format!("{key}={text}"),
        other => format!("{key}={other}"),
    };
    labels.into_iter().flatten().map(term).collect::<Vec<_>>().join(",")
}

fn key(object: &Value) -> (String, String) {
    (object::namespace(object).into(), object::title(object))
}

impl Tally {
    /// Judges an object that is new or has changed.
    pub fn update(&mut self, document: &Document, object: &Value, stop: &Stop) {
        self.remove(object);
        let judgement = document.judge(object, stop);
        self.matching += usize::from(matches!(judgement, Judgement::Matches));
        self.undecided += usize::from(matches!(judgement, Judgement::Undecided(_)));
        self.objects.insert(key(object), judgement);
    }

    pub fn remove(&mut self, object: &Value) {
        match self.objects.remove(&key(object)) {
            Some(Judgement::Matches) => self.matching -= 1,
            Some(Judgement::Undecided(_)) => self.undecided -= 1,
            Some(Judgement::Differs(_)) | None => {}
        }
    }

    pub fn satisfies(&self, document: &Document) -> bool {
        let has_enough = document.rules.count.map_or(self.matching > 0, |count| self.matching == count as usize);
        has_enough && self.undecided == 0 && !document.needs_schema()
    }

    /// An object, and a field of it, that fails to match only because it lacks fields whose value would be empty.
    pub fn lacking_only_empty_values(&self) -> Option<(&str, &str)> {
        let is_omitted = |it: &Difference| {
            it.seen == super::shown(&Value::Null) && ["false", "0", "\"\""].contains(&it.expected.as_str())
        };
        self.objects.iter().find_map(|((_, title), judgement)| match judgement {
            Judgement::Differs(all) if all.iter().all(is_omitted) => Some((title.as_str(), all.first()?.path.as_str())),
            _ => None,
        })
    }

    /// Why it does not satisfy the document.
    pub fn failure(&self, document: &Document) -> Failure {
        let mut matching = Vec::new();
        let mut others = Vec::new();
        for ((_, title), judgement) in &self.objects {
            match judgement {
                Judgement::Matches => matching.push(title.clone()),
                Judgement::Differs(differences) => others.push((title, differences)),
                Judgement::Undecided(why) => return Failure::untried(why),
            }
        }
        let query = &document.query;
        let found = matching.len();
        let nearest = others.into_iter().min_by_key(|(_, differences)| differences.len());
        let message = match (document.rules.count.map(|count| count as usize), nearest) {
            (Some(count), _) if count < found => {
                let titles = some_of(matching, SHOWN, ", ");
                return Failure::new(format!("expected {count} of {query}, but {found} match: {titles}"))
                    .saying(&titles);
            }
            (Some(count), _) => format!("expected {count} of {query}, but {found} match"),
            (None, None) => format!("{query} does not exist"),
            (None, Some((title, _))) if query.name.is_empty() => format!("no {query} matches; the nearest is {title}"),
            (None, Some((_, differences))) => format!("{query} differs at {}", differences[0].path),
        };
        let Some((title, differences)) = nearest else {
            return if self.objects.is_empty() { Failure::absent(message) } else { Failure::new(message) };
        };
        let lines: Vec<String> = differences.iter().map(Difference::to_string).collect();
        // The place of an expression is the expectation itself.
        let said =
            differences.iter().filter(|it| !it.path.starts_with("cel `")).map(|it| format!("{}: {}", it.path, it.seen));
        let diff = format!("{title} against {}\n{}", document.place, lines.join("\n"));
        Failure { diff, said: said.collect(), ..Failure::new(message) }
    }
}
