//! One step: a verb with its options, read after its variables have been expanded.

use schemars::JsonSchema;
use serde::Deserialize;

use super::when::first_match;
use super::{Expect, Name, Seconds, Situation, Vars, When, verbs};
use crate::diagnostic::{InputError, Span};
use crate::yaml::{self, Kind, Node};

/// The options that every verb takes.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// What reports, `knownFailure`, `stop` and `logs` call the step.
    pub name: Option<String>,
    /// The step runs only if this holds.
    #[serde(rename = "when")]
    _when: Option<When>,
    pub timeout: Option<Seconds>,
    /// What the step must come to. The first entry that matches applies.
    pub expect: Vec<Expect>,
    /// The default is the scenario's own.
    pub namespace: Option<String>,
    /// Repeats the step until `expect` is met.
    pub retry: bool,
}

/// Declares the verbs: the key, the type of its options, and what `expect` can ask of it beyond `error`.
macro_rules! verbs {
    ($($key:literal => $verb:ident: $($answer:ident)*;)*) => {
        pub enum Action {
            $($verb(verbs::$verb),)*
        }

        const VERBS: &[&str] = &[$($key),*];

        impl Action {
            fn read(verb: &str, node: &Node) -> Result<Self, InputError> {
                match verb {
                    $($key => node.read_beside(yaml::keys_of::<Options>()).map(Self::$verb),)*
                    _ => unreachable!("`{verb}` is not in VERBS"),
                }
            }

            fn answers(&self) -> &'static [&'static str] {
                match self {
                    $(Self::$verb(_) => &["when", "error", $(stringify!($answer)),*],)*
                }
            }

            pub(super) fn schemas(generator: &mut schemars::SchemaGenerator) -> Vec<schemars::Schema> {
                vec![$(verbs::$verb::json_schema(generator)),*]
            }
        }

        fn option_keys() -> impl Iterator<Item = &'static &'static str> {
            [$(yaml::keys_of::<verbs::$verb>()),*].into_iter().flatten().filter(|key| !VERBS.contains(key))
        }
    };
}

verbs! {
    "apply" => Apply: warning noWarnings stdout exitCode;
    "assert" => Assert: ;
    "helm" => Helm: warning noWarnings stdout exitCode;
    "wait" => Wait: ;
    "scale" => Scale: warning noWarnings status;
    "patch" => Patch: warning noWarnings status body;
    "delete" => Delete: warning noWarnings status;
    "run" => Run: warning noWarnings stdout exitCode;
    "include" => Include: ;
    "start" => Start: stdout exitCode;
    "stop" => Stop: stdout exitCode;
    "logs" => Logs: ;
    "exec" => Exec: stdout exitCode;
    "http" => Http: status body;
    "upgradeCluster" => UpgradeCluster: ;
    "checkApis" => CheckApis: stdout;
}

pub struct Step {
    pub name: String,
    pub span: Span,
    pub options: Options,
    pub action: Action,
}

