//! Variables. A value goes into a parsed scalar, so it can never change the structure of a document.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;

use super::Notes;
use crate::diagnostic::{InputError, Source, Span};
use crate::version::Wanted;
use crate::yaml::{Kind, Node, Scalar};

const BUILT_IN: [&str; 5] = ["namespace", "kubernetes", "kubeconfig", "scenarioDir", "rootDir"];
/// Built in too, but a variable of the user's may have this name, and then hides it.
const KUBELET: &str = "kubelet";
const DEPTH_LIMIT: usize = 16;
/// How many bytes variables may add to one document.
const SIZE_LIMIT: usize = 16 << 20;

/// The name of a variable of the user's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if BUILT_IN.contains(&name.as_str()) || name == "backend" {
            Err(format!("`{name}` is built in and cannot be set"))
        } else if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            Err(format!("`{name}` is not a variable name: use letters, digits, `_` and `-`"))
        } else {
            Ok(Self(name))
        }
    }
}

#[derive(Clone, Debug)]
struct Variable {
    value: Node,
    /// Whether `${…}` in the value is expanded. What a command printed or `--var` gave is never.
    template: bool,
    /// Where it was declared.
    origin: Option<Span>,
    built_in: bool,
}

#[derive(Clone, Debug)]
pub struct Vars {
    values: IndexMap<String, Variable>,
    /// Where the use of a variable is noted.
    notes: Arc<Notes>,
}

/// The variables that an `include` hides with its own.
pub struct Hidden(Vec<(String, Option<Variable>)>);

/// The place of a value that stands in no file.
pub(super) fn nowhere() -> Span {
    Source::new("the command line", "").span_at(0)
}

impl Vars {
    pub(super) fn new(scenario_dir: &Path, root_dir: &Path, notes: Arc<Notes>) -> Self {
        let mut vars = Self { values: IndexMap::new(), notes };
        BUILT_IN.iter().for_each(|name| vars.set_later(name));
        vars.set_later(KUBELET);
        vars.values[KUBELET].built_in = true;
        vars.set_text("scenarioDir", &scenario_dir.to_string_lossy());
        vars.set_text("rootDir", &root_dir.to_string_lossy());
        vars
    }

    pub(super) fn declare(&mut self, name: &str, value: Node, origin: &Span) {
        self.insert(name, Variable { value, template: true, origin: Some(origin.clone()), built_in: false });
    }

    /// Sets a value that is not expanded again. It counts as the same variable as the one that it replaces.
    pub(super) fn set(&mut self, name: &str, value: Node) {
        let origin = self.values.get(name).and_then(|variable| variable.origin.clone());
        let built_in = BUILT_IN.contains(&name);
        self.values.insert(name.into(), Variable { value, template: false, origin, built_in });
    }

    /// Returns the variable that it hides.
    fn insert(&mut self, name: &str, variable: Variable) -> Option<Variable> {
        if let Some(origin) = &variable.origin {
            let unused = InputError::new(format!("nothing uses the variable `{name}`"));
            self.notes.suspect(
                origin,
                unused.help("is it spelt right, and does each file that needs it have `template: true`?"),
            );
        }
        self.values.insert(name.into(), variable)
    }

    /// The same variables, whose use does not count.
    pub(super) fn unnoted(&self) -> Self {
        Self { values: self.values.clone(), notes: Arc::default() }
    }

    /// Counts as used each variable of whose name in a command's environment `is_read` is true.
    pub(super) fn note_read(&self, is_read: impl Fn(&str) -> bool) {
        for (name, variable) in &self.values {
            if variable.origin.is_some() && is_read(&format!("VAR_{}", upper_snake(name))) {
                let _ = self.get(name, &variable.value.span);
            }
        }
    }

    pub fn set_text(&mut self, name: &str, text: &str) {
        self.set(name, Node::text_at(&nowhere(), text));
    }

    pub fn set_number(&mut self, name: &str, number: u16) {
        self.set(name, Node::plain_at(&nowhere(), &number.to_string()));
    }

    pub fn set_kubernetes(&mut self, minor: u32) {
        self.set_text("kubernetes", &Wanted::minor(minor).to_string());
    }

    pub fn set_kubelet(&mut self, minor: u32) {
        if let Some(variable) = self.values.get_mut(KUBELET).filter(|variable| variable.built_in) {
            variable.value = Node::text_at(&nowhere(), &Wanted::minor(minor).to_string());
        }
    }

    /// Declares a variable whose value will be known only while the scenario runs.
    pub(crate) fn set_later(&mut self, name: &str) {
        self.set(name, Node { span: nowhere(), kind: Kind::Later(format!("${{{name}}}").into()) });
    }

