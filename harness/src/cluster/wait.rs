//! Waiting for a part of a cluster to come up.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::time::{Instant, timeout};

use crate::poll::{Poll, millis};

const LIMIT: Duration = Duration::from_secs(300);
const ATTEMPT_LIMIT: Duration = Duration::from_secs(10);

/// Tries until `check` succeeds. `what` is the thing waited for, such as "a healthy API server".
pub async fn until<F: Future<Output = Result<()>>>(what: &str, check: impl Fn() -> F) -> Result<()> {
    tracing::debug!("waiting for {what}");
    let started = Instant::now();
    let mut poll = Poll::within(LIMIT, millis(50)).easing_off();
    loop {
        let attempt = timeout(ATTEMPT_LIMIT, check()).await.unwrap_or_else(|_| Err(anyhow!("there was no answer")));
        let Err(cause) = attempt else {
            tracing::debug!("the wait for {what} was over after {:.1?}", started.elapsed());
            return Ok(());
        };
        ensure!(poll.again().await, "waited {}s in vain for {what}: {cause:#}", LIMIT.as_secs());
    }
}
