//! Keeping secrets out of everything that is shown or stored.
//!
//! A value is secret if its name says so, or if it is bound for a Secret. Both are learnt from the input, before
//! anything runs; what a cluster stores later is learnt too.

mod commands;
mod names;
pub(crate) mod search;
mod spellings;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;

pub use self::names::is_secret_name;
use crate::object::{self, LAST_APPLIED, text};

pub const MASK: &str = "[redacted]";
/// Stands for a folder that is gone when the run has ended.
const TEMPORARY: &str = "[temporary]";
/// Shorter values are masked inside Secrets only: everywhere else they would shred the text and hide nothing.
const SHORTEST: usize = 4;
/// The values of switches, and words that every message about a Secret has.
const SETTINGS: [&str; 14] = [
    "true", "false", "null", "none", "yes", "no", "on", "off", "enabled", "disabled", "auto", "password", "token",
    "secret",
];

/// Every secret that this process has met. Error messages and the verbose log pass through it.
pub static KNOWN: LazyLock<Redactor> = LazyLock::new(Redactor::default);

/// A variable of a scenario or a shell, or a value of a chart.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$\{([\w-]+)|\$(\w+)|\.Values\.([\w.]+)").expect("the pattern is valid"));
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\$\{.*\}$|^\$\(|^\{\{|^\$[A-Z_][A-Z0-9_]*$").expect("the pattern is valid"));

#[derive(Default)]
pub struct Redactor {
    learnt: Mutex<Learnt>,
    /// Whether [`KNOWN`] is told what this one learns.
    is_of_a_cell: bool,
}

#[derive(Default)]
struct Learnt {
    /// Each value, in each spelling that it may turn up in.
    spellings: BTreeMap<String, Reach>,
    /// None when it has to be built again.
    searcher: Option<AhoCorasick>,
    /// The names of the variables and chart values that are bound for a Secret.
    bound: BTreeSet<String>,
    temporary_paths: Option<Regex>,
}

/// One cell's password may be the name of another cell's test, which has to read the same on every version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    OneCell,
    EveryCell,
}

/// Whether it only stands for a value, as a variable does.
pub(crate) fn is_placeholder(value: &str) -> bool {
    PLACEHOLDER.is_match(value)
}

fn is_setting(value: &str) -> bool {
    SETTINGS.iter().any(|setting| setting.eq_ignore_ascii_case(value.trim()))
}

impl Redactor {
    /// One that starts with what [`KNOWN`] has been taught itself, such as the secrets on the command line.
    pub fn of_a_cell() -> Self {
        let mut spellings = KNOWN.learnt.lock().spellings.clone();
        spellings.retain(|_, reach| *reach == Reach::EveryCell);
        Self { learnt: Mutex::new(Learnt { spellings, ..Learnt::default() }), is_of_a_cell: true }
    }

    /// Learns a value and the credentials inside it.
    pub fn learn(&self, value: &str) {
        if self.learn_whole(value) {
            for inner in spellings::inner_secrets(value) {
                self.learn_whole(&inner);
            }
        }
    }

    /// Returns whether it is new.
    fn learn_whole(&self, value: &str) -> bool {
        if value.trim().len() < SHORTEST || is_setting(value) || value == MASK {
            return false;
        }
        let spellings = spellings::of(value);
        if self.is_of_a_cell {
            KNOWN.add(spellings.clone(), Reach::OneCell);
        }
        self.add(spellings, Reach::EveryCell)
    }

    /// Returns whether any is new.
    fn add(&self, spellings: Vec<String>, reach: Reach) -> bool {
        let mut learnt = self.learnt.lock();
        let before = learnt.spellings.len();
        for spelling in spellings {
            let known = learnt.spellings.entry(spelling).or_insert(reach);
            *known = reach.max(*known);
        }
        let is_new = learnt.spellings.len() > before;
        if is_new {
            learnt.searcher = None;
        }
        is_new
    }

    /// Learns values as they were written. The variables in them are secret too.
    fn learn_written(&self, values: Vec<String>) {
        for value in values {
            if value.contains('$') || value.contains(".Values.") {
                let references =
                    REFERENCE.captures_iter(&value).filter_map(|found| found.iter().skip(1).flatten().next());
                self.learnt.lock().bound.extend(references.map(|name| names::essence(name.as_str())));
            }
            if !is_placeholder(&value) {
                self.learn(&value);
            }
        }
    }

    /// Learns a value if its name says that it is secret, or if that name is bound for a Secret.
    pub fn learn_named(&self, name: &str, value: &str) {
        let is_bound = self.learnt.lock().bound.contains(&names::essence(name));
        if is_bound || is_secret_name(name) {
            self.learn_written(vec![value.into()]);
        } else if value.contains("://") {
            self.learn_word(value);
        }
    }

    /// Learns the secrets in one word of a command, such as `--set=password=x` or `password=x`.
    pub fn learn_word(&self, word: &str) {
        self.learn_words(&[word]);
    }

    /// The same for all its words, where a flag may name the next.
    pub fn learn_words<S: AsRef<str>>(&self, words: &[S]) {
        self.learn_written(search::in_words(words));
    }

    /// Learns the secrets in shell text or in a file, which need not parse.
    pub fn learn_text(&self, text: &str) {
        self.learn_written(search::in_text(text));
    }

    /// Learns the secrets anywhere in a document, such as a step or a chart's values.
    pub fn learn_tree(&self, tree: &Value) {
        self.learn_written(search::in_tree(tree));
    }

    /// Learns a Secret's values, and the secrets in any other object's `env`, commands and fields.
    pub fn learn_object(&self, object: &Value) {
        if is_secret(object) { self.learn_data(object) } else { self.learn_tree(object) }
    }

    /// Learns the values in a Secret, or in a patch for one.
    pub fn learn_data(&self, secret: &Value) {
        for value in search::in_secret(secret) {
            self.learn(&value);
        }
    }

    pub fn learn_kubeconfig(&self, kubeconfig: &Value) {
        for user in object::list(&kubeconfig["users"]) {
            for key in ["token", "password", "client-key-data"] {
                self.learn(text(&user["user"][key]));
            }
        }
    }

    /// Learns all that another has learnt.
    pub fn absorb(&self, other: &Self) {
        let theirs = other.learnt.lock().spellings.keys().cloned().collect();
        self.add(theirs, Reach::EveryCell);
    }

    /// Leaves the run's temporary folder out of texts too, with the random names of the folders inside it.
    pub fn hide_folder(&self, folder: &Path) {
        let random = r"(/[a-z-]+-[A-Za-z0-9]{6}(?-u:\b))?(/\.tmp[A-Za-z0-9]{6})*";
        let pattern = regex::escape(&folder.to_string_lossy()) + random;
        self.learnt.lock().temporary_paths = Regex::new(&pattern).ok();
    }

    /// Where the text has a secret.
    fn places(&self, text: &str) -> Vec<Range<usize>> {
        let learnt = &mut *self.learnt.lock();
        if learnt.searcher.is_none() {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::NoncontiguousNFA));
            learnt.searcher = builder.build(learnt.spellings.keys()).ok();
        }
        match &learnt.searcher {
            Some(searcher) => searcher.find_iter(text).map(|found| found.range()).collect(),
            // With no way to search, none of it is safe.
            None => std::iter::once(0..text.len()).collect(),
        }
    }

    pub fn redact(&self, text: &str) -> String {
        // First, since an excerpt is told by the part of a secret that it has.
        let text = spellings::without_excerpts(text, &self.learnt.lock().spellings);
        let mut text = spellings::without_printed_secrets(text);
        if let Some(paths) = &self.learnt.lock().temporary_paths {
            text = paths.replace_all(&text, TEMPORARY).into();
        }
        let (mut masked, mut done) = (String::new(), 0);
        for place in self.places(&text) {
            masked.extend([&text[done..place.start], MASK]);
            done = place.end;
        }
        masked += &text[done..];
        let masked = spellings::without_cut_values(masked, &self.learnt.lock().spellings);
        spellings::without_credentials(masked)
    }

    /// Redacts every text in a document, before YAML's quoting and folding can disguise a secret.
    pub fn redact_tree(&self, tree: &mut Value) {
        match tree {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_tree(item)),
            Value::Object(fields) => {
                // However short it is.
                let is_secret_entry = fields.get("name").and_then(Value::as_str).is_some_and(is_secret_name);
                for (key, field) in fields {
                    match field.as_str() {
                        Some(text) if is_secret_entry && key == "value" && !is_setting(text) => *field = MASK.into(),
                        _ => self.redact_tree(field),
                    }
                }
            }
            _ => {}
        }
    }
}

fn is_secret(object: &Value) -> bool {
    object::kind(object) == "Secret" && object::api_version(object) == "v1"
}

/// Replaces every value in a Secret, however short.
pub fn mask(object: &mut Value) {
    if !is_secret(object) {
        return;
    }
    for field in ["data", "stringData"] {
        for (_, value) in object.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
            *value = MASK.into();
        }
    }
    let annotations = object.pointer_mut("/metadata/annotations");
    if let Some(applied) = annotations.and_then(|annotations| annotations.get_mut(LAST_APPLIED)) {
        *applied = MASK.into();
    }
}

#[cfg(test)]
mod tests;
