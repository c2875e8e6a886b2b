//! The shipped scenarios whose result depends on a patch, compiled for both sides of it. conda-forge has a server for
//! at most one side, and the official images are on the other.

use kubematrix_core::backend::Backend;
use kubematrix_core::config::Config;
use kubematrix_core::discover;
use kubematrix_core::plan::{Cell, Plan, Selection};
use kubematrix_core::scenario::{Overrides, Situation};

use crate::support::repository;

fn first_cell(scenario: &str, version: &str) -> (Cell, Situation) {
    let config = Config::load(Some(&repository().join("matrix.toml")), repository()).unwrap();
    let (scenarios, versions) = (discover::one(&config, scenario).unwrap(), [version.parse().unwrap()]);
    let selection = Selection { scenarios: &scenarios, tags: &[], versions: &versions, overrides: &Overrides::new() };
    let cell = Plan::new(&config, &selection).unwrap().cells.remove(0);
    (cell, Situation { kubernetes: Some(versions[0]), backend: Some(Backend::Kind) })
}

/// The titles of the steps that run. One that has to be refused is marked.
fn steps(scenario: &str, version: &str) -> Vec<String> {
    let (cell, situation) = first_cell(scenario, version);
    let vars = &cell.variant.vars;
    let mut titles = Vec::new();
    for step in cell.variant.compile(situation).unwrap().steps {
        let Some(body) = step.body(situation, vars).unwrap() else { continue };
        let expect = body.options.expect.get(situation, vars).unwrap();
        let mark = if expect.is_some_and(|expect| expect.error.is_some()) { ": refused" } else { "" };
        titles.push(format!("{}{mark}", step.title(vars)));
    }
    titles
}

#[test]
fn a_service_can_be_replaced_from_the_patches_that_have_the_fix() {
    for version in ["1.19.16", "1.20.0", "1.20.10", "1.21.0", "1.21.4"] {
        let steps = steps("quirks/service-update-clusterip", version);
        assert_eq!(steps[1..], ["replace the Service: refused", "the port is unchanged"], "{version}");
    }
    for version in ["1.20.11", "1.20.15", "1.21.5", "1.21.14", "1.22.0", "1.22.17"] {
        let steps = steps("quirks/service-update-clusterip", version);
        assert_eq!(steps[1..], ["replace the Service", "the port is changed"], "{version}");
    }
}

#[test]
fn the_bug_with_old_stored_versions_ends_at_1_13_10() {
    for (version, has_bug) in [("1.12.10", true), ("1.13.9", true), ("1.13.10", false), ("1.14.0", false)] {
        for scenario in ["incidents/patch-after-storage-change", "incidents/patch-after-storage-change-in-pod"] {
            let (cell, situation) = first_cell(scenario, version);
            let known_failure = cell.variant.compile(situation).unwrap().known_failure;
            assert_eq!(known_failure.is_some(), has_bug, "{scenario} on {version}");
        }
        let (workarounds, _) = first_cell("incidents/patch-after-storage-change-workarounds", version);
        assert_eq!(workarounds.may_apply(), has_bug, "{version}");
    }
}
