//! Renders results for people and for CI. Only `files` touches the disk; the rest turns values into text.

mod badge;
mod causes;
pub mod console;
mod deprecations;
mod differences;
mod files;
mod grid;
mod history;
mod html;
mod junit;
pub mod junit_xml;
mod markdown;
mod merge;
mod rerun;
mod subjects;
mod support;
mod test_rows;
pub mod text;
mod trend;

pub use files::{
    HistoryFolder, copy_artifacts, is_output, read, remove_artifacts, supersede, write, write_results,
    write_with_history,
};
pub use history::PastRun;
pub use merge::{Merged, merge};
pub use rerun::{Circumstances, Resumed, rerun, resume};

use crate::results::Results;

/// What the page, the Markdown and the badge all say, worked out once.
struct Report<'a> {
    results: &'a Results,
    grid: grid::Grid<'a>,
    support: support::Support,
    differences: Vec<differences::Difference<'a>>,
    causes: Vec<causes::Cause<'a>>,
    deprecations: Vec<deprecations::Removal<'a>>,
    /// None without an earlier run to compare with.
    trend: Option<trend::Trend<'a>>,
}

impl<'a> Report<'a> {
    /// `results` have been given their tests' rows.
    fn new(results: &'a Results, history: &'a [PastRun]) -> Self {
        let grid = grid::Grid::new(results);
        let support = support::Support::new(results, &grid);
        let trend = trend::Trend::new(results, &grid, &support, history);
        let causes = causes::group(results);
        let differences = differences::find(&grid);
        Self { results, grid, support, differences, causes, deprecations: deprecations::by_removal(results), trend }
    }
}

#[cfg(test)]
mod tests;
