//! Which versions a run shows to be supported, and with what caveats.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use super::grid::{Column, Grid};
use super::text;
use crate::results::{CellResult, Exit, NodeKind, Reason, Results, RowKind, Status};
use crate::version::Wanted;

pub struct Support {
    /// One per column of the grid.
    pub verdicts: Vec<(Wanted, Standing)>,
    /// What a reader must know about the supported versions.
    pub caveats: Vec<Caveat>,
    /// The versions on which some cell had a simulated node.
    simulated: Vec<Wanted>,
    /// Those on which some cell had no node at all.
    nodeless: Vec<Wanted>,
    /// The results hold only part of the plan, so they cannot show that nothing failed.
    pub partial: bool,
    /// Only some scenarios or tests were chosen, so a version on which they pass is not shown to be supported.
    pub filtered: bool,
    /// Some results are of an earlier state of the project.
    stale: bool,
    superseded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Supported,
    /// It would be supported if the chosen scenarios were all.
    Passing,
    /// What ran has passed, but a cell that applies to the version could not run.
    PartlyTested,
    /// It would be supported if the project had not changed since some of its cells ran.
    Stale,
    Failing,
    /// The harness or a cluster broke, or a required upgrade could not be tried.
    Inconclusive,
    Unavailable,
    /// Nothing failed, but nothing passed either.
    Untested,
}

/// One sentence, in the parts that the page sets differently.
#[derive(Serialize)]
pub struct Headline {
    claim: String,
    range: String,
    /// What the claim does not show.
    limit: String,
    /// The versions that fail beside those of `range`. The page has a mark for them instead.
    failing: String,
    /// The status whose colour the range has.
    status: Status,
}

impl fmt::Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.claim, self.range, self.limit)?;
        if self.failing.is_empty() { Ok(()) } else { write!(f, "; failing on {}", self.failing) }
    }
}

pub struct Caveat {
    pub kind: &'static str,
    pub text: String,
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Supported => "supported",
            Self::Passing => "passing",
            Self::PartlyTested => "partly tested",
            Self::Stale => "stale",
            Self::Failing => "failing",
            Self::Inconclusive => "inconclusive",
            Self::Unavailable => "unavailable",
            Self::Untested => "untested",
        }
    }

    /// The status whose symbol and colour it is shown with.
    pub(crate) fn looks_like(self) -> Status {
        match self {
            Self::Supported | Self::Passing => Status::Passed,
            Self::PartlyTested | Self::Stale => Status::Flaky,
            Self::Failing => Status::Failed,
            Self::Inconclusive => Status::Error,
            Self::Unavailable => Status::Unavailable,
            Self::Untested => Status::Skipped,
        }
    }

    fn of(column: &Column, results: &Results, partial: bool) -> Self {
        let strict = results.strict;
        let any = |test: &dyn Fn(&CellResult) -> bool| column.cells.iter().any(|cell| test(cell));
        let lacks_version = any(&|cell| cell.status == Status::Unavailable && cell.reason != Some(Reason::Hop));
        if any(&|cell| cell.exit(strict) == Exit::Failed) {
            Self::Failing
        } else if lacks_version && !any(&|cell| cell.status.ran() || cell.status == Status::Error) {
            Self::Unavailable
        } else if partial || lacks_version || any(&|cell| cell.exit(strict) == Exit::Broken) {
            Self::Inconclusive
        } else if any(&CellResult::is_inconclusive) {
            // On an optional version, where it leaves the exit code alone.
            Self::Inconclusive
        } else if !any(&|cell| matches!(cell.status, Status::Passed | Status::Flaky)) {
            Self::Untested
        } else if any(&|cell| cell.stale) {
            Self::Stale
        } else if results.filtered || any(&|cell| !cell.part.is_empty()) {
            Self::Passing
        } else if any(&could_not_run) {
            Self::PartlyTested
        } else {
            Self::Supported
        }
    }

    /// Whether something has passed and nothing has gone wrong.
    fn is_hopeful(self) -> bool {
        matches!(self, Self::Supported | Self::Passing | Self::PartlyTested | Self::Stale)
    }
}

/// Whether the cell applies to its version, and the backend or a source kept it from running.
fn could_not_run(cell: &CellResult) -> bool {
    matches!(cell.reason, Some(Reason::NeedsContainers | Reason::Backend | Reason::Hop))
}

impl Support {
    pub fn new(results: &Results, grid: &Grid) -> Self {
        let partial = !results.missing_shards.is_empty() || results.shard.is_some_and(|shard| shard.count > 1);
        let judged = grid.columns.iter().map(|column| (column, Standing::of(column, results, partial)));
        let judged: Vec<(&Column, Standing)> = judged.collect();
        let supported = judged.iter().filter(|(_, verdict)| verdict.is_hopeful());
        Self {
            caveats: caveats(supported.flat_map(|(column, _)| column.cells.iter().copied())),
            verdicts: judged.iter().map(|(column, verdict)| (column.kubernetes, *verdict)).collect(),
            simulated: grid.versions_with(NodeKind::Simulated),
            nodeless: grid.versions_with(NodeKind::Absent),
            partial,
            filtered: results.filtered || results.cells.iter().any(|cell| !cell.part.is_empty()),
            stale: results.cells.iter().any(|cell| cell.stale),
            superseded: results.superseded,
        }
    }

