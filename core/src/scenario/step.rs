//! One step, compiled: a verb, its options and its condition.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Namespace;
use super::verbs::{Action, Verb};
use super::{Cases, Expect, Late, Name, Seconds, Situation, Text, Truth, Vars, When};
use crate::diagnostic::{InputError, Source, Span};
use crate::yaml::{self, Kind, Node};

const TITLE_WIDTH: usize = 72;

pub struct Step {
    pub span: Span,
    pub verb: Verb,
    /// The step's `name` and its verb's value, from which its title is made.
    naming: Node,
    /// None if the step's condition cannot hold where it was compiled for.
    body: Option<Body>,
}

/// What a step does if it runs.
pub struct Body {
    pub(super) when: When,
    /// The variables that each get a free port before the step runs.
    pub ports: Vec<Name>,
    pub options: Options,
    verb: Verb,
    /// It is late as a whole only if a switch, such as `mode`, comes from a captured variable.
    pub(super) action: Late<Action>,
    pub(super) included: Option<Included>,
}

/// The steps of an `include`, and the text that they were compiled from.
pub(super) struct Included {
    pub source: Arc<Source>,
    pub steps: Arc<[Step]>,
}

/// The options that every verb takes.
pub struct Options {
    pub timeout: Late<Option<Seconds>>,
    pub expect: Cases<Expect>,
    pub namespace: Late<Option<Namespace>>,
    pub retry: Late<bool>,
}

/// The keys that every verb takes, as they are written.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct CommonKeys {
    /// The name by which reports and other steps know the step.
    #[serde(rename = "name")]
    _name: Late<Option<String>>,
    /// The step runs only if this condition holds.
    #[serde(rename = "when")]
    #[schemars(with = "Option<When>")]
    _when: Option<Node>,
    /// How long the step may take, such as `90s` or `3m`. The default is the scenario's `stepTimeout`.
    timeout: Late<Option<Seconds>>,
    /// What the step must come to. Of a list, the first entry whose `when` holds applies.
    #[schemars(with = "Vec<Expect>")]
    expect: Option<Node>,
    /// The step's default namespace, in place of the scenario's own.
    #[schemars(with = "Option<String>")]
    namespace: Late<Option<Namespace>>,
    /// `true` repeats the step until `expect` is met or its time is up.
    retry: Late<bool>,
}

impl Step {
    /// `written` is the step with its variables expanded, if it has a body.
    pub(super) fn new(verb: Verb, written: &Node, body: Option<Body>) -> Self {
        let naming = written.with_keys(|key| key == "name" || key == verb.key());
        Self { span: written.span.clone(), verb, naming, body }
    }

    /// What the step does, or none if its condition is false.
    pub fn body(&self, situation: Situation, vars: &Vars) -> Result<Option<&Body>, InputError> {
        let Some(body) = &self.body else { return Ok(None) };
        Ok((body.when.truth(situation, vars)? != Truth::No).then_some(body))
    }

    /// Its `name`, or else its verb and what that acts on.
    pub fn title(&self, vars: &Vars) -> String {
        title(self.verb, vars.complete(&self.naming).as_ref().unwrap_or(&self.naming))
    }
}

pub(super) fn title(verb: Verb, step: &Node) -> String {
    if let Some(name) = step.get("name").and_then(Node::spelling) {
        return name.into();
    }
    let brief = |item: &Node| match item.spelling() {
        Some(text) => text.trim().lines().next().unwrap_or_default().to_owned(),
        None => {
            let parts = [item.get("kind"), crate::manifest::name(item)];
            parts.into_iter().flatten().filter_map(Node::spelling).collect::<Vec<_>>().join("/")
        }
    };
    let subject: Vec<String> = step.get(verb.key()).map(Node::items).unwrap_or_default().iter().map(brief).collect();
    match format!("{} {}", verb.key(), subject.join(" ")) {
        long if long.chars().count() > TITLE_WIDTH => long.chars().take(TITLE_WIDTH - 1).chain(['…']).collect(),
        short => short,
    }
}

impl Body {
    /// Reads a step whose variables have been expanded.
    pub(super) fn read(verb: Verb, step: &Node, when: When, ports: Vec<Name>) -> Result<Self, InputError> {
        let common = yaml::keys_of::<CommonKeys>();
        let is_later_at = |span: &Span| step.scalars().any(|scalar| scalar.is_later() && scalar.span == *span);
        let action = match verb.read(step, common) {
            Ok(action) => Late::Known(Arc::new(action)),
            Err(error) if error.span.as_ref().is_some_and(is_later_at) => Late::Later(step.clone()),
            Err(error) => return Err(error),
        };
        let CommonKeys { timeout, expect, namespace, retry, .. } =
            step.with_keys(|key| common.contains(&key)).read()?;
        let options = Options { timeout, expect: Cases::read(expect.as_ref())?, namespace, retry };
        check_expectations(verb, expect.as_ref().map(Node::items).unwrap_or_default())?;
        Ok(Self { when, ports, options, verb, action, included: None })
    }

