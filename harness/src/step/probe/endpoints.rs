//! Where no request can be sent: whether the Service has a ready endpoint.

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use kubematrix_core::judge::Outcome;
use kubematrix_core::object::{list, text};
use kubematrix_core::probe::Sample;
use kubematrix_core::query::{Query, Subject};
use serde_json::Value;
use tokio::time::sleep;

use super::{Question, Reporter};
use crate::api::{Api, Seen};
use crate::poll::millis;

/// It looks at every change, so that it misses no outage however short, and in between as often as requests are sent.
pub async fn run(api: Api, question: Question, service: Value, reporter: Reporter) -> Result<()> {
    let port = question.port_in(&service).map(|port| text(&port["name"])).unwrap_or_default();
    let subject = Subject::Kind { api_version: "v1".into(), kind: "Endpoints".into() };
    let mut news = api.observe(Query { subject, ..question.service.clone() });
    let mut is_served = false;
    loop {
        tokio::select! {
            () = reporter.stop.cancelled() => return Ok(()),
            () = sleep(millis(200)) => {}
            Some(seen) = news.next() => match seen {
                Ok(Seen::All(all)) => is_served = all.iter().any(|endpoints| has_ready(endpoints, port)),
                Ok(Seen::Changed(endpoints)) => is_served = has_ready(&endpoints, port),
                Ok(Seen::Gone(_)) => is_served = false,
                // While the API server is away, a proxy keeps the endpoints that it has.
                Err(_) => {}
            },
        }
        if is_served {
            reporter
                .served(Timestamp::now(), Outcome { is_stand_in: true, ..Outcome::said("it has a ready endpoint") });
        } else {
            reporter.add(Timestamp::now(), Sample::Failed("it has no ready endpoint".into()));
        }
    }
}

fn has_ready(endpoints: &Value, port: &str) -> bool {
    list(&endpoints["subsets"]).iter().any(|subset| {
        !list(&subset["addresses"]).is_empty() && list(&subset["ports"]).iter().any(|it| text(&it["name"]) == port)
    })
}
