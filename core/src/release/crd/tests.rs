use serde_json::{Value, json};

use super::*;
use crate::diagnostic::Source;
use crate::release::Field;

fn yaml(text: &str) -> Value {
    crate::yaml::parse(&Source::new("a.yaml", format!("value: {text}"))).unwrap()[0].to_json().unwrap()["value"].take()
}

fn version(name: &str, is_storage: bool, spec: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": yaml(spec)}});
    json!({"name": name, "served": true, "storage": is_storage, "schema": {"openAPIV3Schema": schema}})
}

fn crd_of(versions: &[Value]) -> Definition {
    let spec = json!({"group": "a.example.com", "names": {"kind": "Vase"}, "versions": versions});
    Definition::of(&json!({"apiVersion": "apiextensions.k8s.io/v1", "spec": spec}))
}

fn crd(spec: &str) -> Definition {
    crd_of(&[version("v1", true, spec)])
}

/// The `spec` of each object that is made for a change in its schema.
fn specs(old: &str, new: &str) -> Vec<Value> {
    let probes = probes(&crd(old), &crd(new), &[], true);
    assert!(probes.iter().all(|probe| !probe.objects.is_empty()), "nothing could be made for {old}");
    probes.iter().flat_map(|probe| &probe.objects).map(|object| object["spec"].clone()).collect()
}

#[test]
fn each_narrowing_gets_a_value_that_only_the_old_schema_takes() {
    for (old, new, expected) in [
        ("{type: string, enum: [a, b]}", "{type: string, enum: [a]}", "b"),
        ("{type: string}", "{type: string, enum: [example]}", "other"),
        ("{type: string, pattern: '^[0-9]+(s|ms|d)$'}", "{type: string, pattern: '^[0-9]+(s|ms)$'}", "1d"),
        ("{type: string}", "{type: string, pattern: '^[a-z]+$'}", "Example"),
        ("{type: string}", "{type: string, format: date-time}", "example"),
        ("{type: string, pattern: '^x[0-9]*$'}", "{type: string, pattern: '^x[0-9]*$', maxLength: 3}", "x111"),
        ("{type: integer, maximum: 100}", "{type: integer, maximum: 10}", "11"),
        ("{type: integer, minimum: 0}", "{type: integer, minimum: 0, exclusiveMinimum: true}", "0"),
        ("{type: number}", "{type: integer}", "0.5"),
        (
            "{type: object, properties: {at: {type: string, format: date, default: '1970-01-01'}}}",
            "{type: object, required: [a], properties: {at: {type: string}}}",
            "{}",
        ),
        ("{x-kubernetes-int-or-string: true}", "{type: integer}", "example"),
        ("{type: array, items: {type: integer}}", "{type: array, items: {type: integer}, maxItems: 2}", "[1, 2, 3]"),
        ("{type: array, items: {type: integer}}", "{type: array, items: {type: integer}, minItems: 1}", "[]"),
        ("{type: array, items: {type: integer}}", "{type: array, x-kubernetes-list-type: set}", "[1, 1]"),
        ("{type: object, properties: {a: {type: boolean}}}", "{type: object}", "{a: true}"),
        ("{type: object, x-kubernetes-preserve-unknown-fields: true}", "{type: object}", "{example: {}}"),
        ("{type: object}", "{type: object, required: [a], properties: {a: {type: string}}}", "{}"),
        (
            "{type: object, additionalProperties: {type: string}}",
            "{type: object, additionalProperties: {type: string, minLength: 1}}",
            "{example: ''}",
        ),
    ] {
        assert_eq!(specs(old, new), [yaml(expected)], "{old} to {new}");
    }
}

#[test]
fn what_widens_or_is_defaulted_gets_no_object() {
    for (old, new) in [
        ("{type: string, description: a}", "{type: string, description: b}"),
        ("{type: string, enum: [a]}", "{type: string, enum: [a, b]}"),
        ("{type: integer, maximum: 10}", "{type: number, maximum: 100}"),
        ("{type: string, pattern: '^[a-z]+$'}", "{type: string, pattern: '^[a-z0-9]+$'}"),
        ("{type: object}", "{type: object, required: [a], properties: {a: {type: string, default: b}}}"),
        (
            "{type: object, properties: {a: {type: string}}}",
            "{type: object, x-kubernetes-preserve-unknown-fields: true}",
        ),
        ("{type: string}", "{type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}"),
        ("{type: object}", "{type: object, x-kubernetes-validations: [{rule: '!has(self.added)'}]}"),
    ] {
        assert_eq!(specs(old, new), [Value::Null; 0], "{old} to {new}");
    }
}

#[test]
fn a_new_rule_is_broken_within_the_old_ones() {
    let with = |rules: &[&str]| {
        let rules: Vec<Value> = rules.iter().map(|rule| json!({"rule": rule})).collect();
        let fields = "{min: {type: integer}, max: {type: integer}, mode: {type: string, enum: [plain, tls]}, \
                      tls: {type: object, required: [key], properties: {key: {type: string, minLength: 9}}}}";
        json!({"type": "object", "properties": yaml(fields), "x-kubernetes-validations": rules}).to_string()
    };
    let old_rule = "has(self.mode) && (self.mode == 'tls') == has(self.tls)";
    for (rule, expected) in [
        ("!has(self.min) || !has(self.max) || self.min <= self.max", "{mode: plain, min: 1, max: 0}"),
        ("!has(self.tls)", "{mode: tls, tls: {key: aaaaaaaaa}}"),
    ] {
        assert_eq!(specs(&with(&[old_rule]), &with(&[old_rule, rule])), [yaml(expected)], "{rule}");
    }
}

