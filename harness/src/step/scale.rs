//! `scale`: through the scale subresource, as an autoscaler would.

use http::Method;
use serde_json::json;

use super::{Call, Cell, Failure, Halt, Outcome};
use crate::api::MERGE_PATCH;
use crate::scenario::verbs::Scale;

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, scale: &Scale) -> Result<Outcome, Halt> {
    scale.scale.check(&scale.selector).map_err(Failure::new)?;
    let (api, _, paths) = cell.written_by(&scale.scale.query(&scale.selector, call.namespace)).await?;
    let (patch, mut outcome) = (json!({"spec": {"replicas": scale.replicas}}), Outcome::default());
    for path in paths {
        outcome.note(&api.write(Method::PATCH, &format!("{path}/scale"), MERGE_PATCH, &patch).await?);
    }
    Ok(outcome)
}
