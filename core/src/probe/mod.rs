//! What a `probe` makes of its answers: outages, and whose they are.

mod answer;
mod backends;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

pub use self::answer::read_response;
pub use self::backends::{Backends, routed_to};

/// While one backend of several is dead, good and bad answers alternate. It takes this many good ones in a row to end
/// an outage.
const GOOD_IN_A_ROW: u32 = 5;
/// An outage at the end is followed at least this long, to tell a hiccup from a Service that stays down.
const LEAST_FOLLOWED: Duration = Duration::from_secs(3);

/// What one request came to.
#[derive(Clone, Debug, PartialEq)]
pub enum Sample {
    Served,
    /// With what it was told.
    Failed(String),
    /// It failed because the cluster's proxy had not followed the Service's Pods.
    Misrouted,
}

/// From a request that failed to the first of those that ended it.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub since: Timestamp,
    pub until: Timestamp,
    /// What its first request was told.
    pub message: String,
}

impl Gap {
    pub fn length(&self) -> Duration {
        self.until.duration_since(self.since).try_into().unwrap_or_default()
    }
}

#[derive(Clone, Default)]
pub struct History {
    pub requests: u64,
    pub gaps: Vec<Gap>,
    /// When requests were misrouted.
    pub misrouted: Vec<Timestamp>,
    /// The good answers since the last bad one.
    good: u32,
    /// How many more good answers it takes to show that the last misrouted request was the proxy's fault alone.
    owed: u32,
    /// How many requests have been misrouted since the last good answer.
    misrouted_of_late: usize,
}

impl History {
    /// Adds a request that began and ended at these times.
    pub fn add(&mut self, began: Timestamp, ended: Timestamp, sample: Sample) {
        self.requests += 1;
        match (sample, self.gaps.last_mut()) {
            (Sample::Misrouted, _) => {
                self.misrouted.push(began);
                self.misrouted_of_late += 1;
                self.owed = GOOD_IN_A_ROW;
            }
            (Sample::Served, last) => {
                self.misrouted_of_late = 0;
                self.owed = self.owed.saturating_sub(1);
                if let Some(gap) = last.filter(|_| self.good == 0) {
                    gap.until = began;
                }
                self.good = self.good.saturating_add(1);
            }
            (Sample::Failed(_), Some(gap)) if self.good < GOOD_IN_A_ROW => (gap.until, self.good) = (ended, 0),
            (Sample::Failed(message), _) => {
                self.gaps.push(Gap { since: began, until: ended, message });
                self.good = 0;
            }
        }
    }

    /// The outages that are longer than is allowed. Where none is allowed, so is one too short to measure.
    pub fn beyond(&self, allowed: Duration) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(move |gap| allowed.is_zero() || gap.length() > allowed)
    }

    /// How long all outages have lasted together.
    pub fn downtime(&self) -> Duration {
        self.gaps.iter().map(Gap::length).sum()
    }

    /// The outage that has not ended.
    pub fn open_gap(&self) -> Option<&Gap> {
        self.gaps.last().filter(|_| self.good < GOOD_IN_A_ROW)
    }

    /// When requests failed through the proxy's fault. That is no excuse if the Service never answered again.
    pub fn excused(&self) -> &[Timestamp] {
        let unexcused = if self.open_gap().is_some() { self.misrouted_of_late } else { 0 };
        &self.misrouted[..self.misrouted.len() - unexcused]
    }

    /// Whether it is too early to say that the Service serves again, or that it has been down for too long.
    pub fn is_undecided(&self, allowed: Duration) -> bool {
        let has_failed = self.beyond(allowed).next().is_some();
        match self.open_gap() {
            Some(gap) => self.good > 0 || gap.length() <= allowed.max(LEAST_FOLLOWED),
            None => self.owed > 0 && !has_failed,
        }
    }
}
