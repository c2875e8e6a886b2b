use std::sync::Arc;

use super::*;
use crate::diagnostic::Source;
use crate::judge::Cause;
use crate::yaml;

fn read(text: &str, rules: Rules) -> Result<Document, String> {
    let documents = yaml::parse(&Source::new("a.yaml", text)).unwrap();
    Document::read(&documents[0], "here", rules).map_err(|error| error.to_string())
}

fn document(fields: &str, count: Option<u32>, cel: &[&str]) -> Document {
    let text = format!("{{apiVersion: example.com/v1, kind: Thing, {fields}}}");
    let cel = cel.iter().map(|source| Expression::try_from(source.to_string()).unwrap()).collect();
    let rules = Rules { count, cel: Arc::new(cel), ..Rules::default() };
    read(&text, rules).unwrap()
}

fn thing(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": name, "namespace": "here"}, "spec": spec})
}

fn tally(document: &Document, objects: &[Value]) -> Tally {
    let (mut tally, stop): (_, Stop) = (Tally::default(), Arc::new(|| false));
    objects.iter().for_each(|object| tally.update(document, object, &stop));
    tally
}

fn holds(document: &Document, objects: &[Value]) -> bool {
    tally(document, objects).satisfies(document)
}

fn definitions() -> Arc<Definitions> {
    let kind = json!([{"group": "example.com", "version": "v1", "kind": "Thing"}]);
    let text = json!({"type": "string"});
    let published = json!({"definitions": {
        "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta": {"properties": {"name": text}},
        "a.Quantity": text,
        "a.RawExtension": {"properties": {"Raw": text}},
        "old.Thing": {"properties": {}},
        "a.Thing": {"x-kubernetes-group-version-kind": kind, "properties": {
            "apiVersion": text, "kind": text,
            "cpu": {"$ref": "#/definitions/a.Quantity"}, "raw": {"$ref": "#/definitions/a.RawExtension"},
        }},
    }});
    Arc::new(Definitions::parse(&published.to_string()).unwrap())
}

