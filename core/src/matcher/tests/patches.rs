use super::*;

#[test]
fn what_a_server_dropped_or_changed_is_named() {
    let stored = json!({"spec": {"n": 1, "cpu": "500m", "items": [{"name": "a", "x": 1}, {"name": "b"}]}});
    for (patch, lost) in [
        (json!({"spec": {"n": 1, "cpu": 0.5, "gone": null, "off": false, "zero": 0, "empty": ""}}), &[][..]),
        (json!({"spec": {"items": [{"name": "b"}, {"name": "c", "$patch": "delete"}], "$retainKeys": ["n"]}}), &[]),
        (json!({"stringData": {"a": "b"}}), &[]),
        (json!({"spec": {"n": 2, "typo": true, "cpu": "1"}}), &["spec.n", "spec.typo", "spec.cpu"]),
        (json!({"spec": {"items": [{"name": "a", "y": 1}]}}), &["spec.items[0].y"]),
        (
            json!([{"op": "add", "path": "/spec/items/-", "value": {"name": "b"}}, {"op": "test", "path": "/a", "value": 1}]),
            &[],
        ),
        (json!([{"op": "add", "path": "/stringData/a", "value": "b"}]), &[]),
        (
            json!([{"op": "add", "path": "/spec/m", "value": 1}, {"op": "move", "from": "/spec/m", "path": "/spec/n"}]),
            &[],
        ),
        (json!([{"op": "replace", "path": "/spec/typo", "value": 1}]), &["/spec/typo"]),
        (json!({"metadata": {"resourceVersion": "7"}, "$patch": "merge"}), &[]),
        (json!([{"op": "add", "path": "/spec/n", "value": 5}, {"op": "replace", "path": "/spec/n", "value": 1}]), &[]),
        (
            json!([{"op": "add", "path": "/spec/items/0/name", "value": "b"}, {"op": "add", "path": "/spec/items/0", "value": {"x": 1}}]),
            &[],
        ),
        (json!([{"op": "add", "path": "/typo", "value": 1}, {"op": "remove", "path": "/spec/gone"}]), &["/typo"]),
    ] {
        let losses = not_kept(&patch, &stored).into_iter().filter(Loss::is_certain);
        assert_eq!(losses.map(|loss| loss.field).collect::<Vec<_>>(), lost, "{patch}");
    }
}
