//! Joins the shards of a plan, repeated runs of it, and the runs of other commands into one result.

use std::collections::BTreeSet;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::text;
use crate::diagnostic::{InputError, shown};
use crate::plan::variables_of;
use crate::results::{CellResult, Results, Shard, Succession, succession};

/// A plan has at most this many cells, so more shards than this can only come from a damaged file.
const MOST_SHARDS: u32 = 100_000;
/// Shards that started further apart than this are hardly of one run.
const A_DAY: jiff::SignedDuration = jiff::SignedDuration::from_hours(24);

/// A results.json, and where it was read.
type Input = (PathBuf, Results);

pub struct Merged {
    pub results: Results,
    /// For each cell, the index of the input that has its artifacts.
    pub origins: Vec<usize>,
    /// How many cells were given once more.
    pub repeated: usize,
}

/// Where two inputs hold the same cell, [`succession`] decides what counts.
pub fn merge(inputs: &[Input]) -> Result<Merged, InputError> {
    let Some((_, newest)) = inputs.iter().max_by_key(|(_, results)| results.ended_at()) else {
        return Err(InputError::new("there are no results to report"));
    };
    let mut plans: IndexMap<&str, Vec<&Input>> = IndexMap::new();
    for input in inputs {
        plans.entry(&input.1.plan_id).or_default().push(input);
    }
    refuse_foreign_plans(&plans)?;
    let mut missing_shards = Vec::new();
    for of_plan in plans.values() {
        refuse_mixed_shards(of_plan)?;
        missing_shards.extend(missing_shards_of(of_plan)?);
    }

    let started_at = inputs.iter().map(|(_, results)| results.started_at).min().unwrap_or(newest.started_at);
    let (mut cells, origins): (Vec<CellResult>, Vec<usize>) = standing_cells(inputs, newest).into_iter().unzip();
    for cell in &mut cells {
        cell.ran_at = cell.ran_at.filter(|at| *at != started_at);
    }
    // An input that was wholly replaced, such as the first try of a job that CI ran again, has no say.
    let used: BTreeSet<usize> = origins.iter().copied().collect();
    let mut counted = Vec::new();
    for (origin, (_, results)) in inputs.iter().enumerate() {
        if used.contains(&origin) || results.cells.is_empty() {
            counted.push(results);
        }
    }
    counted.sort_by_key(|results| (results.started_at, results.shard.map(|shard| shard.index)));

    plans.sort_keys();
    let plan_id = plans.keys().copied().collect::<Vec<_>>().join("+");
    let passed_over: IndexSet<&String> = counted.iter().flat_map(|results| &results.passed_over).collect();
    let mut notes: IndexSet<String> = counted.iter().flat_map(|results| results.notes.clone()).collect();
    notes.extend(days_apart(&counted));
    let is_complete = |results: &&Results| results.complete || !results.missing_shards.is_empty();
    let results = Results {
        content_id: counted.iter().rev().find_map(|results| results.content_id.clone()),
        project: newest.project.clone(),
        strict: counted.iter().any(|results| results.strict),
        complete: missing_shards.is_empty() && counted.iter().all(is_complete),
        superseded: counted.iter().any(|results| results.superseded),
        seconds: newest.ended_at().duration_since(started_at).as_secs_f64(),
        passed_over: passed_over.into_iter().cloned().collect(),
        notes: notes.into_iter().collect(),
        missing_shards,
        filtered: counted.iter().any(|results| results.filtered),
        ..Results::begun(plan_id, started_at, cells)
    };
    let repeated = inputs.iter().map(|(_, results)| results.cells.len()).sum::<usize>() - origins.len();
    Ok(Merged { results, origins, repeated })
}

/// The result that counts for each cell, with the index of its input, in the order of the report.
fn standing_cells(inputs: &[Input], newest: &Results) -> Vec<(CellResult, usize)> {
    let mut oldest_first = Vec::new();
    for (origin, (_, results)) in inputs.iter().enumerate() {
        let is_of_another_state = results.has_other_sources_than(newest);
        for cell in &results.cells {
            let stale = cell.stale || (is_of_another_state && cell.attempts > 0);
            let ran_at = cell.ran_at.or(Some(results.started_at));
            oldest_first.push((CellResult { stale, ran_at, ..cell.clone() }, origin));
        }
    }
    oldest_first.sort_by_key(|(cell, origin)| (cell.ran_at, inputs[*origin].1.ended_at()));

    let mut standing: IndexMap<_, (CellResult, usize)> = IndexMap::new();
    for (cell, origin) in oldest_first {
        let Some((earlier, its_origin)) = standing.get_mut(&cell.key()) else {
            standing.insert(cell.key(), (cell, origin));
            continue;
        };
        let joined = earlier.followed_by(&cell);
        if succession(earlier, &cell) == Succession::Replaced || joined.status != earlier.status {
            *its_origin = origin;
        }
        *earlier = joined;
    }

    // Shards finish in any order. The report takes its order of a scenario's rows from the first shard that has them.
    let mut by_shard: Vec<&Results> = inputs.iter().map(|(_, results)| results).collect();
    by_shard.sort_by_key(|results| results.shard.map(|shard| shard.index));
    let rows: IndexSet<_> = by_shard.iter().flat_map(|results| &results.cells).map(CellResult::row).collect();
    let mut cells: Vec<_> = standing.into_values().collect();
    cells.sort_by_cached_key(|(cell, _)| (cell.scenario.clone(), rows.get_index_of(&cell.row()), cell.kubernetes));
    cells
}

