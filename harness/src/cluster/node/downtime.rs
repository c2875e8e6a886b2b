//! A record of when a step had the control plane or a node down.

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// Objects tell the time in whole seconds, and a program takes a moment to notice a loss.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Period {
    /// None for the control plane.
    pub node: Option<String>,
    pub since: Timestamp,
    /// None while it lasts.
    pub until: Option<Timestamp>,
}

#[derive(Default)]
pub struct Downtime(Mutex<Vec<Period>>);

impl Downtime {
    pub(in crate::cluster) fn begin(&self, node: Option<&str>) {
        self.0.lock().push(Period { node: node.map(String::from), since: Timestamp::now(), until: None });
    }

    pub(in crate::cluster) fn end(&self, node: Option<&str>) {
        for period in self.0.lock().iter_mut().filter(|period| period.node.as_deref() == node) {
            period.until.get_or_insert_with(Timestamp::now);
        }
    }

    /// Notes that a node, or else the control plane, is down while some work lasts.
    pub(in crate::cluster) async fn during<T>(&self, node: Option<&str>, work: impl Future<Output = T>) -> T {
        self.begin(node);
        let done = work.await;
        self.end(node);
        done
    }

    pub fn periods(&self) -> Vec<Period> {
        self.0.lock().clone()
    }

    pub fn is_stopped(&self, node: &str) -> bool {
        self.0.lock().iter().any(|period| period.node.as_deref() == Some(node) && period.until.is_none())
    }

    /// Whether this node or the control plane was down at a moment.
    pub fn covers(&self, node: &str, at: Timestamp) -> bool {
        self.0.lock().iter().any(|period| period.node.as_deref().is_none_or(|down| down == node) && period.covers(at))
    }

    pub fn covers_control_plane(&self, at: Timestamp) -> bool {
        self.0.lock().iter().any(|period| period.node.is_none() && period.covers(at))
    }
}

impl Period {
    fn covers(&self, at: Timestamp) -> bool {
        self.since - SLACK <= at && self.until.is_none_or(|until| at <= until + SLACK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_covers_its_own_node_and_the_control_planes_covers_all() {
        let downtime = Downtime::default();
        let hour = SignedDuration::from_hours(1);
        downtime.begin(Some("a"));
        let now = Timestamp::now();
        assert!(downtime.is_stopped("a") && downtime.covers("a", now + hour));
        assert!(!downtime.covers("b", now) && !downtime.covers("a", now - hour));
        downtime.end(Some("a"));
        assert!(!downtime.is_stopped("a") && downtime.covers("a", now) && !downtime.covers("a", now + hour));
        downtime.begin(None);
        assert!(downtime.covers("b", now + hour) && !downtime.is_stopped("b"));
    }
}
