//! Tells rows apart that have one title and different subjects, such as the install and the upgrade of a chart.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::IndexSet;

use crate::results::Results;

/// The results with a title for each row that no other row has.
pub fn name_apart(results: &Results) -> Cow<'_, Results> {
    if results.cells.iter().all(|cell| cell.subject.is_empty()) {
        return Cow::Borrowed(results);
    }
    let mut subjects: HashMap<String, IndexSet<&str>> = HashMap::new();
    for cell in &results.cells {
        subjects.entry(cell.title()).or_default().insert(&cell.subject);
    }
    if subjects.values().all(|of_title| of_title.len() == 1) {
        return Cow::Borrowed(results);
    }
    let mut named = results.clone();
    for cell in &mut named.cells {
        let label = label(&cell.subject, &subjects[&cell.title()]);
        if !label.is_empty() {
            cell.scenario = format!("{} ({label})", cell.scenario);
        }
    }
    Cow::Owned(named)
}

/// The words that not all the subjects have, or the whole subject if those do not tell it from the others.
fn label(subject: &str, all: &IndexSet<&str>) -> String {
    let own_words = |subject: &str| {
        let is_common = |word: &str| all.iter().all(|other| other.split(' ').any(|theirs| theirs == word));
        subject.split(' ').filter(|word| !is_common(word)).collect::<Vec<_>>().join(" ")
    };
    let labels: IndexSet<String> = all.iter().map(|subject| own_words(subject)).collect();
    if labels.len() == all.len() { own_words(subject) } else { subject.into() }
}
