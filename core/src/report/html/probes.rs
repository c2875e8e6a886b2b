//! Each probe as a strip along the steps, once for each version.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::view::id;
use crate::report::grid::Row;
use crate::report::text;
use crate::results::{CellResult, Outage, ProbeResult, Status, StepResult};

#[derive(Serialize)]
pub struct ProbeTable {
    title: String,
    target: String,
    allowance: String,
    steps: Vec<String>,
    strips: Vec<ProbeStrip>,
}

#[derive(Serialize)]
struct ProbeStrip {
    id: String,
    version: String,
    status: Status,
    total: String,
    /// One for each step; none where the probe did not watch it on this version.
    segments: Vec<Option<Segment>>,
}

#[derive(Serialize)]
struct Segment {
    /// Where each outage begins and how long it is, in percent of the step.
    gaps: Vec<(u32, u32)>,
    /// The seconds lost, if any were.
    lost: String,
    description: String,
}

/// What is the same of a step on every version: where it is written, and how often that place has been reached.
type StepKey<'a> = (&'a str, usize);

pub fn tables(row: &Row) -> Vec<ProbeTable> {
    let mut probes: IndexMap<&str, Vec<(&CellResult, &ProbeResult)>> = IndexMap::new();
    for cell in row.cells.iter().flatten() {
        for probe in &cell.probes {
            probes.entry(&probe.name).or_default().push((cell, probe));
        }
    }
    probes.values().map(|runs| table(&row.title, runs)).collect()
}

/// `runs` has the probe's result on each version.
fn table(title: &str, runs: &[(&CellResult, &ProbeResult)]) -> ProbeTable {
    let mut columns: IndexMap<StepKey, &str> = IndexMap::new();
    for (cell, probe) in runs {
        // A step that only this version has comes after the one before it.
        let mut next = 0;
        for (key, (_, step)) in watched(cell, probe) {
            if !columns.contains_key(&key) {
                columns.shift_insert(next, key, &step.name);
            }
            next = columns.get_index_of(&key).unwrap_or(next) + 1;
        }
    }
    let mut strips = Vec::new();
    for (cell, probe) in runs {
        let (steps, outages) = (watched(cell, probe), probe.outages_by_step(&cell.steps));
        let segments = columns.keys().map(|key| steps.get(key).map(|(at, step)| segment(*at, step, &outages)));
        let is_allowed = probe.outages.iter().all(|outage| outage.seconds <= probe.max_outage);
        let (status, total) = match probe.outages.len() {
            0 => (Status::Passed, "no outage".into()),
            _ if is_allowed => (Status::Flaky, format!("{} out", text::duration(probe.seconds_out()))),
            _ => (Status::Failed, format!("{} out", text::duration(probe.seconds_out()))),
        };
        let version = cell.kubernetes.to_string();
        strips.push(ProbeStrip { id: id(title, cell), version, status, total, segments: segments.collect() });
    }
    let probe = runs[0].1;
    let allowance = if probe.max_outage > 0.0 { text::duration(probe.max_outage) } else { "no outage".into() };
    let steps = columns.values().map(|name| name.to_string()).collect();
    ProbeTable { title: title.into(), target: probe.target.clone(), allowance, steps, strips }
}

/// The steps that ran while the probe did, each with its index.
fn watched<'a>(cell: &'a CellResult, probe: &ProbeResult) -> IndexMap<StepKey<'a>, (usize, &'a StepResult)> {
    let mut turns: HashMap<&str, usize> = HashMap::new();
    let mut steps = IndexMap::new();
    for (at, step) in cell.steps.iter().enumerate() {
        let place = if step.location.is_empty() { &step.name } else { &step.location };
        let turn = *turns.entry(place).and_modify(|turn| *turn += 1).or_default();
        if (probe.first_step..=probe.last_step).contains(&at) && step.status != Status::Skipped {
            steps.insert((place.as_str(), turn), (at, step));
        }
    }
    steps
}

fn segment(at: usize, step: &StepResult, outages: &[Outage]) -> Segment {
    let own: Vec<&Outage> = outages.iter().filter(|outage| outage.step == at).collect();
    let length = own.iter().map(|outage| outage.offset + outage.seconds).fold(step.seconds, f64::max);
    let percent = |seconds: f64| (100.0 * seconds / length) as u32;
    let gaps = own.iter().map(|outage| (percent(outage.offset).min(98), percent(outage.seconds))).collect();
    let mut description = format!("{} took {}", step.name, text::duration(step.seconds));
    let mut lost = String::new();
    if !own.is_empty() {
        lost = text::duration(own.iter().map(|outage| outage.seconds).sum());
        description += &format!(", with {lost} of outage");
    }
    Segment { gaps, lost, description }
}
