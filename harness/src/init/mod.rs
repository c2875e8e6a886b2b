//! `init`: the text of a first matrix.toml and of scenarios that install a release.

pub mod ci;
mod steps;

use std::fmt::Write;

use anyhow::Result;
use kubematrix_core::backend::Backend;
use kubematrix_core::release::Verdict;
use kubematrix_core::release::render::{Entry, sentence};
use kubematrix_core::version::Wanted;
use serde_json::json;

pub use self::steps::{Form, Part, VALUES_SUFFIX, needs_server_side};

/// The name of the scenario, or the start of the names if there are several.
pub const INSTALL: &str = "install";
pub const SAMPLE: (&str, &str) = ("scenarios/install/deployment.yaml", include_str!("sample.yaml"));
pub const MATRIX_SCHEMA: &str = ".kubematrix/matrix.schema.json";
pub const SCENARIO_SCHEMA: &str = ".kubematrix/scenario.schema.json";

pub fn scenario(parts: &[Part]) -> Result<String> {
    let mut scenario = json!({"description": "The release installs, and its workloads come up."});
    if parts.iter().any(|part| part.form == Form::Chart) {
        // Helm waits for the Jobs among its hooks.
        scenario["simulateJobs"] = true.into();
    }
    if parts.iter().any(|part| part.has_webhooks) {
        // A simulated node runs nothing that could answer them.
        scenario["cluster"] = json!({"webhooks": "ignore"});
    }
    if let Some(chart) = parts.iter().find(|part| !part.values.is_empty()) {
        scenario["axes"] = json!({"values": chart.values});
    }
    scenario["steps"] = steps::steps(parts).into();
    Ok(format!("# yaml-language-server: $schema=../../{SCENARIO_SCHEMA}\n{}", serde_yaml::to_string(&scenario)?))
}

/// Lists the versions on which every row works. If none is known to, it lists them all.
pub fn matrix(versions: &[Wanted], outcomes: &[Entry], backend: Option<Backend>) -> Result<String> {
    let first_fault =
        |wanted: &Wanted| outcomes.iter().find(|it| it.kubernetes == *wanted && it.verdict != Verdict::Works);
    let others: Vec<&Entry> = versions.iter().filter_map(first_fault).collect();
    let working: Vec<Wanted> = versions.iter().filter(|wanted| first_fault(wanted).is_none()).copied().collect();
    let listed = if working.is_empty() { versions } else { &working };
    let listed: Vec<String> = listed.iter().map(|wanted| format!("\"{wanted}\"")).collect();
    let mut text = format!("#:schema ./{MATRIX_SCHEMA}\n\n# Versions, and ranges such as \"1.16..1.22\".\n");
    writeln!(text, "kubernetes = [{}]", listed.join(", "))?;
    for outcome in others.into_iter().filter(|_| !working.is_empty()) {
        writeln!(text, "# Left out: {}.", sentence(std::slice::from_ref(outcome)))?;
    }
    // A project that is begun on a Mac has to run on Linux without Docker too.
    let mut backends = backend.map_or(vec![Backend::Process, Backend::SIMULATED], |backend| vec![backend]);
    backends.dedup();
    if backends[0] == Backend::Process {
        text += "\n# Real control planes with a simulated node. Put \"kind\", \"hybrid\" first to have the images really run.";
    }
    let backends: Vec<String> = backends.iter().map(|backend| format!("\"{backend}\"")).collect();
    Ok(format!("{text}\nbackends = [{}]\n", backends.join(", ")))
}