    /// Whether a version that is not supported here has really not earned it.
    pub fn is_conclusive(&self) -> bool {
        !self.partial && !self.filtered && !self.stale && !self.superseded
    }

    /// The versions of one verdict as two ranges, either of which may be empty: on real nodes, and on others.
    pub fn ranges_by_node(&self, wanted: Standing) -> (String, String) {
        let ran_no_image = |version: &Wanted| self.simulated.contains(version) || self.nodeless.contains(version);
        let (others, real): (Vec<_>, Vec<_>) = self.versions(wanted).into_iter().partition(ran_no_image);
        (text::ranges(real), text::ranges(others))
    }

    /// What the versions without real nodes had.
    pub fn other_nodes(&self) -> &'static str {
        if self.simulated.is_empty() { "no nodes" } else { "simulated nodes" }
    }

    pub fn versions(&self, wanted: Standing) -> Vec<Wanted> {
        self.verdicts.iter().filter(|(_, verdict)| *verdict == wanted).map(|(version, _)| *version).collect()
    }

    /// The other versions, as a range per verdict.
    pub fn others(&self) -> Vec<(Standing, String)> {
        use Standing::*;
        [Passing, PartlyTested, Stale, Failing, Inconclusive, Unavailable, Untested]
            .into_iter()
            .map(|verdict| (verdict, text::ranges(self.versions(verdict))))
            .filter(|(_, range)| !range.is_empty())
            .collect()
    }

    pub(crate) fn headline(&self) -> Headline {
        let no_image = format!("with {}, where no image ran", self.other_nodes());
        for (verdict, words) in [(Standing::Supported, "Supported"), (Standing::PartlyTested, "Partly tested")] {
            let (range, limit) = match self.ranges_by_node(verdict) {
                (real, simulated) if real.is_empty() && simulated.is_empty() => continue,
                (real, simulated) if simulated.is_empty() => (real, String::new()),
                (real, simulated) if real.is_empty() => (simulated, format!(" {no_image}")),
                (real, simulated) => (real, format!(", and on {simulated} {no_image}")),
            };
            let failing = text::ranges(self.versions(Standing::Failing));
            return Headline {
                claim: format!("{words} on Kubernetes "),
                range,
                limit,
                failing,
                status: verdict.looks_like(),
            };
        }
        let claim = if self.superseded {
            "Support is unknown: the latest run has no results"
        } else if self.filtered {
            "Support is unknown: only some scenarios or tests were run"
        } else if self.partial {
            "Support is unknown: these results hold only part of the plan"
        } else if !self.versions(Standing::Stale).is_empty() {
            "Support is unknown: the project has changed since some cells ran"
        } else {
            "No Kubernetes version is shown to be supported"
        };
        Headline {
            claim: claim.into(),
            range: String::new(),
            limit: String::new(),
            failing: String::new(),
            status: Status::Skipped,
        }
    }

    pub(crate) fn simulation(&self) -> Option<String> {
        let range = text::ranges(self.simulated.iter().copied());
        (!range.is_empty())
            .then(|| format!("{range} ran on real API servers with a simulated node, which starts no containers."))
    }
}

fn caveats<'a>(cells: impl Iterator<Item = &'a CellResult>) -> Vec<Caveat> {
    let mut groups: IndexMap<(&str, String), Vec<&CellResult>> = IndexMap::new();
    for cell in cells {
        for (kind, remark) in text::remarks(cell) {
            groups.entry((kind, remark)).or_default().push(cell);
        }
        let (kind, why) = match (cell.status, cell.reason) {
            (Status::KnownFailure, _) => ("Known failure", text::headline(&cell.message)),
            (Status::Flaky, _) => ("Flaky", "passed only on a retry".into()),
            (Status::Skipped, Some(Reason::NeedsContainers)) => ("Not run", "no containers on a simulated node".into()),
            (Status::Skipped, Some(Reason::Backend)) => ("Not run", text::headline(&cell.message)),
            _ if cell.kind == RowKind::UnreportedTest => ("Not run", cell.message.clone()),
            (Status::Unavailable, _) => ("Not run", text::headline(&cell.message)),
            _ => continue,
        };
        groups.entry((kind, why)).or_default().push(cell);
    }
    groups.sort_by_key(|(kind, _), _| *kind);
    let caveat = |((kind, why), cells): (_, Vec<&CellResult>)| Caveat {
        kind,
        text: format!("{}: {why}", text::brief_places(&cells, 4)),
    };
    groups.into_iter().map(caveat).collect()
}