    /// The value of `--var`: text if the variable was text, otherwise what YAML would make of it.
    pub(super) fn overriding(&self, name: &str, text: &str) -> Node {
        let plain = Node::plain_at(&nowhere(), text);
        let was_text = self.values.get(name).filter(|it| !it.built_in).map(|it| it.value.is(Scalar::Text));
        // Without a declaration to go by, `1.20` or `no` keeps its spelling.
        let reads_back = plain
            .to_json()
            .is_ok_and(|value| !value.is_null() && serde_json::to_string(&value).is_ok_and(|json| json == text));
        if was_text.unwrap_or(!reads_back) { Node::text_at(&nowhere(), text) } else { plain }
    }

    pub fn get(&self, name: &str, asked_at: &Span) -> Result<Node, InputError> {
        Expansion { vars: self, size: 0 }.lookup(name, asked_at, 0)
    }

    pub fn expand(&self, node: &Node) -> Result<Node, InputError> {
        Expansion { vars: self, size: 0 }.node(node, 0)
    }

    /// Gives the values of now to what an earlier [`Self::expand`] had to leave open.
    pub fn complete(&self, node: &Node) -> Result<Node, InputError> {
        let kind = match &node.kind {
            Kind::Later(text) => return self.expand(&Node::text_at(&node.span, text)),
            Kind::Scalar(..) => node.kind.clone(),
            Kind::List(items) => Kind::List(items.iter().map(|item| self.complete(item)).collect::<Result<_, _>>()?),
            Kind::Map(entries) => {
                let entry = |(key, value): &(Node, Node)| Ok((self.complete(key)?, self.complete(value)?));
                Kind::Map(entries.iter().map(entry).collect::<Result<_, InputError>>()?)
            }
        };
        Ok(Node { span: node.span.clone(), kind })
    }

    /// Sets the variables of an `include`, and returns those that they hide.
    pub fn enter(&mut self, own: &IndexMap<Name, Node>) -> Hidden {
        let variable = |value: &Node| Variable {
            value: value.clone(),
            template: false,
            origin: Some(value.span.clone()),
            built_in: false,
        };
        Hidden(own.iter().map(|(Name(name), value)| (name.clone(), self.insert(name, variable(value)))).collect())
    }

    pub fn leave(&mut self, hidden: Hidden) {
        for (name, variable) in hidden.0 {
            match variable {
                Some(variable) => self.values.insert(name, variable),
                None => self.values.shift_remove(&name),
            };
        }
    }

    /// Each variable's name, and the name under which commands get it.
    pub(super) fn names(&self) -> impl Iterator<Item = (&str, String)> {
        self.values.iter().map(|(name, variable)| (name.as_str(), variable.name_in_environment(name)))
    }

    /// What commands get: `NAMESPACE`, `ROOT_DIR`, `VAR_MY_NAME` and so on. Lists and maps are given as JSON.
    pub fn environment(&self) -> Vec<(String, String)> {
        let mut environment = Vec::new();
        for (name, variable) in &self.values {
            // A variable may refer to one that a later step captures.
            let Ok(value) = self.get(name, &variable.value.span) else { continue };
            let text = match (value.text(), value.to_json()) {
                (Some(text), _) => text.to_owned(),
                (None, Ok(json)) => json.to_string(),
                (None, Err(_)) => continue,
            };
            environment.push((variable.name_in_environment(name), text));
        }
        environment
    }
}

impl Variable {
    fn name_in_environment(&self, name: &str) -> String {
        let prefix = if self.built_in { "" } else { "VAR_" };
        format!("{prefix}{}", upper_snake(name))
    }
}

fn upper_snake(name: &str) -> String {
    let before = std::iter::once(' ').chain(name.chars());
    let starts_word = |before: char, c: char| c.is_uppercase() && (before.is_lowercase() || before.is_numeric());
    let letters =
        before.zip(name.chars()).flat_map(|(before, c)| starts_word(before, c).then_some('_').into_iter().chain([c]));
    letters.collect::<String>().replace('-', "_").to_uppercase()
}

struct Expansion<'a> {
    vars: &'a Vars,
    size: usize,
}