#[test]
fn a_deep_change_is_wrapped_in_all_that_the_old_schema_requires() {
    let with = |size: &str| {
        format!(
            "{{type: object, required: [at], oneOf: [{{required: [one]}}, {{required: [many]}}], properties: {{\
             at: {{type: string, format: date}}, one: {{type: string}}, many: {{type: array, items: {{type: object, \
             required: [id], properties: {{id: {{type: string, pattern: '^[A-F]{{2}}$'}}, size: {size}}}}}}}}}}}"
        )
    };
    let expected = yaml("{at: '2020-01-02', many: [{id: AA, size: 1}]}");
    assert_eq!(specs(&with("{type: integer}"), &with("{type: string}")), [expected]);
}

#[test]
fn a_change_with_no_valid_object_is_still_listed() {
    let with = |kind: &str| {
        crd(&format!(
            "{{type: object, required: [a], properties: {{a: {{type: integer, minimum: 2, maximum: 1}}, b: {{type: {kind}}}}}}}"
        ))
    };
    let [probe] = &probes(&with("string"), &with("integer"), &[], true)[..] else { panic!("one was expected") };
    assert_eq!((probe.field.to_string().as_str(), probe.objects.len()), ("spec.b", 0));
}

#[test]
fn a_v1beta1_crd_keeps_unknown_fields_so_its_samples_are_stored() {
    let spec = json!({"group": "a.example.com", "version": "v1", "names": {"kind": "Vase"}});
    let old = Definition::of(&json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": spec}));
    let sample =
        yaml("{apiVersion: a.example.com/v1, kind: Vase, metadata: {name: a, uid: b}, spec: {c: d}, status: {}}");
    let [probe] = &probes(&old, &crd("{type: object}"), &[&sample], true)[..] else { panic!("one was expected") };
    let copy = "{apiVersion: a.example.com/v1, kind: Vase, metadata: {name: kubematrix-0001}, spec: {c: d}}";
    assert_eq!(probe.objects, [yaml(copy)]);
    assert!(probes(&old, &old, &[&sample], true).is_empty());
}

#[test]
fn a_removed_version_is_stored_in_itself_unless_that_needs_a_webhook() {
    let old = crd_of(&[version("v1beta1", false, "{type: object}"), version("v1", true, "{type: object}")]);
    for (can_convert, stored_as) in [(true, "a.example.com/v1beta1"), (false, "a.example.com/v1")] {
        let [probe] = &probes(&old, &crd("{type: object}"), &[], can_convert)[..] else { panic!("one was expected") };
        assert_eq!((probe.version.as_str(), &probe.objects[0]["apiVersion"]), ("v1beta1", &json!(stored_as)));
    }
}

#[test]
fn an_edit_changes_a_neighbour_and_leaves_the_field_alone() {
    let new = crd("{type: object, properties: {clay: {type: string}, height: {type: integer}}}");
    let edits = edits_beside(&new.versions[0], &yaml("{spec: {height: 1}}"), &Field::parse("spec.clay"));
    assert_eq!(edits, [yaml("{spec: {height: 2}}")]);
}

#[test]
fn only_the_schemas_own_refusal_has_objections() {
    let status = |message: &str, field: &str, cause: &str| json!({"code": 422, "message": message, "details": {"causes": [{"field": field, "message": cause}]}});
    let own = "Vase.a.example.com \"a\" is invalid";
    let old = status(own, "[]", "Invalid value: map[…]: validation failure list:\nspec.clay in body is required");
    let [objection] = &objections(&old, "Vase")[..] else { panic!("one was expected") };
    assert_eq!((objection.field.to_string().as_str(), objection.is_required), ("spec.clay", true));
    let of_webhook = status(&format!("admission webhook \"a\" denied the request: {own}"), "spec", "no");
    assert_eq!(objections(&of_webhook, "Vase"), []);
}

#[test]
fn a_longer_list_keeps_the_rule_that_its_items_differ() {
    let with = |most: usize| {
        let item = "{type: object, required: [a, b], properties: {a: {type: boolean}, b: {type: integer}}}";
        let rule = "{rule: 'self.all(e, self.filter(f, f.b == e.b).size() == 1)'}";
        format!("{{type: array, maxItems: {most}, items: {item}, x-kubernetes-validations: [{rule}]}}")
    };
    assert_eq!(specs(&with(3), &with(2)), [yaml("[{a: true, b: 1}, {a: true, b: 2}, {a: true, b: 3}]")]);
}

#[test]
fn a_place_that_took_any_field_and_now_takes_some_is_named() {
    let free = crd("{type: object, x-kubernetes-preserve-unknown-fields: true}");
    let described = crd("{type: object, properties: {a: {type: string}}}");
    assert_eq!(closed_places(&free, &described), [("v1".to_owned(), Field::parse("spec"))]);
    assert_eq!(closed_places(&described, &free), []);
    // An object shows that all of it is lost.
    assert_eq!(closed_places(&free, &crd("{type: object}")), []);
}
