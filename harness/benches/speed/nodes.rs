//! The two backends whose Pods really run, on the same version.

use std::fs;

use anyhow::{Context, Result};
use kubematrix_core::version::Version;
use serde_json::Value;

use crate::measure::cost;
use crate::row;
use crate::work::Work;

const POD: &str = "steps: [{apply: config.yaml}, {apply: app.yaml}, {wait: deployment/web}]";
const UPGRADE: &str =
    "steps: [{apply: config.yaml}, {apply: app.yaml}, {wait: deployment/web}, {upgradeCluster: next}]";

pub fn compare(version: Version) -> Result<()> {
    let work = Work::new("nodes", 3)?;
    fs::write(work.scenarios[0].join("scenario.yaml"), POD)?;
    fs::write(work.scenarios[1].join("scenario.yaml"), UPGRADE)?;
    fs::write(work.scenarios[2].join("scenario.yaml"), format!("cluster: {{workers: 2}}\n{UPGRADE}"))?;
    let run = |scenario: &str, backend: &str| {
        let line = format!("matrix {scenario} --k8s {version} --backend {backend} --out reports");
        anyhow::Ok(cost(&mut work.kubematrix(&line))?.seconds)
    };
    let hop = |scenario: &str, backend: &str| {
        run(scenario, backend)?;
        let results: Value = serde_json::from_slice(&fs::read(work.dir().join("reports/results.json"))?)?;
        results["cells"][0]["steps"][3]["seconds"].as_f64().context("the results do not time the upgrade")
    };
    side_by_side("one cell that waits for a Pod", run("s0", "kind")?, run("s0", "hybrid")?);
    side_by_side("an upgrade hop", hop("s1", "kind")?, hop("s1", "hybrid")?);
    side_by_side("a drained hop with two workers", hop("s2", "kind")?, hop("s2", "hybrid")?);
    Ok(())
}

fn side_by_side(what: &str, kind: f64, hybrid: f64) {
    row(&format!("kind, {what}"), kind, "");
    row(&format!("hybrid, {what}"), hybrid, &format!("{:.2}× that", hybrid / kind));
}
