//! What Helm says, and what that means.

use std::sync::LazyLock;

use indexmap::IndexSet;
use kubematrix_core::judge::is_overload;
use regex::Regex;

use crate::host::Finished;

/// The last is what Helm 3 says when its time ends while its rate limiter holds a request back.
const TIME_IS_UP: [&str; 3] = ["timed out waiting", "context deadline exceeded", "would exceed context deadline"];

pub struct HelmReply {
    /// Standard output.
    pub printed: String,
    /// Standard error.
    pub log: String,
    /// Its error, if it failed.
    pub refusal: Option<String>,
}

/// A failure of Helm that need not be the chart's fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Overloaded,
    Unreachable,
    /// It waited until its time was up.
    GaveUp,
    /// An earlier run could not record its end.
    Pending,
}

impl HelmReply {
    pub(super) fn of(finished: &Finished) -> Self {
        let log = finished.stderr.text();
        let refusal = (!finished.succeeded()).then(|| error_in(&log).to_owned());
        Self { printed: finished.stdout.text(), log, refusal }
    }

    /// What it printed, or else the error that `fail` makes of its refusal.
    pub fn printed_or<E>(self, fail: impl FnOnce(String) -> E) -> Result<String, E> {
        match self.refusal {
            Some(why) => Err(fail(why)),
            None => Ok(self.printed),
        }
    }
}

impl Trouble {
    pub fn in_refusal(refusal: &str) -> Option<Self> {
        if is_overload(refusal) {
            Some(Self::Overloaded)
        } else if refusal.contains("cluster unreachable") {
            Some(Self::Unreachable)
        } else if refusal.contains("another operation (install/upgrade/rollback) is in progress") {
            Some(Self::Pending)
        } else if TIME_IS_UP.iter().any(|words| refusal.contains(words)) {
            Some(Self::GaveUp)
        } else {
            None
        }
    }
}

fn error_in(log: &str) -> &str {
    let error = log.split_once("Error: ").map_or(log, |(_, error)| error);
    let error = error.split_once("\n\nUse --debug").map_or(error, |(error, _)| error);
    error.trim()
}

/// The values of `helm.sh/hook` for which Helm has left an object out. It says so only in its log.
pub fn unknown_hooks(log: &str) -> IndexSet<String> {
    static SKIPPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)skipping unknown hook(?:: |s"? hookTypes=)"?([^"\n]*)"?$"#).expect("it is a valid pattern")
    });
    SKIPPED.captures_iter(log).map(|found| found[1].to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_gives_up_in_several_ways() {
        for refusal in [
            "INSTALLATION FAILED: failed pre-install: 1 error occurred:\n\t* timed out waiting for the condition",
            "resource Deployment/a/b not ready. status: InProgress, message: Available: 0/1\ncontext deadline exceeded",
            "client rate limiter Wait returned an error: rate: Wait(n=1) would exceed context deadline",
        ] {
            assert_eq!(Trouble::in_refusal(refusal), Some(Trouble::GaveUp), "{refusal}");
        }
    }

    #[test]
    fn a_revision_that_never_ended_is_not_the_charts_fault() {
        let refusal = "UPGRADE FAILED: another operation (install/upgrade/rollback) is in progress";
        assert_eq!(Trouble::in_refusal(refusal), Some(Trouble::Pending));
    }

    #[test]
    fn both_helms_name_the_hooks_that_they_skip() {
        let log = "manifest_sorter.go:192: info: skipping unknown hook: \"pre-instal\"\n\
                   level=INFO msg=\"skipping unknown hooks\" hookTypes=crd-install\n\
                   level=INFO msg=\"skipping unknown hooks\" hookTypes=\"test, post-upgrad\"\n";
        assert_eq!(Vec::from_iter(unknown_hooks(log)), ["pre-instal", "crd-install", "test, post-upgrad"]);
    }
}
