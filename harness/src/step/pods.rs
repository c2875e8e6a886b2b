//! The Pods behind a target.

use jiff::Timestamp;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::query::{Query, Subject};
use serde_json::Value;

use crate::api::{Api, ApiError, segment, with_query};

/// The Pods that a query selects, or those of the workloads and Services that it selects.
pub async fn behind(api: &Api, query: &Query) -> Result<Vec<Value>, ApiError> {
    let (resource, objects) = api.select(query).await?;
    if resource.kind == "Pod" {
        return Ok(objects);
    }
    let mut pods = Vec::new();
    for selector in objects.iter().map(|object| selector(&object["spec"]["selector"])).filter(|text| !text.is_empty()) {
        let subject = Subject::Kind { api_version: "v1".into(), kind: "Pod".into() };
        pods.extend(
            api.select(&Query { subject, namespace: query.namespace.clone(), name: String::new(), selector }).await?.1,
        );
    }
    Ok(pods)
}

/// A workload's or a Service's selector as a query spells it.
pub fn selector(selector: &Value) -> String {
    let labels = selector.get("matchLabels").unwrap_or(selector).as_object().into_iter().flatten();
    let labels = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    let expressions = list(&selector["matchExpressions"]).iter().map(|expression| {
        let (key, values) =
            (text(&expression["key"]), list(&expression["values"]).iter().map(text).collect::<Vec<_>>());
        match text(&expression["operator"]) {
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}

/// The status of each container, init containers first.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|key| list(&pod["status"][key]))
}

/// Which lines of a log are wanted.
#[derive(Clone, Copy)]
pub enum Part {
    All,
    Last(u32),
    Since(Timestamp),
}

/// A container's log, with that of the run before if it has restarted, and whether those are all its runs.
pub async fn log(api: &Api, pod: &Value, container: &Value, part: Part) -> Result<(String, bool), ApiError> {
    let path = format!("/api/v1/namespaces/{}/pods/{}/log", object::namespace(pod), segment(object::name(pod)));
    let path = with_query(&path, &[("container", text(&container["name"]))]);
    let path = match part {
        Part::All => path,
        Part::Last(count) => with_query(&path, &[("tailLines", &count.to_string())]),
        // The server's own `sinceTime` counts in whole seconds.
        Part::Since(_) => with_query(&path, &[("timestamps", "true")]),
    };
    let wanted = |log: String| if let Part::Since(start) = part { lines_since(&log, start) } else { log };
    let current = wanted(api.get_text(&path).await?);
    if container["restartCount"] == 0 || !container["state"]["waiting"].is_null() {
        return Ok((current, container["restartCount"] == 0));
    }
    let previous = api.get_text(&with_query(&path, &[("previous", "true")])).await;
    // Once it has removed the earlier container, the kubelet answers 200 with a complaint in place of the log.
    let previous = previous.ok().filter(|log| !log.starts_with("unable to retrieve container logs"));
    let whole = previous.is_some() && container["restartCount"] == 1;
    Ok((wanted(previous.unwrap_or_default()) + &current, whole))
}

/// The lines from a moment on, without their timestamps.
fn lines_since(log: &str, start: Timestamp) -> String {
    let lines = log.split_inclusive('\n').filter_map(|line| line.split_once(' '));
    lines.filter(|(at, _)| at.parse::<Timestamp>().is_ok_and(|at| at >= start)).map(|(_, line)| line).collect()
}
