mod conditions;
mod cuts;
mod documents;
mod patches;

use serde_json::json;

use super::*;

fn differences(expected: &Value, seen: &Value, lists: Lists) -> Vec<Difference> {
    Matcher { lists, ..Matcher::default() }.differences(expected, seen)
}

fn matches(expected: Value, seen: Value) -> bool {
    differences(&expected, &seen, Lists::Subset).is_empty()
}

#[test]
fn maps_are_subsets_and_null_means_absent() {
    assert!(matches(json!({"a": 1, "b": null, "c": {"d": null}}), json!({"a": 1, "z": 2})));
    assert!(!matches(json!({"a": null}), json!({"a": 0})));
    assert!(!matches(json!({"a": {}}), json!({})));
    assert!(!matches(json!({"a": {"b": null}}), json!({"a": "text"})));
    assert!(!matches(json!({"a": 1}), json!({"a": "1"})));
}

#[test]
fn an_empty_list_means_empty() {
    assert!(matches(json!({"finalizers": []}), json!({})));
    assert!(!matches(json!({"finalizers": []}), json!({"finalizers": ["x"]})));
}

#[test]
fn each_item_needs_a_match_of_its_own() {
    assert!(!matches(json!([1, 1]), json!([1, 2])));
    assert!(matches(json!([{"a": 1}, {"a": 1, "b": 2}]), json!([{"a": 1, "b": 2}, {"a": 1}])));
}

#[test]
fn lists_can_be_ordered_or_exact() {
    let holds = |expected: Value, lists| differences(&expected, &json!([1, 2, 3]), lists).is_empty();
    assert!(holds(json!([3, 1]), Lists::Subset) && !holds(json!([3, 1]), Lists::Ordered));
    assert!(holds(json!([1, 3]), Lists::Ordered) && !holds(json!([1, 3]), Lists::Exact));
    assert!(holds(json!([1, 2, 3]), Lists::Exact) && !holds(json!([1, 3, 2]), Lists::Exact));
    let one_item_for_both = json!([{"b": 1}, {"a": 1, "b": 1}]);
    assert!(!differences(&json!([{"a": 1}, {"b": 1}]), &one_item_for_both, Lists::Ordered).is_empty());
}

#[test]
fn quantities_match_by_value_but_versions_do_not() {
    let limits = |cpu: Value, memory: &str| json!({"limits": {"cpu": cpu, "memory": memory}});
    assert!(matches(limits(json!(0.5), "1024Mi"), limits(json!("500m"), "1Gi")));
    assert!(matches(limits(json!("1"), "1e3"), limits(json!("1"), "1k")));
    assert!(!matches(limits(json!("1"), "1G"), limits(json!("1"), "1Gi")));
    assert!(matches(json!(1.0), json!(1)) && matches(json!(1), json!(1.0)) && !matches(json!(1.5), json!(1)));
    assert!(!matches(json!(9_007_199_254_740_993_u64), json!(9_007_199_254_740_992_u64)));
    assert!(!matches(json!({"version": "1.10"}), json!({"version": "1.1"})));
    assert!(!matches(json!({"data": {"size": "1Gi"}}), json!({"data": {"size": "1024Mi"}})));
}

#[test]
fn each_unit_has_its_own_size() {
    for (text, size) in [("2Ki", 2048.0), ("3Mi", 3_145_728.0), ("1.5Gi", 1_610_612_736.0), ("4k", 4e3), ("2G", 2e9)] {
        assert_eq!(amount(text), Some(size), "{text}");
    }
    assert_eq!(amount("2GB"), None);
}

#[test]
fn a_difference_names_only_the_field_of_the_nearest_item() {
    let seen = json!({"containers": [{"name": "proxy", "image": "v2"}, {"name": "web", "image": "v1", "ports": []}]});
    let found = differences(&json!({"containers": [{"name": "web", "image": "v2"}]}), &seen, Lists::Subset);
    assert_eq!(
        found.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["containers[1].image\n- expected: \"v2\"\n+ seen:     \"v1\""]
    );
}

fn evaluate(source: &str, stopped: bool) -> Result<bool, String> {
    let stop: Stop = std::sync::Arc::new(move || stopped);
    Expression::try_from(source.to_owned()).unwrap().is_true_of(&json!({"n": 3, "l": [1, 2]}), &stop)
}

#[test]
fn a_loop_can_be_stopped_wherever_it_stands() {
    let all = "self.l.all(x, x > 0)";
    for source in
        [all, &format!("!!{all}"), &format!("[{all}][0]"), &format!("{{'a': {all}}}.a"), "self.l.map(x, x).size() == 2"]
    {
        assert_eq!(evaluate(source, false), Ok(true), "{source}");
        assert!(evaluate(source, true).is_err(), "{source}");
    }
}

#[test]
fn cel_sees_whole_numbers_as_integers_and_must_give_a_truth() {
    let judge = |source: &str| evaluate(source, false);
    assert_eq!(judge("self.n - 1 == size(self.l)"), Ok(true));
    assert_eq!(judge("self.l.all(x, x > 1)"), Ok(false));
    assert!(judge("self.n").is_err() && judge("self.missing == 1").is_err());
}
