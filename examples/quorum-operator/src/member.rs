//! A member of the store. It holds no data, only the list of members that may no longer vote.
//!
//! Its two releases model a bug of Elasticsearch 7.0.0, which read a comma-separated list of nodes as one name.

use std::{collections::BTreeSet, sync::Mutex};

use clap::ValueEnum;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use crate::http::Handler;

/// The port that members listen on in their Pods.
pub const PORT: u16 = 7000;

/// `GET` lists the excluded members, `DELETE` readmits them all, and `POST …/NAME,NAME` excludes some.
pub const EXCLUSIONS: &str = "/voting/exclusions";

/// The release of the store to behave like.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Release {
    /// Reads a list of names as one name
    #[value(name = "7.0.0")]
    Faulty,
    /// Splits the list at its commas
    #[value(name = "7.0.1")]
    Fixed,
}

pub struct Member {
    store: String,
    release: Release,
    excluded: Mutex<BTreeSet<String>>,
}

impl Member {
    pub fn new(store: String, release: Release) -> Self {
        Self { store, release, excluded: Mutex::default() }
    }

    /// Members are named as a StatefulSet names its Pods.
    fn knows(&self, name: &str) -> bool {
        name.rsplit_once('-').is_some_and(|(store, ordinal)| store == self.store && ordinal.parse::<u32>().is_ok())
    }
}

impl Handler for Member {
    fn handle(&self, method: &Method, path: &str, _: &[u8]) -> (StatusCode, Value) {
        eprintln!("{method} {path}");
        let mut excluded = self.excluded.lock().expect("no handler panics");
        match (method, path.strip_prefix(EXCLUSIONS)) {
            (&Method::GET, Some("")) => {}
            (&Method::DELETE, Some("")) => excluded.clear(),
            (&Method::POST, Some(rest)) if let Some(list) = rest.strip_prefix('/') => {
                let names: Vec<_> = match self.release {
                    Release::Faulty => vec![list],
                    Release::Fixed => list.split(',').collect(),
                };
                if let Some(name) = names.iter().find(|name| !self.knows(name)) {
                    return (StatusCode::BAD_REQUEST, json!({"error": format!("no member is named [{name}]")}));
                }
                excluded.extend(names.into_iter().map(String::from));
                eprintln!("excluded from voting: {}", Vec::from_iter(excluded.iter().cloned()).join(" "));
            }
            _ => return (StatusCode::NOT_FOUND, json!({"error": "no such request"})),
        }
        (StatusCode::OK, json!({"excluded": *excluded}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(member: &Member, method: Method, suffix: &str) -> (u16, Value) {
        let (status, body) = member.handle(&method, &format!("{EXCLUSIONS}{suffix}"), b"");
        (status.as_u16(), body)
    }

    #[test]
    fn the_faulty_release_takes_one_name_but_not_a_list() {
        let member = Member::new("demo".into(), Release::Faulty);
        let refusal = json!({"error": "no member is named [demo-1,demo-2]"});
        assert_eq!(call(&member, Method::POST, "/demo-1,demo-2"), (400, refusal));
        assert_eq!(call(&member, Method::POST, "/demo-2"), (200, json!({"excluded": ["demo-2"]})));
    }

    #[test]
    fn the_fixed_release_takes_a_list_and_readmits() {
        let member = Member::new("demo".into(), Release::Fixed);
        let both = json!({"excluded": ["demo-1", "demo-2"]});
        assert_eq!(call(&member, Method::POST, "/demo-1,demo-2"), (200, both));
        assert_eq!(call(&member, Method::DELETE, ""), (200, json!({"excluded": []})));
    }

    #[test]
    fn a_list_with_a_stranger_excludes_nobody() {
        let member = Member::new("demo".into(), Release::Fixed);
        assert_eq!(call(&member, Method::POST, "/demo-1,other-2").0, 400);
        assert_eq!(call(&member, Method::GET, ""), (200, json!({"excluded": []})));
    }
}
