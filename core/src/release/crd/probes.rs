//! From the difference between two CRDs to the objects that may show it.

use serde_json::{Map, Value, json};

use super::definition::{DefinedVersion, Definition, IDENTITY, UNNAMED};
use super::hints::Hints;
use super::maker::{Goal, Interest, MAP_KEY, Maker};
use super::schema::{self, EMBEDDED, INT_OR_STRING, KEEPS_UNKNOWN, LIST_KEYS, LIST_TYPE, RULES};
use super::schema::{child, part_at, with_defaults};
use crate::object::{self, list, text};
use crate::release::{Field, Segment};

/// The keywords that constrain a value, grouped with those that they depend on.
const CONSTRAINTS: [&[&str]; 18] = [
    &["type", INT_OR_STRING],
    &["enum"],
    &["pattern"],
    &["format"],
    &["minimum", "exclusiveMinimum"],
    &["maximum", "exclusiveMaximum"],
    &["multipleOf"],
    &["minLength"],
    &["maxLength"],
    &["minItems"],
    &["maxItems"],
    &["minProperties"],
    &["maxProperties"],
    &[LIST_TYPE, LIST_KEYS],
    &["allOf"],
    &["anyOf"],
    &["oneOf"],
    &["not"],
];
/// How many objects are stored for a constraint that only the server can judge.
const MOST_UNSURE: usize = 8;
/// How many of a version's samples are stored as they are, and how many are varied for each change.
const MOST_SAMPLES: usize = 10;
const MOST_MODELS: usize = 2;
const MOST_EDITS: usize = 4;

/// The objects for one change.
pub struct Probe {
    /// The version in which they are read and written after the upgrade.
    pub version: String,
    /// What has changed. It is empty if that is the version as a whole.
    pub field: Field,
    /// The old CRD is expected to accept them. There are none if none could be made.
    pub objects: Vec<Value>,
}

/// What the new schema does that the old one did not, at one place.
struct Change<'s> {
    path: Vec<Segment>,
    old: &'s Value,
    effect: Effect<'s>,
}

enum Effect<'s> {
    /// It has no place for the field.
    Prunes,
    /// It no longer keeps the fields that it does not describe. Only a sample can say which those are.
    Closes,
    /// `demand` is a schema of one new constraint.
    Demands { new: &'s Value, demand: Value },
}

/// What to store under the old CRD. `samples` are objects of its kind. Unless `can_convert`, all objects are of the
/// storage version.
pub fn probes(old: &Definition, new: &Definition, samples: &[&Value], can_convert: bool) -> Vec<Probe> {
    let maker = Maker::default();
    let mut probes = Vec::new();
    for version in old.versions.iter().filter(|version| version.is_served) {
        let stored_as = if can_convert { version } else { old.storage().unwrap_or(version) };
        let samples = samples_of(stored_as, samples);
        let whole = |objects| Probe { version: version.name.clone(), field: Field::default(), objects };
        let Some(successor) = new.served(&version.name) else {
            probes.push(whole(plain_object(stored_as).into_iter().chain(samples).collect()));
            continue;
        };
        let changes = changes_of(version, successor, new);
        let mut own = Vec::new();
        for change in changes.iter().filter(|change| !matches!(change.effect, Effect::Closes)) {
            if let Some(objects) = objects_for(&maker, &version.schema, change, &samples) {
                own.push(Probe { field: Field(change.path.clone()), ..whole(objects) });
            }
        }
        if stored_as.name != version.name {
            probes.extend((!own.is_empty()).then(|| whole(Vec::new())));
            continue;
        }
        probes.extend(own);
        if !samples.is_empty() && (!changes.is_empty() || old.keeps_unknown_fields != new.keeps_unknown_fields) {
            probes.push(whole(samples));
        }
    }
    for (number, object) in (1..).zip(probes.iter_mut().flat_map(|probe| &mut probe.objects)) {
        // A schema may insist on a name.
        if object::name(object) == UNNAMED {
            object["metadata"]["name"] = format!("kubematrix-{number:04}").into();
        }
    }
    probes
}

