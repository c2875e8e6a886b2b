//! Whether a node's proxy sends a Service's traffic where it should.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::object::{self, text};

/// On any cluster the proxy takes a moment to follow a Pod, and an application has to allow for that.
const USUAL_LAG: SignedDuration = SignedDuration::from_secs(1);

/// A Service's Pods by their address: whether each should get traffic, and since when that has been so.
#[derive(Default)]
pub struct Backends(HashMap<String, (bool, Timestamp)>);

impl Backends {
    /// Takes note of all of the Service's Pods as they are now.
    pub fn update<'a>(&mut self, pods: impl Iterator<Item = &'a Value>, now: Timestamp) {
        let ready = pods.filter(|pod| object::has_condition(pod, "Ready", "True") && !object::is_being_deleted(pod));
        let ready: Vec<&str> = ready.map(|pod| text(&pod["status"]["podIP"])).collect();
        for (address, (is_due, since)) in &mut self.0 {
            if *is_due != ready.contains(&address.as_str()) {
                (*is_due, *since) = (!*is_due, now);
            }
        }
        for address in ready {
            self.0.entry(address.into()).or_insert((true, now));
        }
    }

    /// Whether a Pod was ready to answer, while the proxy had no route at all, or one to a Pod that was long gone.
    pub fn were_misrouted(&self, routes: &[String], at: Timestamp) -> bool {
        let has_long_been = |due: bool, (is_due, since): &(bool, Timestamp)| *is_due == due && *since + USUAL_LAG < at;
        let is_stale = |address: &String| self.0.get(address).is_some_and(|state| has_long_been(false, state));
        self.0.values().any(|state| has_long_been(true, state)) && (routes.is_empty() || routes.iter().any(is_stale))
    }
}

/// The Pods' addresses to which kube-proxy's iptables rules send an address and port. None if it has no such rules for
/// any Service, as in its other modes.
pub fn routed_to(rules: &str, address: &str, port: u16) -> Option<Vec<String>> {
    let jumps_of = |chain: &str, parts: &[String]| -> Vec<&str> {
        let start = format!("-A {chain} ");
        let own = rules.lines().filter(|rule| rule.starts_with(&start) && parts.iter().all(|part| rule.contains(part)));
        own.filter_map(|rule| Some(rule.rsplit_once(" -j ")?.1.trim())).collect()
    };
    if !rules.contains(" -j KUBE-SVC-") {
        return None;
    }
    let mut routes = Vec::new();
    let parts = [format!(" -d {address}/"), " -p tcp ".into(), format!(" --dport {port} ")];
    for service in jumps_of("KUBE-SERVICES", &parts) {
        for endpoint in jumps_of(service, &[]) {
            for jump in jumps_of(endpoint, &[]) {
                let destination = jump.strip_prefix("DNAT --to-destination ").and_then(|it| it.rsplit_once(':'));
                routes.extend(destination.map(|(address, _)| address.trim_matches(['[', ']']).to_owned()));
            }
        }
    }
    Some(routes)
}
