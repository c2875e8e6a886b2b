//! What Ginkgo prints of a whole suite, which is all there is to go by where it writes no report.

use std::sync::LazyLock;

use regex::Regex;

use super::collect::Case;
use crate::results::Status;

static BANNER: LazyLock<Regex> = LazyLock::new(|| {
    let usual = r"^Running Suite: (.*?)(?: - /.*)?$";
    let succinct = r"^\[\d+\] (.*) - \d+/\d+ specs";
    Regex::new(&format!("{usual}|{succinct}")).expect("it is valid")
});
static PASSED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" -- (\d+) Passed \| ").expect("it is valid"));

/// Follows output line by line.
#[derive(Default)]
pub(super) struct Banners {
    /// The name of the suite that has begun.
    open: Option<String>,
    /// Ginkgo prints a dot for each spec that passes, and in its succinct form no count.
    has_dot: bool,
}

impl Banners {
    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Returns the suite that this line ends.
    pub(super) fn follow(&mut self, line: &str) -> Option<Case> {
        if (line.starts_with("Running") || line.starts_with('['))
            && let Some(banner) = BANNER.captures(line)
        {
            self.open = banner.get(1).or(banner.get(2)).map(|name| name.as_str().into());
            self.has_dot = false;
        }
        self.has_dot |= self.is_open() && line.contains(['•', '↺']);
        let status = if line.starts_with("FAIL! -") {
            Status::Failed
        } else if line.starts_with("SUCCESS! -") {
            let none_passed = PASSED.captures(line).is_some_and(|count| &count[1] == "0");
            if none_passed { Status::Skipped } else { Status::Passed }
        } else if self.is_open() && line.contains(" SUCCESS! ") {
            if self.has_dot { Status::Passed } else { Status::Skipped }
        } else {
            return None;
        };
        let name = self.open.take().unwrap_or_else(|| "Ginkgo".into());
        let message = if status == Status::Passed { String::new() } else { line.into() };
        Some(Case { name, status, message, ..Case::default() })
    }
}
