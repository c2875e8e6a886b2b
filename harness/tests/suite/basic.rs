//! The basic scenarios that the project ships, on every version that conda-forge has.

use crate::support::{Project, repository};

#[test]
fn the_basic_scenarios_pass_wherever_a_version_can_be_had() {
    let scenarios = repository().join("scenarios/**");
    let more =
        format!("optional = [\"1.12..1.14\", \"1.19\"]\nscenarios = [{scenarios:?}]\n[vars]\nimage = \"busybox:1.36\"");
    let ran = Project::new("1.12..1.22, 1.34", &more).run(&[
        "matrix",
        "install",
        "upgrade",
        "upgrade-cluster",
        "downscale",
        "lost-node",
        "apply-old-api-version",
    ]);
    assert_eq!(ran.exits(0).cells().len(), 7 * 12);
    for cell in ran.cells() {
        let expected = match (cell["scenario"].as_str().unwrap(), cell["kubernetes"].as_str().unwrap()) {
            ("lost-node", version) if !["1.15", "1.22", "1.34"].contains(&version) => "skipped",
            (_, "1.12" | "1.13" | "1.14" | "1.19") | ("upgrade-cluster", "1.18") => "unavailable",
            ("upgrade-cluster", "1.22" | "1.34") => "skipped",
            _ => "passed",
        };
        assert_eq!(cell["status"], expected, "{cell:#}");
        assert!(expected != "passed" || cell["node"] == "simulated");
    }
    ran.assert_no_warning();
    assert!(!ran.stderr.contains("could not be reset"), "{}", ran.stderr);
    assert!(ran.stdout.trim_end().lines().last().unwrap().contains("simulated"));
}
