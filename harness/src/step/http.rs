//! `http`: a GET to a Service or a Pod, relayed by the API server.

use std::collections::BTreeMap;
use std::sync::Arc;

use kubematrix_core::object;
use kubematrix_core::query::Query;
use kubematrix_core::scenario::Selector;
use kubematrix_core::scenario::verbs::{Http, Scheme};
use tokio::time::timeout_at;

use super::{Call, Cell, Failure, Halt, Outcome, add_reply, failure_of};
use crate::api::{Api, segment};
use crate::poll::millis;

/// The step's options as they are at this moment.
struct Get {
    port: Arc<Option<String>>,
    path: Arc<Option<String>>,
    headers: Arc<BTreeMap<String, String>>,
    scheme: Scheme,
}

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, http: &Http) -> Result<Outcome, Halt> {
    let mut last = Failure::new("there was no answer");
    let query = cell.value(&http.http)?.query(&Selector::default(), call.namespace)?;
    let get = Get {
        port: cell.value(&http.port)?,
        path: cell.value(&http.path)?,
        headers: cell.value(&http.headers)?,
        scheme: http.scheme,
    };
    let api = cell.api();
    let mut poll = call.poll(millis(300));
    while let Ok(answer) = timeout_at(call.deadline, ask(&api, &query, &get)).await {
        last = match answer.map(|outcome| (outcome.judge(call.expect), outcome)) {
            Ok((Ok(()), outcome)) => {
                tracing::debug!("the wait for {query} ended: it answered as expected");
                return Ok(outcome);
            }
            Ok((Err(shortfall), outcome)) => Failure { output: outcome.output, ..shortfall },
            Err(failure) => failure,
        };
        if !poll.again().await {
            break;
        }
    }
    tracing::debug!("the wait for {query} ended at its deadline");
    Err(call.timed_out(last).into())
}

/// The application's answer. The API server's own, such as 503 for a Service with no endpoints, is an error.
async fn ask(api: &Api, query: &Query, http: &Get) -> Result<Outcome, Failure> {
    let (resource, objects) = api.select(query).await.map_err(failure_of)?;
    let target = objects.first().ok_or_else(|| Failure::absent(format!("{query} does not exist")))?;
    let first_port =
        [&target["spec"]["ports"][0]["port"], &target["spec"]["containers"][0]["ports"][0]["containerPort"]];
    let port =
        Option::clone(&http.port).or_else(|| first_port.iter().find_map(|port| Some(port.as_u64()?.to_string())));
    let scheme = if http.scheme == Scheme::Https { "https" } else { "http" };
    let address = format!("{scheme}:{}:{}", segment(object::name(target)), segment(&port.unwrap_or_default()));
    let path = http.path.as_deref().unwrap_or_default().trim_start_matches('/').replace(' ', "%20");
    let request = http::Request::get(format!("{}/{address}/proxy/{path}", resource.collection(&query.namespace)));
    let request = http.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let reply = api.exchange(request, Vec::new()).await.map_err(failure_of)?;
    let mut outcome = Outcome::default();
    add_reply(&mut outcome, &reply);
    let from_relay = reply.json().is_ok_and(|body| body["kind"] == "Status" && body["status"] == "Failure")
        || (reply.code == 503 && outcome.body.starts_with("Error"));
    if from_relay {
        reply.accepted().map_err(failure_of)?;
    }
    let failed = outcome.status.filter(|code| *code >= 300);
    Ok(Outcome {
        refusal: failed.map(|code| format!("status {code}: {}", outcome.body)),
        output: outcome.body.clone(),
        ..outcome
    })
}
