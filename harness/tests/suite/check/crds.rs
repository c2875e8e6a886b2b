//! Upgrades that change a CRD under the objects that it has stored.

use serde_json::json;

use super::*;

/// A kind, and the schema of its `spec` before and after. Each has a field `height` too.
const CHANGES: [(&str, &str, &str); 13] = [
    ("Required", "{}", "{required: [clay], properties: {clay: {type: string}}}"),
    ("Defaulted", "{}", "{required: [clay], properties: {clay: {type: string, default: stoneware}}}"),
    ("Enum", "{properties: {a: {type: string, enum: [p, q]}}}", "{properties: {a: {type: string, enum: [p]}}}"),
    ("Widened", "{properties: {a: {type: string, enum: [p]}}}", "{properties: {a: {type: string, enum: [p, q]}}}"),
    ("Pattern", "{properties: {a: {type: string}}}", "{properties: {a: {type: string, pattern: '^[a-z]+$'}}}"),
    ("Format", "{properties: {a: {type: string}}}", "{properties: {a: {type: string, format: date-time}}}"),
    ("Bound", "{properties: {a: {type: integer}}}", "{properties: {a: {type: integer, maximum: 9}}}"),
    ("Type", "{properties: {a: {type: integer}}}", "{properties: {a: {type: string}}}"),
    ("Removed", "{properties: {a: {type: integer}}}", "{}"),
    (
        "Rule",
        "{properties: {a: {type: integer}}}",
        "{properties: {a: {type: integer}}, x-kubernetes-validations: [{rule: '!has(self.a) || self.a < 5'}]}",
    ),
    (
        "Immutable",
        "{properties: {a: {type: integer}}}",
        "{properties: {a: {type: integer}}, x-kubernetes-validations: [{rule: 'self == oldSelf'}]}",
    ),
    // Only its sample has the field that is now typed.
    ("Sampled", "{x-kubernetes-preserve-unknown-fields: true}", "{properties: {b: {type: string}}}"),
    (
        "Impossible",
        "{required: [a], properties: {a: {type: integer, minimum: 2, maximum: 1}}}",
        "{required: [a, height], properties: {a: {type: integer}}}",
    ),
];
const SAMPLE: &str = "apiVersion: pottery.example.com/v1\nkind: Sampled\nmetadata: {name: a}\nspec: {glaze: blue}\n";

fn version(name: &str, spec: &str) -> Value {
    let mut spec: Value = serde_yaml::from_str(spec).unwrap();
    spec["type"] = "object".into();
    spec["properties"]["height"] = json!({"type": "integer"});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
}