    /// What is legal in the step as it was `written`, but probably not meant.
    pub(super) fn warnings(&self, written: &Node) -> Vec<InputError> {
        let mut warnings: Vec<InputError> = written.repeated_key().into_iter().collect();
        let entries = self.options.expect.0.iter().map(|case| &case.written);
        for (name, key, value) in entries.flat_map(Node::entries).chain(written.entries()) {
            if ["expect", "warning", "stdout", "body", "dropped", "cel"].contains(&name) && value.items().is_empty() {
                warnings.push(key.span.error(format!("`{name}` is an empty list, and checks nothing")));
            }
        }
        for (expect, entry) in self.options.expect.0.iter().filter_map(|it| Some((it.value.known()?, &it.written))) {
            warnings.extend(expect.texts().filter_map(Text::warning).map(|warning| warning.or_at(&entry.span)));
            if expect.checks_nothing() && entry.entries().all(|(.., value)| !value.items().is_empty()) {
                let warning = entry.span.error("this entry checks nothing, and where it applies no later one does");
                warnings
                    .push(warning.help("is there one `-` too many after it? If not, give the later entries a `when`"));
            }
        }
        warnings
    }

    /// The verb's options in a running cell.
    pub fn action(&self, vars: &Vars) -> Result<Arc<Action>, InputError> {
        match &self.action {
            Late::Known(action) => Ok(action.clone()),
            Late::Later(step) => self.verb.read(&vars.complete(step)?, yaml::keys_of::<CommonKeys>()).map(Arc::new),
        }
    }
}

impl Options {
    pub(super) fn may_want_failure(&self) -> bool {
        self.expect.0.iter().any(|case| case.value.known().is_none_or(Expect::wants_failure))
    }
}

fn check_expectations(verb: Verb, entries: &[Node]) -> Result<(), InputError> {
    let keys: Vec<&str> = ["error"].into_iter().chain(verb.answers().iter().map(|answer| answer.key())).collect();
    let mut written = entries.iter().flat_map(Node::entries);
    if let Some((name, key, _)) = written.find(|(name, ..)| *name != "when" && !keys.contains(name)) {
        return Err(key.span.error(format!("`{}` has no `{name}` to expect", verb.key())).suggest("", keys));
    }
    if let Some(at) = entries.iter().position(|entry| entry.get("when").is_none())
        && let Some(unreachable) = entries.get(at + 1)
    {
        let error = unreachable.span.error("this entry can never apply: the one before it has no `when`");
        return Err(error.help("only the first entry that matches applies, so put all that must hold into one"));
    }
    Ok(())
}

/// The one verb among a step's keys.
pub(super) fn verb_of(step: &Node) -> Result<Verb, InputError> {
    if !step.is_map() {
        return Err(step.span.error("a step is a map with one verb, such as `apply: app.yaml`"));
    }
    let named = |name: &str| Verb::ALL.iter().copied().find(|verb| verb.key() == name);
    let present: Vec<(Verb, &Node)> = step.entries().filter_map(|(name, key, _)| Some((named(name)?, key))).collect();
    // Beside `helm`, for one, `wait` is an option.
    let is_option = |verb: Verb| present.iter().any(|(other, _)| other.keys()[1..].contains(&verb.key()));
    let mut found = present.iter().filter(|(verb, _)| !is_option(*verb));
    match (found.next(), found.next()) {
        (Some((verb, _)), None) => Ok(*verb),
        (Some((first, _)), Some((second, key))) => {
            let error = key.span.error(format!("the step has two verbs, `{}` and `{}`", first.key(), second.key()));
            Err(error.help("begin each step with `- `"))
        }
        (None, _) => {
            let options = || Verb::ALL.iter().flat_map(|verb| verb.keys()).chain(yaml::keys_of::<CommonKeys>());
            let verbs = Verb::ALL.iter().map(|verb| verb.key());
            Err(match step.entries().find(|(name, ..)| !options().any(|key| key == name)) {
                Some((name, key, _)) => key.span.error(format!("unknown verb `{name}`")).suggest(name, verbs),
                None => step.span.error("the step has no verb").suggest("", verbs),
            })
        }
    }
}

/// Expands the variables in a step, but not in its shell text.
pub(super) fn expand(verb: Verb, step: &Node, vars: &Vars) -> Result<Node, InputError> {
    let entry = |(name, key, value): (&str, &Node, &Node)| {
        let is_shell_text = verb.shell_text() == Some(name) && value.text().is_some();
        Ok((key.clone(), if is_shell_text { value.clone() } else { vars.expand(value)? }))
    };
    Ok(Node { span: step.span.clone(), kind: Kind::Map(step.entries().map(entry).collect::<Result<_, InputError>>()?) })
}