impl Step {
    fn verb(node: &Node) -> Result<&'static str, InputError> {
        if !node.is_map() {
            return Err(node.span.error("a step is a map with one verb, such as `apply: app.yaml`"));
        }
        // Beside `helm`, `wait` is an option.
        let is_verb = |name: &str| VERBS.contains(&name) && !(name == "wait" && node.get("helm").is_some());
        let mut found = node.entries().filter(|(name, ..)| is_verb(name));
        match (found.next(), found.next()) {
            (Some((first, ..)), Some((second, key, _))) => {
                let error = key.span.error(format!("the step has two verbs, `{first}` and `{second}`"));
                Err(error.help("begin each step with `- `"))
            }
            (Some((verb, ..)), None) => Ok(VERBS.iter().find(|known| **known == verb).copied().unwrap_or_default()),
            (None, _) => {
                let is_option = |name: &str| option_keys().chain(yaml::keys_of::<Options>()).any(|key| *key == name);
                Err(match node.entries().find(|(name, ..)| !is_option(name)) {
                    Some((name, key, _)) => key.span.error(format!("unknown verb `{name}`")).suggest(name, VERBS),
                    None => node.span.error("the step has no verb").suggest("", VERBS),
                })
            }
        }
    }

    /// The step's condition. It is read first, because the rest may use variables that exist only when it holds.
    pub fn condition(node: &Node, vars: &Vars) -> Result<Option<When>, InputError> {
        node.get("when").map(|when| vars.expand(when).map(When::new)).transpose()
    }

    /// The variables that a `start` step's `ports` gives values to, which the step itself can use.
    pub fn ports(node: &Node) -> Result<Vec<Name>, InputError> {
        node.get("start").and(node.get("ports")).map_or(Ok(Vec::new()), Node::read)
    }

    /// Expands the variables in a step, but not in its shell text.
    pub fn expand(node: &Node, vars: &Vars) -> Result<Node, InputError> {
        Self::verb(node)?;
        let entry = |(name, key, value): (&str, &Node, &Node)| {
            let shell = matches!(name, "run" | "start" | "command") && value.text().is_some();
            Ok((key.clone(), if shell { value.clone() } else { vars.expand(value)? }))
        };
        Ok(Node {
            span: node.span.clone(),
            kind: Kind::Map(node.entries().map(entry).collect::<Result<_, InputError>>()?),
        })
    }

    /// Reads a step that has been expanded.
    pub fn read(node: &Node) -> Result<Self, InputError> {
        let action = Action::read(Self::verb(node)?, node)?;
        let others: Vec<&str> =
            node.entries().map(|(name, ..)| name).filter(|name| !yaml::keys_of::<Options>().contains(name)).collect();
        let options: Options = node.read_beside(&others)?;
        if let Some(empty) =
            node.get("namespace").filter(|namespace| namespace.text().is_some_and(|text| text.trim().is_empty()))
        {
            return Err(empty.span.error("the namespace is empty, which to the server would mean every namespace"));
        }
        if options.retry && matches!(action, Action::CheckApis(_)) {
            return Err(node.span.error("`checkApis` takes no `retry`: a request that was made stays made"));
        }
        let entries = node.get("expect").map(Node::items).unwrap_or_default();
        if let Some((name, key, _)) =
            entries.iter().flat_map(Node::entries).find(|(name, ..)| !action.answers().contains(name))
        {
            let error = key.span.error(format!("`{}` has no `{name}` to expect", Self::verb(node)?));
            return Err(error.suggest("", &action.answers()[1..]));
        }
        if let Some(at) = entries.iter().position(|entry| entry.get("when").is_none())
            && let Some(unreachable) = entries.get(at + 1)
        {
            let error = unreachable.span.error("this entry can never apply: the one before it has no `when`");
            return Err(error.help("only the first entry that matches applies, so put all that must hold into one"));
        }
        Ok(Self { name: Self::name_of(node), span: node.span.clone(), options, action })
    }

    /// Its `name`, or else its verb and what that acts on.
    pub fn name_of(node: &Node) -> String {
        let verb = Self::verb(node).unwrap_or("step");
        let brief = |item: &Node| match (item.text(), item.get("kind").and_then(Node::text)) {
            (Some(text), _) => text.trim().lines().next().unwrap_or_default().to_owned(),
            (_, kind) => {
                let name = item.get("metadata").and_then(|metadata| metadata.get("name")?.text());
                kind.into_iter().chain(name).collect::<Vec<_>>().join("/")
            }
        };
        node.get("name").and_then(Node::text).map(str::to_owned).unwrap_or_else(|| {
            let subject: Vec<String> = node.get(verb).map(Node::items).unwrap_or_default().iter().map(brief).collect();
            match format!("{verb} {}", subject.join(" ")) {
                long if long.chars().count() > 72 => long.chars().take(71).chain(['…']).collect(),
                short => short,
            }
        })
    }

    pub fn expectation(&self, situation: Situation, vars: &Vars) -> Result<Expect, InputError> {
        Ok(first_match(&self.options.expect, situation, vars)?.cloned().unwrap_or_default())
    }
}
