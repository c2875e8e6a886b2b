use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::*;

const TIMEOUT: &str = "Timeout: request did not complete within requested timeout 34s";

/// A server that fails so many requests and accepts the rest, and the number of requests that it has had.
fn failing(failures: usize, code: u16, message: &'static str) -> (Api, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let answer = tower::service_fn(move |_: Request<Body>| {
        let code = if counter.fetch_add(1, Ordering::Relaxed) < failures { code } else { 200 };
        let body = Body::from(json!({"message": message}).to_string().into_bytes());
        async move { Ok::<_, Infallible>(http::Response::builder().status(code).body(body).unwrap()) }
    });
    (Api::over(kube::Client::new(answer, "default")), requests)
}

#[tokio::test]
async fn an_overloaded_server_is_asked_again_and_has_then_refused_nothing() {
    let (recovering, _) = failing(1, 504, TIMEOUT);
    recovering.merge("/a", &json!({})).await.unwrap();
    let (overloaded, requests) = failing(usize::MAX, 500, "etcdserver: request timed out");
    assert!(matches!(overloaded.get("/a").await, Err(ApiError::Unreachable(_))));
    assert_eq!(requests.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_create_is_repeated_only_if_the_server_has_not_begun_it() {
    let (late, requests) = failing(1, 504, TIMEOUT);
    assert!(matches!(late.create("/a", &json!({})).await, Err(ApiError::Unreachable(_))));
    assert_eq!(requests.load(Ordering::Relaxed), 1);
    let (full, _) = failing(1, 429, "Too many requests, please try again later.");
    full.create("/a", &json!({})).await.unwrap();
    let (budget, _) = failing(1, 429, "Cannot evict pod as it would violate the pod's disruption budget.");
    assert!(budget.create("/a", &json!({})).await.unwrap_err().is(429));
}
