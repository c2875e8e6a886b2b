//! Why a client keeps writing an object.

use futures::StreamExt;
use kubematrix_core::object;
use kubematrix_core::report::text::some_of;
use kubematrix_core::writes::{self, Leaf};
use serde_json::Value;

use super::tally::Written;
use crate::api::{Api, with_query};

const FIELDS_SHOWN: usize = 8;
const MOST_DRY_RUNS: usize = 200;

/// Such as "wrote Service/web 40 times, and each time changed spec.replicas".
pub async fn describe(api: &Api, written: &Written) -> String {
    let (about, stored) = (&written.last.object_ref, &written.last.response_object);
    let kind = if stored["metadata"]["uid"].is_string() { object::kind(stored) } else { &about.resource };
    let title = if about.name.is_empty() { kind.into() } else { format!("{kind}/{}", about.name) };
    let count = match written.count() {
        1 => "once".into(),
        count => format!("{count} times"),
    };
    format!("wrote {title} {count}{}", cause(api, written).await)
}

async fn cause(api: &Api, written: &Written) -> String {
    let request = &written.last;
    let (sent, stored) = (&request.request_object, &request.response_object);
    let shown = |fields: Vec<String>| some_of(fields, FIELDS_SHOWN, ", ");
    if let Some(response) = request.response_status.as_ref().filter(|response| response.code >= 400) {
        return format!(", and its last {} was refused with status {}", request.verb, response.code);
    }
    if stored.is_null() {
        return format!(", last by {}", request.verb);
    }
    if !written.stored_before["metadata"]["uid"].is_null() {
        let changed = writes::differences(&written.stored_before, stored);
        if !changed.is_empty() {
            return format!(", and keeps changing {}", shown(changed));
        }
    }
    let effect = if written.changed_nothing() { ", which changed nothing" } else { "" };
    if request.verb == "patch" {
        return format!("{effect}: it keeps sending {}", shown(writes::fields_of_patch(sent, stored)));
    }
    // The server takes `status` only through the subresource, and there nothing else.
    let is_status = request.object_ref.subresource == "status";
    let mut unkept = writes::differences(sent, stored);
    unkept.retain(|field| field.starts_with("status") == is_status);
    if !written.changed_nothing() && unkept.is_empty() {
        let is_undoing = written.stored_before["metadata"]["uid"].is_string();
        return if is_undoing { ", undoing what another client writes in between".into() } else { String::new() };
    }
    let mut filled_in = defaulted(api, &request.request_uri, stored, is_status).await;
    filled_in.retain(|field| !unkept.contains(field));
    let mut causes = Vec::new();
    if !unkept.is_empty() {
        causes.push(format!("the server does not keep what it sends for {}", shown(unkept)));
    }
    if !filled_in.is_empty() {
        causes.push(format!("it may be leaving out a field that the server fills in: {}", shown(filled_in)));
    }
    if causes.is_empty() {
        causes.push("it may be sending a field that the server drops".into());
    }
    format!("{effect}: {}", causes.join("; and "))
}

/// The fields that the server puts back when they are left out. The audit log has an update only after the server
/// has done so, and so dry runs have to tell.
async fn defaulted(api: &Api, uri: &str, stored: &Value, is_status: bool) -> Vec<String> {
    let path = with_query(uri.split('?').next().unwrap_or_default(), &[("dryRun", "All")]);
    let mut leaves = writes::leaves(stored);
    leaves.retain(|leaf| leaf.field.starts_with("status") == is_status && !leaf.of(stored).is_null());
    // Kubernetes adds a new field after the others, and a new field is the likeliest to be unknown to a client.
    leaves.reverse();
    leaves.truncate(MOST_DRY_RUNS);
    let try_without = |leaf: Leaf| {
        let (path, mut lacking) = (&path, stored.clone());
        async move {
            leaf.remove_from(&mut lacking);
            let answer = api.replace(path, &lacking).await.ok()?;
            (leaf.of(&answer) == leaf.of(stored)).then_some(leaf.field)
        }
    };
    let answers: Vec<Option<String>> = futures::stream::iter(leaves).map(try_without).buffered(4).collect().await;
    answers.into_iter().flatten().collect()
}