/// The rows of `check` and `suite` say what they asked, so they can stand beside any others. Those of scenarios do not.
fn refuse_foreign_plans(plans: &IndexMap<&str, Vec<&Input>>) -> Result<(), InputError> {
    let has_scenarios = |results: &Results| {
        results.cells.iter().any(|cell| cell.subject.is_empty())
            || (results.cells.is_empty() && results.shard.is_some())
    };
    let samples: Vec<&Input> = plans.values().map(|inputs| inputs[0]).collect();
    for (at, (path, results)) in samples.iter().enumerate() {
        for (earlier_path, earlier) in &samples[..at] {
            let has_other_variables = variables_of(&results.plan_id) != variables_of(&earlier.plan_id);
            if has_other_variables || (has_scenarios(results) && has_scenarios(earlier)) {
                let (one, other) = (shown(earlier_path), shown(path));
                let plans = format!("{one} (plan {}) and {other} (plan {})", earlier.plan_id, results.plan_id);
                return Err(InputError::new(format!("{plans} come from different plans"))
                    .help("run every shard from the same commit, with the same filters, versions and variables"));
            }
        }
    }
    Ok(())
}

fn is_part_of_a_plan(results: &Results) -> bool {
    results.shard.is_some() || !results.missing_shards.is_empty()
}

/// Each shard vouches only for its own cells, so together they say nothing unless all tested the same.
fn refuse_mixed_shards(inputs: &[&Input]) -> Result<(), InputError> {
    if !inputs.iter().any(|(_, results)| is_part_of_a_plan(results)) {
        return Ok(());
    }
    for (at, (path, results)) in inputs.iter().enumerate() {
        for (earlier_path, earlier) in &inputs[..at] {
            let contents = results.content_id.as_ref().zip(earlier.content_id.as_ref());
            let difference = if contents.is_some_and(|(one, other)| one != other) {
                "ran scenarios whose files differ"
            } else if results.has_other_sources_than(earlier) {
                "tested different states of the project"
            } else {
                continue;
            };
            let error = InputError::new(format!("{} and {} {difference}", shown(earlier_path), shown(path)));
            return Err(error.help("run every shard from the same commit"));
        }
    }
    Ok(())
}

fn days_apart(counted: &[&Results]) -> Option<String> {
    let starts = || counted.iter().filter(|results| is_part_of_a_plan(results)).map(|results| results.started_at);
    let (first, last) = (starts().min()?, starts().max()?);
    let (from, to) = (text::moment(first), text::moment(last));
    (last.duration_since(first) > A_DAY)
        .then(|| format!("The shards ran days apart, from {from} to {to}. The older may be left from an earlier run."))
}

/// The shards that no input holds. An input is one shard, an earlier merge that lacked some, or the whole plan.
fn missing_shards_of(inputs: &[&Input]) -> Result<Vec<Shard>, InputError> {
    let mut splits = Vec::new();
    for (path, results) in inputs {
        let shard = results.shard.or(results.missing_shards.first().copied());
        splits.extend(shard.map(|shard| (shown(path), shard.count)));
    }
    let Some((first_path, count)) = splits.first().cloned() else { return Ok(Vec::new()) };
    if let Some((path, other)) = splits.iter().find(|(_, other)| *other != count) {
        let message = format!("{first_path} splits the plan into {count} shards, but {path} into {other}");
        return Err(InputError::new(message).help("give every shard the same N in `--shard I/N`"));
    }
    if count > MOST_SHARDS {
        return Err(InputError::new(format!("{first_path} is one of {count} shards; the limit is {MOST_SHARDS}")));
    }
    let mut missing: BTreeSet<u32> = (1..=count).collect();
    for (_, results) in inputs {
        match results.shard {
            Some(shard) => _ = missing.remove(&shard.index),
            None => missing = &missing & &results.missing_shards.iter().map(|shard| shard.index).collect(),
        }
    }
    Ok(missing.into_iter().map(|index| Shard { index, count }).collect())
}
