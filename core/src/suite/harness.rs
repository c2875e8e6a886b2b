//! Completes the report of KUTTL or Chainsaw with what it printed of each test.
//!
//! KUTTL's report has no logs, and knows only of steps: a test that cannot be loaded is missing from it, and one whose
//! clean-up fails has passed there.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::collect::{Case, Collector};
use super::names::printed_key;
use crate::results::Status;

const UNREPORTED: &str = "it failed, though the tool's report does not say so";

fn has_failed(test: &Case) -> bool {
    test.status == Status::Failed
}

fn unreported(test: Case) -> Case {
    Case { message: format!("{UNREPORTED}\n{}", test.message), ..test }
}

/// `reported_failures` is how many failed cases the report has.
pub(super) fn complete(printed: Vec<Case>, reported_failures: usize, into: &mut Collector<'_>) {
    // A failure whose name matches no row may still be in the report, under a name of another form.
    let lacks_failures = printed.iter().filter(|test| has_failed(test)).count() > reported_failures;
    let mut rows: HashMap<String, Vec<(usize, Status)>> = HashMap::new();
    for (at, (name, status)) in into.rows().enumerate() {
        rows.entry(printed_key(name)).or_default().push((at, status));
    }
    let mut by_name: IndexMap<String, Vec<Case>> = IndexMap::new();
    for test in printed {
        by_name.entry(printed_key(&test.name)).or_default().push(test);
    }

    for (name, mut tests) in by_name {
        let rows = rows.remove(&name).unwrap_or_default();
        if let ([(at, status)], [_]) = (&rows[..], &tests[..]) {
            let test = tests.remove(0);
            if has_failed(&test) && *status != Status::Failed {
                into.fail_row(*at, &unreported(test).message);
            } else {
                into.give_output(*at, if has_failed(&test) { &test.message } else { &test.output });
            }
        } else if lacks_failures {
            // Nothing says which twin is which row, so only their numbers are compared.
            let failed_rows = rows.iter().filter(|(_, status)| *status == Status::Failed).count();
            for test in tests.into_iter().filter(has_failed).skip(failed_rows) {
                into.add(unreported(test));
            }
        }
    }
}
