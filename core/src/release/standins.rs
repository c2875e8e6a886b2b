//! Makes up for what a release expects of a cluster and cannot have here: its own programs, and its Service range.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use crate::object::{self, list, text};
use regex::{Captures, Regex};
use serde_json::{Value, json};

/// A change to an installed object: its whole new manifest, and a merge patch to the same effect.
pub struct Amendment {
    pub body: Value,
    pub patch: Value,
}

pub fn has_conversion_webhook(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

/// Whether storing an object of this apiVersion would call the CRD's conversion webhook.
pub fn needs_conversion(crd: &Value, api_version: &str) -> bool {
    let stored = list(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true);
    let stored_name = stored.and_then(|version| version["name"].as_str());
    has_conversion_webhook(crd) && api_version.rsplit('/').next() != stored_name
}

/// A CRD without its conversion webhook. With `store_anything`, the storage version prunes nothing, so an object of
/// another version is judged by its own schema alone.
pub fn without_conversion(crd: &Value, store_anything: bool) -> Option<Amendment> {
    if !has_conversion_webhook(crd) {
        return None;
    }
    let mut body = crd.clone();
    body["spec"]["conversion"] = json!({"strategy": "None"});
    for version in body["spec"]["versions"].as_array_mut()? {
        if store_anything && version["storage"] == true && version["schema"].is_object() {
            version["schema"]["openAPIV3Schema"] =
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        }
    }
    let none =
        json!({"strategy": "None", "webhook": null, "webhookClientConfig": null, "conversionReviewVersions": null});
    Some(Amendment { patch: json!({"spec": {"conversion": none, "versions": body["spec"]["versions"]}}), body })
}

/// Rendered text with each address that has moved replaced. Its comments and its order stay.
pub fn with_moved_addresses(rendered: &str, moved: &BTreeMap<Ipv4Addr, Ipv4Addr>) -> String {
    let address = Regex::new(r"[0-9]+(?:\.[0-9]+){3,}").expect("it is a valid pattern");
    let replacement = |found: &Captures<'_>| {
        let place = found[0].parse().ok().and_then(|fixed| moved.get(&fixed));
        place.map_or_else(|| found[0].to_owned(), Ipv4Addr::to_string)
    };
    address.replace_all(rendered, replacement).into()
}

/// Where Services' fixed addresses go. Which range a cluster has is not up to its version.
pub struct Addresses {
    /// The first two octets of the cluster's range, if that is IPv4.
    network: Option<[u8; 2]>,
    /// No two get the same address, so a change of address stays one and no conflict is made up.
    pub moved: BTreeMap<Ipv4Addr, Ipv4Addr>,
}

impl Addresses {
    /// For the /16 of a Service's address.
    pub fn around(address: &str) -> Self {
        let network = address.parse().ok().map(|address: Ipv4Addr| [address.octets()[0], address.octets()[1]]);
        Self { network, moved: BTreeMap::new() }
    }

    pub fn move_cluster_ips(&mut self, body: &mut Value) {
        if (object::api_version(body), object::kind(body)) != ("v1", "Service") {
            return;
        }
        for pointer in ["/spec/clusterIP", "/spec/clusterIPs/0", "/spec/clusterIPs/1"] {
            if let Some(address) = body.pointer_mut(pointer)
                && let Ok(fixed) = text(address).parse()
            {
                *address = self.place_of(fixed).to_string().into();
            }
        }
    }

    fn place_of(&mut self, fixed: Ipv4Addr) -> Ipv4Addr {
        let Some([a, b]) = self.network.filter(|network| !fixed.octets().starts_with(network)) else { return fixed };
        let [.., c, d] = fixed.octets();
        let candidates = (0..=u8::MAX).map(|step| Ipv4Addr::new(a, b, c.wrapping_add(step), d));
        let mut free = candidates.filter(|address| !self.moved.values().any(|taken| taken == address));
        let place = free.next().unwrap_or(fixed);
        *self.moved.entry(fixed).or_insert(place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_addresses_move() {
        let moved = BTreeMap::from([(Ipv4Addr::new(10, 0, 0, 1), Ipv4Addr::new(127, 96, 0, 1))]);
        let rendered = with_moved_addresses("[10.0.0.1,10.0.0.1] 10.0.0.10 110.0.0.1 10.0.0.1.5", &moved);
        assert_eq!(rendered, "[127.96.0.1,127.96.0.1] 10.0.0.10 110.0.0.1 10.0.0.1.5");
    }
}
