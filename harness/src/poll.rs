//! Trying something again and again until a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Paces a loop: `while !done() { if !poll.again().await { give up } }`.
pub struct Poll {
    deadline: Instant,
    pause: Duration,
    longest_pause: Duration,
    easing_since: Option<Instant>,
}

impl Poll {
    pub fn until(deadline: Instant, pause: Duration) -> Self {
        Self { deadline, pause, longest_pause: pause, easing_since: None }
    }

    pub fn within(limit: Duration, pause: Duration) -> Self {
        Self::until(Instant::now() + limit, pause)
    }

    /// Makes each pause half as long again as the last, up to this.
    pub fn slowing_to(self, longest_pause: Duration) -> Self {
        Self { longest_pause, ..self }
    }

    /// Makes each pause at least a fiftieth of the wait so far, which leaves a slow host time for the work itself.
    pub fn easing_off(self) -> Self {
        Self { easing_since: Some(Instant::now()), ..self }
    }

    /// Pauses, or returns false if the time is up. The last pause ends at the deadline, which leaves one more try.
    pub async fn again(&mut self) -> bool {
        let now = Instant::now();
        if now >= self.deadline {
            return false;
        }
        let least = self.easing_since.map_or(Duration::ZERO, |since| (now - since) / 50);
        sleep_until(self.deadline.min(now + self.pause.max(least))).await;
        self.pause = (self.pause * 3 / 2).min(self.longest_pause);
        true
    }
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_pause_never_outlasts_the_deadline_and_leaves_one_more_try() {
        let mut poll = Poll::within(millis(500), Duration::from_secs(3600));
        assert!(poll.again().await);
        assert!(!poll.again().await);
    }
}
