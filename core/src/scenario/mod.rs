//! Scenarios: reading them, and compiling them into typed steps.

mod cluster;
mod commands;
mod compile;
mod expect;
mod files;
mod folders;
mod late;
mod notes;
pub mod patterns;
#[cfg(test)]
mod reference;
mod restarts;
pub mod schema;
mod secrets;
mod step;
mod values;
mod variant;
mod vars;
pub mod verbs;
mod when;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::compile::{INCLUDE_DEPTH_LIMIT, Needs, Script};
use self::expect::Answer;
use self::when::{Cases, Truth, When};
use crate::diagnostic::{InputError, SETTINGS_LIMIT, Source, Span, shown};
use crate::version::Range;
use crate::yaml::{self, Kind, Node};

pub use self::expect::{Expect, KnownFailure, KnownTest};
pub use self::files::{Files, Manifests, no_object};
pub use self::late::Late;
pub(crate) use self::notes::Notes;
pub use self::restarts::AllowRestarts;
pub use self::step::{Body, Step};
pub use self::values::{CommandLine, Seconds, Selector, Skew, Target, Text};
pub use self::variant::{Overrides, Variant};
pub use self::vars::{Name, Vars};
pub use self::when::Situation;

/// The name of the scenario that the `suite` command makes.
pub const SUITE_NAME: &str = "suite";
/// What stands for the file of a scenario that a command has made.
const COMMAND_LINE: &str = "the command line";

/// A scenario.yaml as it was read. Its variables are not expanded yet.
pub struct Scenario {
    pub name: String,
    pub dir: PathBuf,
    pub files: Files,
    root: Node,
    body: Content,
}

/// What matrix.toml gives every scenario.
pub(crate) struct Shared<'a> {
    pub root: &'a Path,
    pub vars: &'a IndexMap<Name, Node>,
    pub defaults: &'a Defaults,
    /// The name of the file of steps that run once on each cluster.
    pub setup: Option<&'a Node>,
    pub notes: &'a Arc<Notes>,
}

/// The keys in which variables are declared, or expanded only while the steps run.
#[derive(Deserialize, JsonSchema)]
struct Content {
    /// What the scenario shows.
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Labels for `--tag`.
    #[serde(default)]
    tags: Vec<String>,
    /// Variables, which `${name}` expands to.
    #[serde(default)]
    #[schemars(with = "std::collections::BTreeMap<String, Node>")]
    vars: IndexMap<Name, Node>,
    /// Variables with several values each. The scenario runs once for every combination.
    #[serde(default)]
    #[schemars(with = "std::collections::BTreeMap<String, Node>")]
    axes: IndexMap<Name, Node>,
    #[schemars(with = "Vec<Step>")]
    steps: Vec<Node>,
    /// Steps that run however the others ended.
    #[serde(default)]
    #[schemars(with = "Vec<Step>")]
    finally: Vec<Node>,
}

/// The keys that can differ between the variants of a scenario.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    /// On other versions the cell is skipped.
    kubernetes: Option<Range>,
    /// Whether a simulated node reports the Pods of Jobs as succeeded.
    simulate_jobs: bool,
    /// The containers of these targets, such as `deployment/web`, may exit without failing the cell. `true` allows it
    /// for all.
    allow_restarts: AllowRestarts,
    /// False asks for a cluster without matrix.toml's setup.
    setup: Option<bool>,
    /// Bugs that are known, and how they show.
    #[serde(rename = "knownFailure")]
    #[schemars(schema_with = "schema::known_failures")]
    _known_failure: Option<Node>,
}

/// The keys that matrix.toml can give a default.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Defaults {
    /// Bounds all steps but `finally`.
    timeout: Option<Seconds>,
    /// Bounds each step that has no `timeout`. The default is 60s.
    step_timeout: Option<Seconds>,
    isolation: Option<Isolation>,
    requires: Option<Vec<Requirement>>,
    /// Settings of the cluster. The first entry that matches applies.
    #[schemars(with = "Vec<cluster::Entry>")]
    cluster: Option<Node>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// Alone on a cluster that is reset and reused.
    #[default]
    Cluster,
    /// On a cluster that other scenarios use at the same time.
    Namespace,
    /// On a cluster that nothing else has used or will.
    Fresh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Requirement {
    /// Pods that really run.
    Containers,
    /// A host that runs Linux, as for building an image from its programs.
    Linux,
}

/// Reads the part of a scenario.yaml that `T` has the keys of.
fn part<T: serde::de::DeserializeOwned>(root: &Node) -> Result<T, InputError> {
    let all = [yaml::keys_of::<Content>(), yaml::keys_of::<Header>(), yaml::keys_of::<Defaults>()].concat();
    root.read_beside(&all.into_iter().filter(|key| !yaml::keys_of::<T>().contains(key)).collect::<Vec<_>>())
}

/// The only document of a scenario or of a file of steps.
fn only_document(path: &Path) -> Result<Node, InputError> {
    match &yaml::parse_noting_tags(&Source::read(path, SETTINGS_LIMIT)?)?.whole()?[..] {
        [only] => Ok(only.clone()),
        [] => Err(InputError::new(format!("{} is empty", shown(path))).help("it needs `steps`")),
        [_, second, ..] => Err(second.span.error("this is a second document").help("remove the `---` before it")),
    }
}

fn literal(value: &serde_json::Value, span: &Span) -> Node {
    let kind = match value {
        serde_json::Value::String(text) => return Node::text_at(span, &text.replace("${", "$${")),
        serde_json::Value::Array(items) => Kind::List(items.iter().map(|item| literal(item, span)).collect()),
        serde_json::Value::Object(entries) => {
            Kind::Map(entries.iter().map(|(key, value)| (Node::text_at(span, key), literal(value, span))).collect())
        }
        other => return Node::plain_at(span, &other.to_string()),
    };
    Node { span: span.clone(), kind }
}

impl Scenario {
    pub fn load(name: &str, file: &Path, root_dir: &Path) -> Result<Arc<Self>, InputError> {
        Self::read(name, only_document(file)?, file.parent().unwrap_or(file), root_dir)
    }

    /// A scenario that a command line describes. Nothing in it is a variable.
    pub fn of_flags(
        name: &str,
        keys: &serde_json::Value,
        dir: &Path,
        root_dir: &Path,
    ) -> Result<Arc<Self>, InputError> {
        let root = literal(keys, &Source::new(COMMAND_LINE, keys.to_string()).span_at(0));
        Self::read(name, root, dir, root_dir)
    }

    fn read(name: &str, root: Node, dir: &Path, root_dir: &Path) -> Result<Arc<Self>, InputError> {
        let body: Content = part(&root)?;
        if body.steps.is_empty() {
            return Err(root.get("steps").unwrap_or(&root).span.error("the scenario has no steps"));
        }
        Ok(Arc::new(Self { name: name.into(), files: Files::new(dir, root_dir), dir: dir.into(), root, body }))
    }

    pub fn declares(&self, variable: &str) -> bool {
        self.body.vars.keys().chain(self.body.axes.keys()).any(|Name(name)| name == variable)
    }

    pub fn tags(&self) -> &[String] {
        &self.body.tags
    }

    pub fn file(&self) -> &Path {
        &self.root.span.source.path
    }

    /// Whether a command has made it from its arguments.
    pub fn is_of_flags(&self) -> bool {
        self.file() == Path::new(COMMAND_LINE)
    }

    pub(crate) fn text(&self) -> &str {
        &self.root.span.source.text
    }
}
