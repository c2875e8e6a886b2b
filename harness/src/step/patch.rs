//! `patch`.

use http::Method;

use super::{Call, Cell, Failure, Halt, Outcome};
use crate::api::{JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, object, segment};
use crate::scenario::verbs::{Patch, PatchKind};

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, patch: &Patch) -> Result<Outcome, Halt> {
    patch.patch.check(&patch.selector).map_err(Failure::new)?;
    let (api, resource, paths) = cell.written_by(&patch.patch.query(&patch.selector, call.namespace)).await?;
    let content_type = match patch.kind {
        PatchKind::Merge => MERGE_PATCH,
        PatchKind::Json => JSON_PATCH,
        PatchKind::Strategic => STRATEGIC_PATCH,
    };
    let body = patch.with.to_json()?;
    if resource.kind == "Secret" {
        cell.secrets.learn_data(&body);
        object::list(&body).iter().for_each(|operation| cell.secrets.learn(object::text(&operation["value"])));
    }
    let subresource = patch.subresource.as_deref().map(|name| format!("/{}", segment(name))).unwrap_or_default();
    let mut outcome = Outcome::default();
    for path in paths {
        outcome.note(&api.write(Method::PATCH, &format!("{path}{subresource}"), content_type, &body).await?);
    }
    Ok(outcome)
}