/// The places, each with its version, that took any field and now take only some. Nothing says which others users have.
pub fn closed_places(old: &Definition, new: &Definition) -> Vec<(String, Field)> {
    let mut places = Vec::new();
    for version in old.versions.iter().filter(|version| version.is_served && !new.keeps_unknown_fields) {
        let Some(successor) = new.served(&version.name) else { continue };
        let changes = changes_of(version, successor, new);
        for change in changes.iter().filter(|change| matches!(change.effect, Effect::Closes)) {
            let entry = [&change.path[..], &[Segment::Key(MAP_KEY.into())]].concat();
            let is_tried = changes.iter().any(|other| other.path == entry);
            if !is_tried && change.path.first() != Some(&Segment::Key("status".into())) {
                places.push((version.name.clone(), Field(change.path.clone())));
            }
        }
    }
    places
}

/// Copies that have nothing but their content, and no status.
fn samples_of(version: &DefinedVersion, samples: &[&Value]) -> Vec<Value> {
    let api_version = &version.schema["properties"]["apiVersion"]["enum"][0];
    let mut copies = Vec::new();
    for sample in samples.iter().filter(|sample| sample["apiVersion"] == *api_version) {
        let mut copy = (*sample).clone();
        copy["metadata"] = json!({"name": UNNAMED});
        schema::put(&mut copy, &Segment::Key("status".into()), None);
        if copies.len() < MOST_SAMPLES && !copies.contains(&copy) {
            copies.push(copy);
        }
    }
    copies
}

/// The least object that a version is likely to accept, with a `spec` if it has one.
pub fn plain_object(version: &DefinedVersion) -> Option<Value> {
    let maker = Maker::default();
    let spec = Segment::Key("spec".into());
    match child(&version.schema, &spec).and_then(|schema| maker.valid(schema)) {
        Some(content) => maker.around(&version.schema, None, &[spec], &content),
        None => maker.valid(&version.schema),
    }
}

fn changes_of<'s>(version: &'s DefinedVersion, successor: &'s DefinedVersion, new: &'s Definition) -> Vec<Change<'s>> {
    let mut changes = Vec::new();
    compare(&version.schema, &successor.schema, &[], &mut changes);
    // With no webhook to convert it, a write is pruned by the schema of the storage version too.
    if let Some(storage) = new.storage().filter(|it| it.name != successor.name && !new.has_conversion_webhook) {
        let mut in_storage = Vec::new();
        compare(&version.schema, &storage.schema, &[], &mut in_storage);
        changes.extend(in_storage.into_iter().filter(|change| matches!(change.effect, Effect::Prunes)));
    }
    // An operator writes the status anew, so nothing of the user's is lost with it.
    let matters = |path: &[Segment]| !new.keeps_unknown_fields && path[0] != Segment::Key("status".into());
    changes.retain(|change| !matches!(change.effect, Effect::Prunes) || matters(&change.path));
    changes
}

/// Only what the old schema describes is compared. What else it let through is known from samples alone.
fn compare<'s>(old: &'s Value, new: &'s Value, path: &[Segment], changes: &mut Vec<Change<'s>>) {
    for demand in demands(old, new) {
        changes.push(Change { path: path.into(), old, effect: Effect::Demands { new, demand } });
    }
    if old["type"].is_string() && new["type"].is_string() && old["type"] != new["type"] {
        return;
    }
    if schema::is_open(old) && !schema::is_open(new) {
        changes.push(Change { path: path.into(), old, effect: Effect::Closes });
    }
    let is_whole_object = path.is_empty() || new[EMBEDDED] == true;
    let mut segments: Vec<Segment> = schema::properties(old).map(|(name, _)| Segment::Key(name.clone())).collect();
    segments.extend([Segment::Key(MAP_KEY.into()), Segment::Index(0)]);
    for segment in segments {
        let is_identity = matches!(&segment, Segment::Key(key) if is_whole_object && IDENTITY.contains(&key.as_str()));
        let is_kept = is_identity || schema::is_open(new) || segment == Segment::Index(0);
        let (old_child, new_child) = (child(old, &segment), child(new, &segment));
        // Where the content was free and is still not described, all of it goes.
        let was_free = old[KEEPS_UNKNOWN] == true && new["properties"].is_null() && !old["items"].is_object();
        let path = [path, &[segment]].concat();
        match (old_child, new_child) {
            (Some(old), Some(new)) => compare(old, new, &path, changes),
            (Some(old), None) if !is_kept => changes.push(Change { path, old, effect: Effect::Prunes }),
            (None, None) if was_free && !is_kept => {
                changes.push(Change { path, old: &Value::Null, effect: Effect::Prunes });
            }
            _ => {}
        }
    }
}