fn crd(kind: &str, versions: &[Value]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.pottery.example.com")},
        "spec": {
            "group": "pottery.example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    })
}

fn document(object: &Value) -> String {
    format!("---\n{}", serde_yaml::to_string(object).unwrap())
}

/// Each finding as `type plural field`.
fn faults(version: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    for finding in version["findings"].as_array().unwrap() {
        let plural = finding["object"].as_str().unwrap().split(['/', '.']).nth(1).unwrap();
        let [kind, field] = ["type", "field"].map(|key| finding[key].as_str().unwrap_or("-"));
        faults.push(format!("{kind} {plural} {field}"));
    }
    faults
}

#[test]
fn each_way_of_breaking_stored_objects_is_shown_by_the_server() {
    let (mut old, mut new) = (SAMPLE.to_owned(), String::new());
    for (kind, before, after) in CHANGES {
        old += &document(&crd(kind, &[version("v1", before)]));
        new += &document(&crd(kind, &[version("v1", after)]));
    }
    old += &document(&crd("Version", &[version("v1", "{}"), version("v1beta1", "{}")]));
    new += &document(&crd("Version", &[version("v1", "{}")]));
    let project = folder(&[("old.yaml", &old), ("new.yaml", &new)]);
    let report = json(run(&project, "check new.yaml --from old.yaml --k8s 1.25,1.34 --format json", 1));

    let strict = [
        "crd-incompatible requireds spec.clay",
        "crd-incompatible enums spec.a",
        "crd-incompatible patterns spec.a",
        "crd-incompatible formats spec.a",
        "crd-incompatible bounds spec.a",
        "crd-incompatible types spec.a",
        "crd-incompatible removeds spec.a",
        "crd-incompatible rules spec",
        "crd-incompatible sampleds spec.glaze",
        "crd-incompatible versions -",
        "warning sampleds spec",
    ];
    assert_eq!(faults(&report["versions"][0]), strict);
    let ratcheting = [
        "crd-incompatible requireds spec.clay",
        "crd-incompatible types spec.a",
        "crd-incompatible removeds spec.a",
        "crd-incompatible rules spec",
        "crd-incompatible sampleds spec.glaze",
        "crd-incompatible versions -",
        "warning enums spec.a",
        "warning patterns spec.a",
        "warning formats spec.a",
        "warning bounds spec.a",
        "warning sampleds spec",
    ];
    assert_eq!(faults(&report["versions"][1]), ratcheting);

    let bound = &report["versions"][0]["findings"][4];
    let example: Value = serde_yaml::from_str(bound["example"].as_str().unwrap()).unwrap();
    assert_eq!((&example["kind"], &example["spec"]), (&"Bound".into(), &json!({"a": 10})));
    let lines: Vec<&str> = new.lines().skip(bound["line"].as_u64().unwrap() as usize - 1).map(str::trim).collect();
    assert_eq!(lines[..3], ["a:", "type: integer", "maximum: 9"]);
    let [note] = &report["versions"][0]["notes"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert!(
        note.as_str().unwrap().starts_with("the upgrade of the CRD impossibles.pottery.example.com was not checked")
    );
}

/// The objects in `crds/` are safe, since Helm leaves that CRD alone. The webhook's CRD moves its storage.
#[test]
fn a_chart_is_judged_by_the_crds_that_helm_changes_and_nothing_of_the_trial_stays() {
    let (_, before, after) = CHANGES[0];
    let project = folder(&[("README", "")]);
    for (age, spec, stored) in [("old", before, "v1beta1"), ("new", after, "v1")] {
        let mut converted = crd("Jug", &[version("v1", spec), version("v1beta1", spec)]);
        for version in converted["spec"]["versions"].as_array_mut().unwrap() {
            version["storage"] = (version["name"] == stored).into();
        }
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/"}});
        converted["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        project.file(&format!("{age}/Chart.yaml"), "apiVersion: v2\nname: pottery\nversion: 1.0.0\n");
        project.file(&format!("{age}/crds/urn.yaml"), document(&crd("Urn", &[version("v1", spec)])));
        project.file(&format!("{age}/templates/vase.yaml"), document(&crd("Vase", &[version("v1", spec)])));
        project.file(&format!("{age}/templates/jug.yaml"), document(&converted));
    }
    project.file("matrix.toml", "kubernetes = [\"1.22\"]\nbackends = [\"process\"]\n");
    project.scenario(
        "upgrade",
        "steps:
  - {check: ../../new, from: ../../old, phases: [install], allow: [crd-incompatible]}
  - run: test -z \"$(kubectl get vases,urns,jugs.v1.pottery.example.com --all-namespaces --output name)\"
  - run: test \"$(kubectl get crds --output name | wc -l)\" -eq 3
  - run: kubectl get crd jugs.pottery.example.com --output yaml | grep -q 'strategy:.Webhook'
",
    );
    let ran = run(&project, "matrix", 0);
    let checked = &ran.cell("upgrade")["checks"][0];
    assert_eq!(
        faults(checked),
        ["crd-incompatible jugs spec.clay", "crd-incompatible vases spec.clay", "warning urns -"]
    );
    assert!(
        checked["notes"][0].as_str().unwrap().contains("not checked for v1: no object could be stored"),
        "{checked:#}"
    );
}
