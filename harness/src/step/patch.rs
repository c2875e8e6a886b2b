//! `patch`.

use http::Method;
use kubematrix_core::matcher::{Loss, Stored, not_kept};
use kubematrix_core::object;
use kubematrix_core::query::Query;
use kubematrix_core::scenario::verbs::{Patch, PatchKind};

use super::target::{self, Destination};
use super::{Call, Cell, Halt, Outcome, add_reply, schemas};
use crate::api::{JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, segment};

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, patch: &Patch) -> Result<Outcome, Halt> {
    let query = target::query(cell, call, &patch.patch, &patch.selector)?;
    let Destination { api, resource, paths } = target::destination(cell.api(), &query).await?;
    let content_type = match patch.kind {
        PatchKind::Merge => MERGE_PATCH,
        PatchKind::Json => JSON_PATCH,
        PatchKind::Strategic => STRATEGIC_PATCH,
    };
    let body = cell.value(&patch.with)?.to_json()?;
    if resource.kind == "Secret" {
        cell.secrets.learn_data(&body);
        object::list(&body).iter().for_each(|operation| cell.secrets.learn(object::text(&operation["value"])));
    }
    let subresource = patch.subresource.as_deref().map(|name| format!("/{}", segment(name))).unwrap_or_default();
    let mut outcome = Outcome::default();
    for path in paths {
        let path = format!("{path}{subresource}");
        // It only tells a field that was ignored from one that was changed, so the patch does not depend on it.
        let before = cell.api().get(&path).await.unwrap_or_default();
        let reply = api.write(Method::PATCH, &path, content_type, &body).await?;
        add_reply(&mut outcome, &reply);
        let unchanged = not_kept(&body, &before);
        let after = reply.json()?;
        for loss in not_kept(&body, &after) {
            let (step, field) = (call.name, &loss.field);
            let is_dropped = match loss.stored {
                Stored::Nothing => true,
                // A scale has fields of its own.
                Stored::NothingForEmpty | Stored::NothingForNull if subresource == "/scale" => false,
                Stored::NothingForEmpty => is_unknown(cell, &query, &loss).await,
                Stored::NothingForNull => {
                    if after == before {
                        cell.warn(format!("step `{step}` changed nothing: {query} had no {field} to remove"));
                    } else if unchanged.contains(&loss) && is_unknown(cell, &query, &loss).await {
                        cell.warn(format!("step `{step}`: {query} has no field {field} to remove"));
                    }
                    false
                }
                Stored::Other(_) if unchanged.contains(&loss) => true,
                Stored::Other(_) => {
                    cell.warn(format!("step `{step}`: the server stored another value for {field} of {query}"));
                    false
                }
            };
            if is_dropped && !outcome.dropped.contains(&loss.field) {
                outcome.dropped.push(loss.field);
            }
        }
    }
    Ok(outcome)
}

/// Whether the server's schema shows that the kind has no such field.
async fn is_unknown(cell: &Cell<'_>, query: &Query, loss: &Loss) -> bool {
    matches!(schemas::of(cell, query).await, Ok(Some(schema)) if loss.is_unknown_to(&schema))
}
