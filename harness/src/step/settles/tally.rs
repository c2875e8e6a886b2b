//! One client's writes, by object.

use std::collections::HashSet;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use kubematrix_core::scenario::verbs::Settles;
use kubematrix_core::writes;
use serde_json::Value;

use crate::cluster::audit::Request;
use crate::step::identity::Identity;

/// These are written for as long as a sound program runs.
const ROUTINE: [&str; 2] = ["leases", "events"];
/// Questions, and connections to a Pod, have the verb `create` but store nothing.
const QUESTION_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];
const CONNECTIONS: [&str; 5] = ["exec", "attach", "portforward", "proxy", "token"];
/// So many writes in a row look like a loop, or so many that change nothing.
const SUSPECT_WRITES: usize = 8;
const SUSPECT_IDLE_WRITES: usize = 3;
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    group: String,
    resource: String,
    namespace: String,
    name: String,
}

pub struct Tally {
    identity: Identity,
    /// Whether it has made any request.
    pub has_spoken: bool,
    /// It grows with each write, when that arrives and when it is answered.
    pub signs_of_writing: usize,
    objects: IndexMap<Key, Written>,
    /// The objects through which it elects a leader.
    locks: HashSet<Key>,
}

/// The writes of one object.
#[derive(Default)]
pub struct Written {
    /// The server cannot log the answer to a patch in YAML, and knows a new object's name only when it answers.
    arrivals: usize,
    answers: usize,
    pub last: Request,
    /// What the write before the last one stored.
    pub stored_before: Value,
    /// When the latest writes came, since the last pause.
    streak: Vec<Timestamp>,
    /// How many of those changed nothing.
    idle: usize,
}

impl Written {
    pub fn count(&self) -> usize {
        self.arrivals.max(self.answers)
    }

    /// Whether the last write left the object as the one before it had.
    pub fn changed_nothing(&self) -> bool {
        let version = &self.last.response_object["metadata"]["resourceVersion"];
        version.is_string() && *version == self.stored_before["metadata"]["resourceVersion"]
    }

    fn add(&mut self, request: Request) {
        let Some(response) = &request.response_status else {
            self.arrivals += 1;
            if self.last.response_status.is_none() {
                self.last = request;
            }
            return;
        };
        self.answers += 1;
        let at = request.at().unwrap_or_default();
        if self.streak.last().is_some_and(|last| since(*last, at) >= Settles::USUAL_QUIET) {
            (self.streak, self.idle) = (Vec::new(), 0);
        }
        self.streak.push(at);
        // A conflict in between says less than the writes around it.
        if response.code != 409 || self.last.response_object["metadata"]["uid"].is_null() {
            self.stored_before = std::mem::replace(&mut self.last, request).response_object;
            self.idle += usize::from(self.changed_nothing());
        }
    }
}

fn since(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

fn stores_something(request: &Request) -> bool {
    let about = &request.object_ref;
    request.is_write()
        && !about.resource.is_empty()
        && !ROUTINE.contains(&about.resource.as_str())
        && !QUESTION_GROUPS.contains(&about.api_group.as_str())
        && !CONNECTIONS.contains(&about.subresource.as_str())
        && !request.request_uri.contains("dryRun=")
}

impl Tally {
    pub fn new(identity: Identity) -> Self {
        Self { identity, has_spoken: false, signs_of_writing: 0, objects: IndexMap::new(), locks: HashSet::new() }
    }

    /// Counts from zero again, and remembers what was last stored.
    pub fn count_afresh(&mut self) {
        for written in self.objects.values_mut() {
            (written.arrivals, written.answers) = (0, 0);
        }
    }

    pub fn add(&mut self, request: Request) {
        if !self.identity.made(&request) {
            return;
        }
        self.has_spoken = true;
        if !stores_something(&request) {
            return;
        }
        let about = &request.object_ref;
        let key = Key {
            group: about.api_group.clone(),
            resource: about.resource.clone(),
            namespace: about.namespace.clone(),
            name: about.name.clone(),
        };
        if writes::is_a_lock(&request.response_object) {
            self.objects.shift_remove(&key);
            self.locks.insert(key);
        } else if !self.locks.contains(&key) {
            self.signs_of_writing += 1;
            if request.response_status.is_some() || request.verb != "create" {
                self.objects.entry(key).or_default().add(request);
            }
        }
    }

    pub fn of(&self, key: &Key) -> Option<&Written> {
        self.objects.get(key)
    }

    pub fn busiest(&self) -> Vec<&Written> {
        let mut all: Vec<&Written> = self.objects.values().filter(|written| written.count() > 0).collect();
        all.sort_by_key(|written| std::cmp::Reverse(written.count()));
        all
    }

    /// The object that it seems to be writing in a loop, and how long a pause would show that it is not.
    pub fn suspect(&self, now: Timestamp) -> Option<(Key, Duration)> {
        let mut suspects = Vec::new();
        for (key, written) in &self.objects {
            let [first, .., last] = written.streak[..] else { continue };
            let pace = since(first, last) / (written.streak.len() as u32 - 1);
            let patience = (pace * 3).clamp(LEAST_PATIENCE, Settles::USUAL_QUIET);
            let is_busy = written.streak.len() >= SUSPECT_WRITES || written.idle >= SUSPECT_IDLE_WRITES;
            if is_busy && since(last, now) < patience {
                suspects.push((written.streak.len(), key, patience));
            }
        }
        let (_, key, patience) = suspects.into_iter().max_by_key(|(writes, ..)| *writes)?;
        Some((key.clone(), patience))
    }
}
