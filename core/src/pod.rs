//! The Secrets, ConfigMaps and claims without which a kubelet does not start a Pod.

use serde_json::Value;

use crate::object::{list, text};

/// A reference that is not `optional`.
#[derive(Debug, PartialEq, Eq)]
pub struct Reference {
    /// `Secret` or `ConfigMap`.
    pub kind: &'static str,
    pub name: String,
    /// None if it takes whatever keys there are.
    pub key: Option<String>,
    /// Its path in the Pod's spec, such as `containers[0].env[1].valueFrom.secretKeyRef`.
    pub field: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// There is no such object, or it has none of the keys yet. A Job or an operator may well fill it in.
    Content,
    /// The object has other keys, but not this one.
    Key,
}

impl Reference {
    /// What the object of that name lacks, if anything.
    pub fn lack(&self, object: Option<&Value>) -> Option<Lack> {
        let Some(object) = object else { return Some(Lack::Content) };
        let key = self.key.as_ref()?;
        let maps = ["data", "stringData", "binaryData"].into_iter().filter_map(|field| object[field].as_object());
        let keys: Vec<&String> = maps.flat_map(|map| map.keys()).collect();
        match keys.is_empty() {
            true => Some(Lack::Content),
            false => (!keys.contains(&key)).then_some(Lack::Key),
        }
    }
}

/// Whether a Pod, or a template of one, has a volume of this claim.
pub fn mounts(pod: &Value, claim: &str) -> bool {
    list(&pod["spec"]["volumes"]).iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
}

pub fn references(spec: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut add = |kind: &'static str, source: &Value, field: String| {
        let name = source.get("secretName").unwrap_or(&source["name"]);
        if !name.is_string() || source["optional"] == true {
            return;
        }
        let items = list(&source["items"]).iter().map(|item| &item["key"]);
        let keys: Vec<&str> = items.chain([&source["key"]]).filter_map(Value::as_str).collect();
        let keys = if keys.is_empty() { vec![None] } else { keys.into_iter().map(|key| Some(key.into())).collect() };
        found.extend(keys.into_iter().map(|key| Reference {
            kind,
            name: text(name).into(),
            key,
            field: field.clone(),
        }));
    };
    let mut mounted = Vec::new();
    for (container, path) in items(spec, "initContainers", "").chain(items(spec, "containers", "")) {
        mounted.extend(list(&container["volumeMounts"]).iter().map(|mount| &mount["name"]));
        for (variable, path) in items(container, "env", &path) {
            add("Secret", &variable["valueFrom"]["secretKeyRef"], format!("{path}valueFrom.secretKeyRef"));
            add("ConfigMap", &variable["valueFrom"]["configMapKeyRef"], format!("{path}valueFrom.configMapKeyRef"));
        }
        for (source, path) in items(container, "envFrom", &path) {
            add("Secret", &source["secretRef"], format!("{path}secretRef"));
            add("ConfigMap", &source["configMapRef"], format!("{path}configMapRef"));
        }
    }
    // A kubelet does not set up a volume that no container mounts.
    for (volume, path) in items(spec, "volumes", "").filter(|(volume, _)| mounted.contains(&&volume["name"])) {
        let projected = format!("{path}projected.");
        for (source, path) in items(&volume["projected"], "sources", &projected).chain([(volume, path)]) {
            add("Secret", &source["secret"], format!("{path}secret"));
            add("ConfigMap", &source["configMap"], format!("{path}configMap"));
        }
    }
    found
}

/// The items of a list, each with its path and a dot.
fn items<'a>(parent: &'a Value, key: &str, path: &str) -> impl Iterator<Item = (&'a Value, String)> + use<'a> {
    let path = format!("{path}{key}");
    list(&parent[key]).iter().enumerate().map(move |(at, item)| (item, format!("{path}[{at}].")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_a_kubelet_insists_on_is_a_reference() {
        let spec = json!({
            "containers": [{
                "env": [
                    {"valueFrom": {"secretKeyRef": {"name": "optional", "key": "k", "optional": true}}},
                    {"valueFrom": {"secretKeyRef": {"name": "a", "key": "k"}}},
                ],
                "envFrom": [{"configMapRef": {"name": "b"}}],
                "volumeMounts": [{"name": "c"}, {"name": "d"}],
            }],
            "volumes": [
                {"name": "unmounted", "secret": {"secretName": "unmounted"}},
                {"name": "c", "secret": {"secretName": "c", "items": [{"key": "k"}]}},
                {"name": "d", "projected": {"sources": [{"configMap": {"name": "d"}}]}},
            ],
        });
        let shown = |it: &Reference| format!("{}/{} {:?} {}", it.kind, it.name, it.key, it.field);
        let expected = [
            r#"Secret/a Some("k") containers[0].env[1].valueFrom.secretKeyRef"#,
            "ConfigMap/b None containers[0].envFrom[0].configMapRef",
            r#"Secret/c Some("k") volumes[1].secret"#,
            "ConfigMap/d None volumes[2].projected.sources[0].configMap",
        ];
        let found = references(&spec);
        assert_eq!(found.iter().map(shown).collect::<Vec<_>>(), expected);

        let objects = [json!({"data": {"k": ""}}), json!({"data": {"other": ""}}), json!({})];
        assert_eq!(objects.each_ref().map(|it| found[0].lack(Some(it))), [None, Some(Lack::Key), Some(Lack::Content)]);
        assert_eq!([found[1].lack(Some(&json!({}))), found[1].lack(None)], [None, Some(Lack::Content)]);
    }
}
