//! Which tests a name or a pattern means.

use regex::Regex;

/// Whether `wanted` is the test's name, or some of the parts between its slashes. So `TestA` means
/// `example.com/e2e/TestA` and its subtests.
pub(super) fn is_named(name: &str, wanted: &str) -> bool {
    format!("/{name}/").contains(&format!("/{wanted}/"))
}

/// Whether a test is `parent` or one of its subtests.
pub(super) fn is_within(name: &str, parent: &str) -> bool {
    name.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// What a test's name and its row's have in common. Go writes `_` for a space, and numbers the twins of a name.
pub(super) fn printed_key(name: &str) -> String {
    let name = last_part(name);
    let numbered = name.rsplit_once('#').filter(|(_, number)| number.parse::<u32>().is_ok());
    numbered.map_or(name, |(own, _)| own).replace(' ', "_")
}

/// As [`is_named`], with `*` for any text and `?` for any character. Brackets are text, since pytest's names have them.
pub(super) fn matcher(pattern: &str) -> Option<Regex> {
    let parts = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?s)(^|/){parts}(/|$)")).ok()
}

/// The name of a test of a later `suite` step, if an earlier step has a test of that name too.
pub(super) fn in_step(name: &str, number: u32) -> String {
    format!("{name} (suite {number})")
}

/// The name that the tool knows a test by.
pub(super) fn without_step(name: &str) -> &str {
    let numbered = name.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (suite "));
    numbered.filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(own, _)| own)
}
