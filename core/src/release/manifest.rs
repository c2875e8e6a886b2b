//! The objects in a file, each with the place it came from.

use std::sync::{Arc, LazyLock};

use crate::diagnostic::{InputError, Source, shown};
use crate::manifest::open_lists;
use crate::object::{self, text};
use crate::yaml::{Kind, Node};
use regex::Regex;
use serde_json::Value;

use super::{Field, Finding, FindingType};

#[derive(Clone)]
pub struct Manifest {
    pub body: Value,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Document(Node),
    /// What a chart's template gave. The template is there if the chart is a folder.
    Chart {
        rendered: Node,
        file: String,
        template: Option<Arc<Source>>,
        /// Whether it is from a `crds` folder, which is not rendered.
        in_crds: bool,
    },
}

pub fn events_of(body: &Value) -> Vec<String> {
    let listed = text(&body["metadata"]["annotations"]["helm.sh/hook"]).to_lowercase();
    listed.split(',').map(str::trim).filter(|event| !event.is_empty()).map(String::from).collect()
}

/// Whether an object that a chart renders is one of its tests.
pub fn is_test_hook(body: &Value) -> bool {
    events_of(body).iter().any(|event| event.starts_with("test"))
}

impl Manifest {
    pub fn is_in_crds(&self) -> bool {
        matches!(self.origin, Origin::Chart { in_crds: true, .. })
    }

    /// The events on which Helm makes it, if it is a hook.
    pub fn hook_events(&self) -> Vec<String> {
        if !matches!(self.origin, Origin::Chart { in_crds: false, .. }) {
            return Vec::new();
        }
        events_of(&self.body)
    }

    pub fn is_hook(&self) -> bool {
        !self.hook_events().is_empty()
    }

    /// Whether `helm test` makes it.
    pub fn is_test(&self) -> bool {
        self.is_hook() && is_test_hook(&self.body)
    }

    pub fn file(&self) -> String {
        match &self.origin {
            Origin::Document(node) => shown(&node.span.source.path),
            Origin::Chart { file, .. } => file.clone(),
        }
    }

    /// The object as it was written or rendered.
    pub fn node(&self) -> &Node {
        match &self.origin {
            Origin::Document(node) => node,
            Origin::Chart { rendered, .. } => rendered,
        }
    }

    pub fn finding(&self, kind: FindingType, field: Option<Field>, message: &str) -> Finding {
        let field = field.unwrap_or_default();
        let name = match object::name(&self.body) {
            "" => text(&self.body["metadata"]["generateName"]),
            name => name,
        };
        let title = format!("{}/{name}", object::kind(&self.body));
        Finding {
            namespace: object::namespace(&self.body).into(),
            line: self.line_of(&field),
            field: (!field.0.is_empty()).then(|| field.to_string()),
            ..Finding::new(kind, title, self.file(), message)
        }
    }

    fn line_of(&self, field: &Field) -> u32 {
        match &self.origin {
            Origin::Document(node) => field.place(node).line,
            Origin::Chart { template: None, .. } => 1,
            Origin::Chart { rendered, template: Some(template), .. } => {
                let depth = field.place(rendered).line.saturating_sub(rendered.span.line);
                let key = field.keys().last().unwrap_or("apiVersion");
                self.line_in(&template.text, key, depth).unwrap_or(1)
            }
        }
    }

    /// Rendering moves lines. So this is the line that sets the key, in the template's document that looks most like the
    /// object, and most nearly as far below that document's start as it is when rendered.
    fn line_in(&self, template: &str, key: &str, depth: u32) -> Option<u32> {
        let lines: Vec<(u32, &str)> = (1..).zip(template.lines()).collect();
        let kind = format!("kind: {}", object::kind(&self.body));
        let name = format!("name: {}", object::name(&self.body));
        let mut candidates = Vec::new();
        for document in lines.split(|(_, line)| line.starts_with("---")) {
            let is_other_kind = !document.iter().any(|(_, line)| line.trim_end() == kind);
            let is_other_name = !document.iter().any(|(_, line)| line.contains(&name));
            for (number, line) in document {
                let sets_key = line.trim_start_matches([' ', '-']).split(':').next() == Some(key);
                if sets_key {
                    let distance = (number - document[0].0).abs_diff(depth);
                    candidates.push((is_other_kind, is_other_name, distance, *number));
                }
            }
        }
        let (.., number) = candidates.into_iter().min()?;
        Some(number)
    }
}

/// The objects in documents, with every `List` opened.
pub fn objects(documents: &[Node]) -> Result<Vec<(Value, Node)>, InputError> {
    open_lists(documents).into_iter().map(|node| Ok((body_of(&node)?, node))).collect()
}

fn body_of(node: &Node) -> Result<Value, InputError> {
    let refuse = |why: &str| {
        let error = node.span.error(format!("this is not a Kubernetes object: {why}"));
        if node.span.source.text.contains("{{") { error.help(UNRENDERED) } else { error }
    };
    if !node.is_map() {
        return Err(refuse("it is not a map"));
    }
    let body = node.to_json()?;
    if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| text(&body[key]).is_empty()) {
        return Err(refuse(&format!("it has no `{key}`")));
    }
    if body["metadata"].is_object() { Ok(body) } else { Err(refuse("it has no `metadata`")) }
}

const UNRENDERED: &str = "it looks like a template that has not been rendered";

/// Refuses an object that parses only because its placeholders stand inside text.
pub fn refuse_template(body: &Value, node: &Node) -> Result<(), InputError> {
    static HELM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^.*\{\{-? *\.(Values|Release|Chart)\..*$").expect("it is a valid pattern"));
    fn helm_placeholder(node: &Node) -> Option<&Node> {
        match &node.kind {
            Kind::Scalar(text, _) | Kind::Later(text) => (text.contains("{{") && HELM.is_match(text)).then_some(node),
            Kind::List(items) => items.iter().find_map(helm_placeholder),
            Kind::Map(entries) => entries.iter().find_map(|(_, value)| helm_placeholder(value)),
        }
    }
    let metadata = node.get("metadata");
    let identity = [node.get("apiVersion"), node.get("kind")].into_iter();
    let mut identity = identity.chain(["name", "namespace"].map(|key| metadata?.get(key))).flatten();
    let in_identity =
        identity.find(|value| value.text().is_some_and(|text| text.contains("{{") || text.contains("${")));
    // Custom resources and ConfigMaps may well carry templates as their data.
    let in_spec = || helm_placeholder(node.get("spec").and_then(|spec| spec.get("template"))?);
    match in_identity.or_else(|| in_spec().filter(|_| object::is_built_in(object::api_version(body)))) {
        Some(value) => Err(value.span.error("this value still holds a placeholder").help(UNRENDERED)),
        None => Ok(()),
    }
}
