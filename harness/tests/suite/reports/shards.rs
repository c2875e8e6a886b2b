use serde_json::Value;

use super::*;

const AXES: &str = "axes: {size: [small, large]}\nsteps: [{run: 'true'}]";

#[test]
fn listed_shards_add_up_to_the_plan_whatever_a_machine_can_obtain() {
    let project = project("1.18..1.20", "", &[("a", AXES), ("b", PASSES)]);
    let list = |line: &str| serde_json::from_str::<Value>(&project.shell(0, line)).unwrap();
    let cells = |plan: &Value| plan["cells"].as_array().unwrap().iter().map(Value::to_string).collect::<Vec<_>>();
    let whole = list("kubematrix list --format json");
    let mut planned = cells(&whole);
    planned.sort();
    assert_eq!(planned.len(), 9);
    for count in [1, 2, 4, 11] {
        let mut dealt = Vec::new();
        for index in 1..=count {
            let sources = ["none", "conda-forge"][index % 2];
            let shard =
                list(&format!("KUBEMATRIX_SOURCES={sources} kubematrix list --format json --shard {index}/{count}"));
            assert_eq!(shard["planId"], whole["planId"]);
            dealt.extend(cells(&shard));
        }
        dealt.sort();
        assert_eq!(dealt, planned, "{count} shards");
    }
    assert_eq!(list("ci/nightly shards"), serde_json::json!(["1/3", "2/3", "3/3"]));
    for bad in ["0/3", "4/3", "1/0", "1"] {
        assert_has(&project.shell(2, &format!("kubematrix matrix --shard {bad}")), "write I/N");
    }
}

#[test]
fn three_shards_merged_are_one_run() {
    let newer_fails = "steps: [{run: 'true'}, {run: 'exit 7', when: '1.22..'}]";
    let older_only = "kubernetes: '..1.21'\nsteps: [{run: 'true'}]";
    let project = project(
        "1.19, 1.21, 1.22",
        "optional = ['1.19']",
        &[("axes", AXES), ("newer-fails", newer_fails), ("older-only", older_only)],
    );
    project.shell(1, "kubematrix matrix --out whole");
    for (index, exit) in [(1, 0), (2, 0), (3, 1)] {
        project.shell(exit, &format!("kubematrix matrix --shard {index}/3 --out {index}"));
    }
    project.shell(1, "kubematrix report 3 1/results.json 2 --out merged");
    assert_eq!(project.grid("merged"), project.grid("whole"));
    assert_eq!(project.grid("merged").len(), 12);
    assert_has(&project.read("merged/summary.md"), "## Supported on Kubernetes 1.21 with simulated nodes");
    let kept: Vec<_> = project.results("merged").cells.into_iter().filter_map(|cell| cell.artifacts).collect();
    assert_eq!(kept.len(), 1);
    project.shell(0, &format!("diff -r 3/{0} merged/{0}", kept[0]));

    // The missing shard is the one that failed, so this is the case in which a merge could turn green.
    assert_has(&project.shell(3, "kubematrix report 1 2 --out partial"), "shard 3/3 is missing");
    assert_has(&project.read("partial/index.html"), "<h1>Support is unknown");
    assert_has(
        &project.shell(3, "kubematrix matrix axes --k8s 1.21 --only-failed --out partial"),
        "shard 3/3 is missing",
    );

    project.shell(0, "kubematrix matrix --shard 1/3 --var other=value --out foreign");
    assert_has(&project.shell(2, "kubematrix report foreign 2 3 --out mixed"), "come from different plans");
    assert!(!project.path("mixed").exists());
}

#[test]
fn an_empty_shard_is_fine() {
    let project = project("1.22", "", &[("a", FAILS)]);
    project.shell(0, "kubematrix matrix --shard 2/2 --strict");
    assert_eq!(project.grid("reports"), [""; 0]);
}
