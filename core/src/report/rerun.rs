//! `--only-failed`: which cells have to run again, and how their results join those that are kept.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::diagnostic::InputError;
use crate::plan::variables_of;
use crate::results::{CellResult, Exit, Results, Status, Succession, succession};

/// How a run with `--only-failed` begins.
pub struct Resumed {
    /// What is left of the earlier results.
    pub kept: Results,
    /// For each planned cell, whether it has to run.
    pub runs: Vec<bool>,
}

/// What has happened since the earlier run, and what the flags choose now.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub has_project_changed: bool,
    /// No flag leaves a cell of the matrix out.
    pub is_whole_matrix: bool,
}

/// `planned` are the results of the new run before any cell has had its turn.
pub fn resume(earlier: Results, planned: &Results, now: Circumstances) -> Result<Resumed, InputError> {
    if variables_of(&earlier.plan_id) != variables_of(&planned.plan_id) {
        return Err(InputError::new("--only-failed needs the same --var values as the earlier run"));
    }
    if earlier.shard != planned.shard {
        return Err(InputError::new("--only-failed needs the same --shard as the earlier run"));
    }
    let mut kept = Results { superseded: false, ..earlier };
    let keys: HashSet<_> = planned.cells.iter().map(CellResult::key).collect();
    if now.is_whole_matrix {
        forget_what_has_left(&mut kept, planned);
    }
    if kept.cells.iter().all(|cell| keys.contains(&cell.key())) {
        kept.plan_id.clone_from(&planned.plan_id);
        kept.filtered = planned.filtered;
        if now.is_whole_matrix {
            // The cells of a missing shard have no result, so they run now.
            kept.missing_shards.clear();
        }
    }
    for cell in &mut kept.cells {
        cell.stale |= now.has_project_changed && cell.attempts > 0;
        cell.ran_at = cell.ran_at.or(Some(kept.started_at));
    }

    let by_key: HashMap<_, _> = kept.cells.iter().map(|cell| (cell.key(), cell)).collect();
    let results: Vec<Option<&CellResult>> = planned.cells.iter().map(|cell| by_key.get(&cell.key()).copied()).collect();
    let has_failures = results.iter().flatten().any(|result| result.exit(planned.strict) != Exit::Fine);
    let mut runs = Vec::new();
    for (cell, result) in planned.cells.iter().zip(results) {
        let good = result.filter(|result| result.stands_for(cell, planned.strict));
        runs.push(good.is_none_or(|good| good.stale && !has_failures));
    }
    Ok(Resumed { kept, runs })
}

/// A scenario or a version that has left the matrix leaves the results too. The rows of other commands stay.
fn forget_what_has_left(results: &mut Results, planned: &Results) {
    let keys: HashSet<_> = planned.cells.iter().map(CellResult::key).collect();
    let rows: HashSet<_> = planned.cells.iter().map(CellResult::row).collect();
    let plans_scenarios = planned.cells.iter().any(|cell| cell.subject.is_empty());
    results.cells.retain(|cell| {
        let is_of_this_matrix = rows.contains(&cell.row()) || (plans_scenarios && cell.subject.is_empty());
        keys.contains(&cell.key()) || !is_of_this_matrix
    });
}

/// The results of a run over some cells, joined with those that it kept.
pub fn rerun(kept: &Results, later: &Results) -> Results {
    let mut cells: IndexMap<_, CellResult> = kept.cells.iter().map(|cell| (cell.key(), cell.clone())).collect();
    for cell in &later.cells {
        let Some(earlier) = cells.get(&cell.key()) else {
            cells.insert(cell.key(), cell.clone());
            continue;
        };
        let mut standing = earlier.followed_by(cell);
        // What has been mended stays in view.
        if succession(earlier, cell) == Succession::Replaced && earlier.attempts > 0 {
            let went_wrong = matches!(earlier.status, Status::Failed | Status::Error);
            let failures = earlier.earlier_attempts.iter().chain(went_wrong.then_some(&earlier.message));
            standing.earlier_attempts.splice(..0, failures.cloned());
        }
        cells.insert(cell.key(), standing);
    }
    let passed_over: IndexSet<&String> = later.passed_over.iter().chain(&kept.passed_over).collect();
    Results {
        plan_id: kept.plan_id.clone(),
        missing_shards: kept.missing_shards.clone(),
        passed_over: passed_over.into_iter().cloned().collect(),
        filtered: kept.filtered,
        cells: cells.into_values().collect(),
        ..later.without_cells()
    }
}
