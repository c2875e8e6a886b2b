//! `http`: a GET to a Service or a Pod, relayed by the API server.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{Call, Cell, Failure, Halt, Outcome};
use crate::api::{ApiError, object, segment};
use crate::scenario::Selector;
use crate::scenario::verbs::{Http, Scheme};

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, http: &Http) -> Result<Outcome, Halt> {
    let mut last = Failure::new("there was no answer");
    while let Ok(answer) = timeout_at(call.deadline, ask(cell, call, http)).await {
        last = match answer.map(|outcome| (outcome.judge(call.expect), outcome)) {
            Ok((Ok(()), outcome)) => return Ok(outcome),
            Ok((Err(shortfall), outcome)) => Failure { output: outcome.output, ..Failure::new(shortfall) },
            Err(error) => Failure::new(error.to_string()),
        };
        sleep(Duration::from_millis(300).min(call.deadline - Instant::now())).await;
    }
    Err(Failure { output: last.output, ..call.timed_out(last.message) }.into())
}

/// The application's answer. The API server's own, such as 503 for a Service with no endpoints, is an error.
async fn ask(cell: &Cell<'_>, call: &Call<'_>, http: &Http) -> Result<Outcome, ApiError> {
    let (api, query) = (cell.api(), http.http.query(&Selector::default(), call.namespace));
    let (resource, objects) = api.select(&query).await?;
    let target = objects.first().ok_or_else(|| ApiError::NotServed(format!("{query} does not exist")))?;
    let first_port =
        [&target["spec"]["ports"][0]["port"], &target["spec"]["containers"][0]["ports"][0]["containerPort"]];
    let port = http.port.clone().or_else(|| first_port.iter().find_map(|port| Some(port.as_u64()?.to_string())));
    let scheme = if http.scheme == Scheme::Https { "https" } else { "http" };
    let address = format!("{scheme}:{}:{}", segment(object::name(target)), segment(&port.unwrap_or_default()));
    let path = http.path.as_deref().unwrap_or_default().trim_start_matches('/').replace(' ', "%20");
    let request = http::Request::get(format!("{}/{address}/proxy/{path}", resource.collection(call.namespace)));
    let request = http.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let reply = api.exchange(request, Vec::new()).await?;
    let mut outcome = Outcome::default();
    outcome.note(&reply);
    let from_relay = reply.json().is_ok_and(|body| body["kind"] == "Status" && body["status"] == "Failure")
        || (reply.code == 503 && outcome.body.starts_with("Error"));
    if from_relay {
        reply.accepted()?;
    }
    let failed = outcome.status.filter(|code| *code >= 300);
    Ok(Outcome {
        refusal: failed.map(|code| format!("status {code}: {}", outcome.body)),
        output: outcome.body.clone(),
        ..outcome
    })
}