impl Expansion<'_> {
    fn lookup(&mut self, name: &str, at: &Span, depth: usize) -> Result<Node, InputError> {
        let Some(variable) = self.vars.values.get(name) else {
            return Err(at.error(format!("unknown variable `{name}`")).suggest(name, self.vars.values.keys()));
        };
        if depth > DEPTH_LIMIT {
            return Err(at.error(format!("the variable `{name}` refers to itself")));
        }
        if let Some(origin) = &variable.origin {
            self.vars.notes.clear(origin);
        }
        let value = if variable.template { self.node(&variable.value, depth + 1)? } else { variable.value.clone() };
        self.grow(value.text().map_or(0, str::len), at)?;
        Ok(value)
    }

    fn grow(&mut self, bytes: usize, at: &Span) -> Result<(), InputError> {
        self.size += bytes + 100;
        if self.size > SIZE_LIMIT {
            return Err(at.error(format!("variables expand to more than {} MiB", SIZE_LIMIT >> 20)));
        }
        Ok(())
    }

    fn node(&mut self, node: &Node, depth: usize) -> Result<Node, InputError> {
        if depth > 0 {
            self.grow(0, &node.span)?;
        }
        let kind = match &node.kind {
            Kind::Scalar(text, Scalar::Text) if text.contains("${") => self.scalar(text, &node.span, depth)?,
            Kind::Scalar(..) | Kind::Later(_) => node.kind.clone(),
            Kind::List(items) => Kind::List(items.iter().map(|item| self.node(item, depth)).collect::<Result<_, _>>()?),
            Kind::Map(entries) => {
                let entry = |(key, value): &(Node, Node)| match self.node(key, depth)? {
                    key if key.spelling().is_none() => Err(key.span.error("a list or a map cannot be a key")),
                    key => Ok((key, self.node(value, depth)?)),
                };
                Kind::Map(entries.iter().map(entry).collect::<Result<_, InputError>>()?)
            }
        };
        Ok(Node { span: node.span.clone(), kind })
    }

    fn scalar(&mut self, text: &str, at: &Span, depth: usize) -> Result<Kind, InputError> {
        let mut expanded = String::new();
        let mut rest = text;
        let mut is_later = false;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let unclosed = || at.error("`${` is not closed").help("write `$${` for the characters themselves");
            let (name, after) = after.split_once('}').ok_or_else(unclosed)?;
            let value = self.lookup(name, at, depth)?;
            is_later |= value.is_later();
            if name.len() + "${}".len() == text.len() && !is_later {
                return Ok(value.kind);
            }
            let not_text = || at.error(format!("`{name}` is a list or a map, and cannot be part of text"));
            expanded.extend([before, value.spelling().ok_or_else(not_text)?]);
            rest = after;
        }
        Ok(if is_later { Kind::Later(text.into()) } else { Kind::Scalar((expanded + rest).into(), Scalar::Text) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn expand(declared: &str, document: &str) -> Result<Value, String> {
        let parse = |text: &str| crate::yaml::parse(&Source::new("s.yaml", text)).unwrap().remove(0);
        let mut vars = Vars::new(Path::new("/s"), Path::new("/"), Arc::default());
        parse(declared).entries().for_each(|(name, _, value)| vars.declare(name, value.clone(), &value.span));
        vars.set_text("captured", "${a}\nb: [");
        vars.expand(&parse(document)).and_then(|node| node.to_json()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_whole_scalar_keeps_its_type_and_text_keeps_its_spelling() {
        let expanded = expand("{n: 3, v: 1.20, l: [1], t: 'v${v}'}", "['${n}', '${n}${n}', '${t}', '${l}', '$${n}']");
        assert_eq!(expanded, Ok(json!([3, "33", "v1.20", [1], "${n}"])));
    }

    #[test]
    fn a_captured_value_is_only_ever_text() {
        assert_eq!(expand("a: 1", "x: ${captured}"), Ok(json!({"x": "${a}\nb: ["})));
    }

    #[test]
    fn cycles_bombs_and_typos_are_errors() {
        assert!(expand("a: ${a}", "${a}").unwrap_err().contains("refers to itself"));
        let bomb: String = (0..12).map(|n| format!("a{n}: {}\n", format!("${{a{}}}", n + 1).repeat(9))).collect();
        assert!(expand(&(bomb + "a12: x"), "${a0}").unwrap_err().contains("more than 16 MiB"));
        assert_eq!(
            expand("image: a", "${imgae}").unwrap_err(),
            "s.yaml:1: unknown variable `imgae`; did you mean `image`?"
        );
    }

    #[test]
    fn names_become_upper_snake_case() {
        assert_eq!(
            ["scenarioDir", "my-app", "caURL", "v2Name"].map(upper_snake),
            ["SCENARIO_DIR", "MY_APP", "CA_URL", "V2_NAME"]
        );
    }
}
