//! Reads what our pytest plugin writes: a line of JSON whenever a test begins or ends.

use std::io::BufRead;

use indexmap::IndexSet;
use serde::Deserialize;

use super::collect::{Case, Collector};
use crate::results::Status;

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Begun {
        name: String,
    },
    Ended {
        name: String,
        status: Status,
        seconds: f64,
        message: String,
        output: String,
    },
    /// By `pytest.exit` or an interrupt.
    Stopped {
        message: String,
    },
}

pub(super) fn read(events: impl BufRead, into: &mut Collector<'_>) {
    let mut running = IndexSet::new();
    for event in serde_json::Deserializer::from_reader(events).into_iter() {
        match event {
            Ok(Event::Begun { name }) => _ = running.insert(name),
            Ok(Event::Ended { name, status, seconds, message, output }) => {
                running.swap_remove(&name);
                into.add(Case { name, status, seconds, message, output, group: String::new() });
            }
            Ok(Event::Stopped { message }) => into.fault(format!("pytest was stopped before its end: {message}")),
            Err(error) => {
                into.fault(format!("the results of pytest cannot be read: {error}"));
                break;
            }
        }
    }
    for name in running {
        into.add(Case { name, status: Status::Failed, message: "it did not finish".into(), ..Case::default() });
    }
}