/// Each constraint that the new schema has and the old one has not, as a schema of its own.
fn demands(old: &Value, new: &Value) -> Vec<Value> {
    let mut demands = Vec::new();
    for keywords in CONSTRAINTS.iter().filter(|keywords| keywords.iter().any(|keyword| old[keyword] != new[keyword])) {
        let mut demand = Map::new();
        for keyword in keywords.iter().filter(|keyword| !new[keyword].is_null()) {
            demand.insert((*keyword).into(), new[keyword].clone());
        }
        if !demand.is_empty() {
            demands.push(demand.into());
        }
    }
    for name in list(&new["required"]) {
        if !list(&old["required"]).contains(name) {
            demands.push(json!({"required": [name]}));
        }
    }
    for rule in schema::rules(new).filter(|rule| !schema::rules(old).any(|known| known == *rule)) {
        demands.push(json!({RULES: [{"rule": rule}]}));
    }
    demands
}

/// None if the change leaves every old value valid, as far as can be seen.
fn objects_for<'s>(maker: &Maker<'s>, root: &'s Value, change: &Change<'s>, samples: &[Value]) -> Option<Vec<Value>> {
    let mut objects = Vec::new();
    let mut is_harmless = true;
    // Where a webhook or a rule refuses what is made up, a sample may still get in.
    for model in [None].into_iter().chain(samples.iter().take(MOST_MODELS).map(Some)) {
        let Some(contents) = contents_for(maker, change, model.and_then(|it| part_at(it, &change.path))) else {
            continue;
        };
        is_harmless = false;
        for content in contents {
            objects.extend(maker.around(root, model, &change.path, &content));
        }
    }
    (!is_harmless).then_some(objects)
}

/// The values at the change's place that the old schema takes and the new one may not. None if there is no such value.
fn contents_for<'s>(maker: &Maker<'s>, change: &Change<'s>, model: Option<&Value>) -> Option<Vec<Value>> {
    let old = change.old;
    let plain = model.cloned().or_else(|| maker.valid(old));
    let (Effect::Demands { new, demand }, Some(plain)) = (&change.effect, &plain) else {
        return Some(plain.into_iter().collect());
    };
    let interest = |value: &Value| {
        let fit = maker.validator.fit(demand, &with_defaults(new, &with_defaults(old, value)));
        match (fit.broken, fit.is_unsure) {
            (0, false) => Interest::No,
            (0, true) => Interest::Perhaps,
            _ => Interest::Yes,
        }
    };
    let hints = Hints::of_demand(demand);
    let mut starts = vec![plain.clone()];
    if model.is_none() {
        starts.extend(maker.choices(old, &hints));
    }
    let found = maker.search(old, starts, &Goal { interest: &interest, hints: &hints, most_unsure: MOST_UNSURE });
    (!found.values.is_empty() || found.is_cut_short).then_some(found.values)
}

/// Copies of an object, each with one valid change beside a field, the nearest first.
///
/// A server that ratchets validates only what a write changes, so it takes such a write to meet the field at all.
pub fn edits_beside(version: &DefinedVersion, object: &Value, field: &Field) -> Vec<Value> {
    let maker = Maker::default();
    let mut edited = Vec::new();
    for depth in (0..=field.0.len()).rev() {
        let (path, below) = field.0.split_at(depth);
        let parent = path.iter().try_fold(&version.schema, child);
        let (Some(parent), Some(Value::Object(fields))) = (parent, part_at(object, path)) else { continue };
        let mut neighbours: Vec<_> = schema::properties(parent).collect();
        neighbours.retain(|(name, _)| below.first() != Some(&Segment::Key((*name).clone())));
        neighbours.retain(|(name, _)| depth > 0 || !(IDENTITY.contains(&name.as_str()) || *name == "status"));
        neighbours.sort_by_key(|(_, schema)| matches!(text(&schema["type"]), "object" | "array"));
        for (name, schema) in neighbours.into_iter().take(MOST_EDITS / 2) {
            let choices = maker.valid_choices(schema, &Hints::default());
            let other = choices.into_iter().find(|choice| fields.get(name) != Some(choice));
            let mut copy = object.clone();
            if let (Some(other), Some(parent)) = (other, copy.pointer_mut(&Field(path.into()).pointer())) {
                parent[name] = other;
                edited.push(copy);
            }
        }
    }
    edited.truncate(MOST_EDITS);
    edited
}