fn crd_schema(api_version: &str, more: Value) -> Schema {
    let text = json!({"type": "string"});
    let spec = json!({"type": "object", "properties": {
        "text": text, "flag": {"type": "boolean"}, "whole": {"type": "integer"}, "real": {"type": "number"},
        "bytes": {"type": "string", "format": "byte"}, "port": {"x-kubernetes-int-or-string": true},
        "size": {"pattern": "^[0-9]+([KMGTPE]i)?$"}, "mode": {"type": "string", "enum": ["a", "b"]},
        "names": {"type": "array", "items": text}, "map": {"type": "object", "additionalProperties": text},
        "open": {"type": "object", "properties": {}, "x-kubernetes-preserve-unknown-fields": true},
        "untyped": {"properties": {}}, "oldPort": {"type": "string", "format": "int-or-string"},
    }});
    let versions = json!([{"name": "v0", "schema": {}}, {"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]);
    let crd = json!({"apiVersion": api_version, "spec": {"versions": versions, "preserveUnknownFields": more}});
    Schema::of_crd(definitions(), &crd, "example.com/v1")
}

fn schema() -> Schema {
    crd_schema("apiextensions.k8s.io/v1", Value::Null)
}

/// Why a check of absence could not fail.
fn impossible(schema: &Schema, fields: &str) -> Option<String> {
    let failure = document(fields, Some(0), &[]).learn(Some(schema)).err()?;
    assert_eq!(failure.cause, Cause::Untried);
    Some(failure.message)
}

#[test]
fn a_check_of_absence_that_nothing_could_match_fails() {
    for (key, fits, misfits) in [
        ("text", &["a"][..], &["1", "true", "[a]", "{}"][..]),
        ("flag", &["true"], &["'true'"]),
        ("whole", &["1", "2.0"], &["1.5", "'1'"]),
        ("real", &["1.5"], &["a"]),
        ("bytes", &["YQ=="], &["plain text", "1"]),
        ("port", &["80", "http"], &["1.5", "true"]),
        ("oldPort", &["80", "http"], &["true"]),
        ("size", &["1Gi", "1"], &["big"]),
        ("mode", &["a"], &["c"]),
        ("names", &["[a]", "[]", "[null]"], &["a", "[1]"]),
        ("map", &["{a: b}"], &["{a: 1}", "a"]),
        ("open", &["{a: {b: 1}}"], &["a"]),
        ("untyped", &["{}"], &["a", "{a: 1}"]),
        ("kind", &[], &["a"]),
        ("unknown", &["null", "[]", "{a: null}"], &["a", "{}", "[a]", "{a: null, b: 1}"]),
    ] {
        for value in fits {
            assert_eq!(impossible(&schema(), &format!("spec: {{{key}: {value}}}")), None);
        }
        for value in misfits {
            let why = impossible(&schema(), &format!("spec: {{{key}: {value}}}"));
            assert!(why.is_some_and(|why| why.contains(&format!("`spec.{key}"))), "{key}: {value}");
        }
    }
    assert!(
        impossible(&schema(), "metadata: {name: a}").is_none()
            && impossible(&schema(), "metadata: {nmae: a}").is_some()
    );
    assert!(document("spec: {unknown: 1}", Some(1), &[]).learn(Some(&schema())).is_ok());
}

#[test]
fn an_unknown_field_is_impossible_only_where_the_server_prunes() {
    for (api_version, preserves, prunes) in
        [("v1beta1", json!(null), false), ("v1beta1", json!(false), true), ("v1", json!(true), false)]
    {
        let schema = crd_schema(&format!("apiextensions.k8s.io/{api_version}"), preserves);
        assert_eq!(impossible(&schema, "spec: {unknown: 1}").is_some(), prunes);
    }
    let published = Schema::published(definitions(), "example.com/v1", "Thing").unwrap();
    for (fields, can_match) in
        [("cpu: 1", true), ("cpu: lots", false), ("raw: {any: 1}", true), ("metadata: {name: a}", false)]
    {
        assert_eq!(impossible(&published, fields).is_none(), can_match, "{fields}");
    }
    assert!(Schema::published(definitions(), "example.com/v2", "Thing").is_none());
}

#[test]
fn a_secret_is_never_read_back_as_string_data() {
    let open = Schema::of_crd(definitions(), &json!({}), "v1");
    let why = |api_version, kind, data| {
        open.inspect(&json!({"apiVersion": api_version, "kind": kind, "stringData": data})).impossible
    };
    assert!(why("v1", "Secret", json!({"a": "b"})).is_some());
    assert_eq!(
        [
            why("v1", "Secret", json!(null)),
            why("v1", "Other", json!({"a": "b"})),
            why("a/v1", "Secret", json!({"a": "b"}))
        ],
        [None, None, None]
    );
}

#[test]
fn nothing_is_absent_before_the_schema_is_known() {
    let mut absent = document("spec: {text: a}", Some(0), &[]);
    assert!(!holds(&absent, &[]));
    absent.learn(None).unwrap();
    assert!(
        holds(&absent, &[thing("b", json!({"text": "b"}))]) && !holds(&absent, &[thing("a", json!({"text": "a"}))])
    );
}

#[test]
fn text_without_a_unit_is_a_quantity_only_where_the_schema_says_so() {
    for (key, is_quantity) in [("size", true), ("text", false)] {
        let (mut document, objects) =
            (document(&format!("spec: {{{key}: '1.10'}}"), None, &[]), [thing("a", json!({key: "1.1"}))]);
        assert!(!document.needs_schema() && !holds(&document, &objects) && document.needs_schema());
        document.learn(Some(&schema())).unwrap();
        assert_eq!(holds(&document, &objects), is_quantity);
    }
}

#[test]
fn a_tally_follows_changes_and_deletions() {
    let (two, any) = (document("spec: {k: 1}", Some(2), &[]), document("spec: {k: 1}", None, &[]));
    let [a, b, c, other_a] = [("a", 1), ("b", 1), ("c", 1), ("a", 2)].map(|(name, n)| thing(name, json!({"k": n})));
    assert!(!holds(&any, &[]) && holds(&any, std::slice::from_ref(&a)) && !holds(&any, &[a.clone(), other_a.clone()]));
    assert!(!holds(&two, &[a.clone(), a.clone()]) && !holds(&two, &[a.clone(), b.clone(), other_a]));
    let mut three = tally(&two, &[a.clone(), b, c]);
    assert!(!three.satisfies(&two));
    assert_eq!(three.failure(&two).message, "expected 2 of Thing, but 3 match: Thing/a, Thing/b, Thing/c");
    three.remove(&a);
    assert!(three.satisfies(&two));
}

#[test]
fn an_expression_that_fails_helps_no_count() {
    let one = document("spec: {k: 1}", Some(1), &["self.spec.m == 1"]);
    let [good, bad, other] = [("a", json!({"k": 1, "m": 1})), ("b", json!({"k": 1})), ("c", json!({}))]
        .map(|(name, spec)| thing(name, spec));
    assert!(holds(&one, &[good.clone(), other]) && !holds(&one, &[thing("a", json!({"k": 1, "m": 2}))]));
    let mut both = tally(&one, &[good, bad.clone()]);
    assert!(!both.satisfies(&one) && both.failure(&one).cause == Cause::Untried);
    both.remove(&bad);
    assert!(both.satisfies(&one));
}

#[test]
fn a_failure_says_paths_and_seen_values_but_not_what_was_expected() {
    let document = document("metadata: {name: a}, spec: {text: wanted}", None, &["self.kind == 'Quoted'"]);
    let failure = tally(&document, &[thing("a", json!({"text": "seen"}))]).failure(&document);
    assert_eq!(
        (failure.message.as_str(), failure.said),
        ("Thing/a differs at spec.text", vec!["spec.text: \"seen\"".to_owned()])
    );
}

#[test]
fn an_object_that_lacks_only_empty_values_is_pointed_out() {
    let document = document("spec: {paused: false, text: a}", Some(0), &[]);
    let of = |spec| tally(&document, &[thing("a", spec)]);
    assert_eq!(of(json!({"text": "a"})).lacking_only_empty_values(), Some(("Thing/a", "spec.paused")));
    for spec in [json!({"text": "a", "paused": true}), json!({"paused": false}), json!({"text": "b"})] {
        assert_eq!(of(spec.clone()).lacking_only_empty_values(), None, "{spec}");
    }
}

#[test]
fn metadata_is_read_as_its_author_means_it() {
    let generated = document(
        "metadata: {creationTimestamp: null}, spec: {a: [{metadata: {creationTimestamp: null, name: b}}]}",
        None,
        &[],
    );
    assert_eq!(
        generated.expected,
        json!({"apiVersion": "example.com/v1", "kind": "Thing", "spec": {"a": [{"metadata": {"name": "b"}}]}})
    );
    assert_eq!(document("metadata: {labels: {a: 1.10, b: null}}", None, &[]).query.selector, "a=1.10,!b");
    assert_eq!(document("metadata: {name: a, labels: {a: b}}", None, &[]).query.selector, "");
    let elsewhere = document("metadata: {namespace: there}, spec: {k: 1}", None, &[]);
    let unscoped =
        |n: u32| json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": {"k": n}});
    assert!(
        holds(&elsewhere, &[unscoped(1)])
            && !holds(&elsewhere, &[unscoped(2)])
            && !holds(&elsewhere, &[thing("a", json!({"k": 1}))])
    );
}

#[test]
fn a_star_is_refused_in_a_name_that_cannot_hold_one() {
    let named = |api_version: &str, name: &str| {
        read(&format!("{{apiVersion: {api_version}, kind: Pod, metadata: {{name: '{name}'}}}}"), Rules::default()).err()
    };
    assert!(named("v1", "web-*").unwrap().contains("is not a pattern"));
    assert_eq!(named("v1", "web"), None);
    assert_eq!(named("example.com/v1", "web-*"), None);
}

#[test]
fn the_steps_rule_for_lists_decides() {
    let matches = |lists| {
        let text = "{apiVersion: example.com/v1, kind: Thing, spec: {a: [1, 2]}}";
        holds(&read(text, Rules { lists, ..Rules::default() }).unwrap(), &[thing("a", json!({"a": [2, 1]}))])
    };
    assert_eq!([Lists::Subset, Lists::Ordered, Lists::Exact].map(matches), [true, false, false]);
}

#[test]
fn a_diff_hides_the_values_of_a_secret_alone() {
    let diff = |kind: &str| {
        let text = format!("{{apiVersion: v1, kind: {kind}, data: {{a: d2FudA==, b: Z29uZQ==}}}}");
        let document = read(&text, Rules::default()).unwrap();
        let seen = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "data": {"a": "c2Vlbg=="}});
        tally(&document, &[seen]).failure(&document).diff
    };
    let (secret, plain) = (diff("Secret"), diff("ConfigMap"));
    for value in ["d2FudA==", "Z29uZQ==", "c2Vlbg=="] {
        assert!(!secret.contains(value) && plain.contains(value), "{secret}\n{plain}");
    }
    assert!(secret.contains("(absent)"), "{secret}");
}
