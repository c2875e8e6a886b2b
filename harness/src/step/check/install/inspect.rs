//! What an accepted object still shows: the server's warnings, and the fields that it did not store.

use anyhow::{Result, bail};
use http::Method;
use kubematrix_core::crd::KIND as CRD;
use kubematrix_core::object;
use kubematrix_core::release::dropped::{How, losses};
use kubematrix_core::release::{Field, FindingType};
use serde_json::{Value, json};

use super::{Installer, is_built_in};
use crate::api::{JSON_PATCH, Resource};
use crate::step::check::write::{Target, Written};

impl Installer<'_> {
    /// With `for_kubectl`, an unknown field is a finding as the refusal that kubectl would make of it.
    pub(super) fn read_warnings(&mut self, target: &Target<'_>, warnings: &[String], for_kubectl: bool) {
        for warning in warnings {
            let (kind, field, message) = read_warning(warning);
            if kind != FindingType::ClientValidation || (for_kubectl && !self.validates_on_client()) {
                self.findings.push(target.manifest.finding(kind, field, message));
            }
        }
    }

    pub(super) async fn read_losses(&mut self, target: &Target<'_>, stored: &Value) -> Result<()> {
        for loss in losses(&target.body, stored, is_built_in(&target.body)) {
            let message = match &loss.how {
                How::Replaced(_) if loss.field.to_string() == "spec.replicas" && self.is_autoscaled(stored).await? => {
                    continue;
                }
                How::Replaced(value) => format!("accepted, but stored as {value}"),
                How::Doubtful { pointer, trial }
                    if !self.drops(target, stored, &loss.field, pointer, trial).await? =>
                {
                    continue;
                }
                _ => "accepted, but not stored".into(),
            };
            self.findings.push(target.manifest.finding(FindingType::FieldDropped, Some(loss.field), &message));
        }
        Ok(())
    }

    pub(super) fn note_losses(&mut self, target: &Target<'_>, stored: &Value) {
        let losses = losses(&target.body, stored, is_built_in(&target.body));
        if losses.iter().any(|loss| matches!(loss.how, How::Absent)) {
            self.trimmed.push(object::title(stored));
        }
    }

    async fn is_autoscaled(&self, stored: &Value) -> Result<bool> {
        let path = format!("/apis/autoscaling/v1/namespaces/{}/horizontalpodautoscalers", object::namespace(stored));
        let scales_it = |scaler: &Value| {
            let scaled = &scaler["spec"]["scaleTargetRef"];
            scaled["kind"] == stored["kind"] && scaled["name"] == object::name(stored)
        };
        Ok(self.writer.api.list(&path).await?.iter().any(scales_it))
    }

    /// Tries a value that is not zero, in a dry run. A server that refuses it, but not the same request without it,
    /// has at least seen it.
    async fn drops(
        &mut self,
        target: &Target<'_>,
        stored: &Value,
        field: &Field,
        at: &str,
        trial: &Value,
    ) -> Result<bool> {
        let Resource { api_version, kind, .. } = &target.resource;
        // A schema's keywords mean the same at every depth.
        let keys: Vec<&str> = field.keys().rev().take(if kind == CRD { 1 } else { usize::MAX }).collect();
        let key = format!("{api_version} {kind} {keys:?} {trial}");
        if let Some(known) = self.trials.get(&key) {
            return Ok(*known);
        }
        let dropped = match self.try_value(target, stored, Some((at, trial))).await?.stored {
            Ok(answer) => answer.pointer(at).is_none(),
            Err(_) => {
                if let Err(causes) = self.try_value(target, stored, None).await?.stored {
                    let (title, why) = (object::title(stored), &causes[0].1);
                    bail!("cannot tell whether {title} keeps {field}, since a dry run is refused: {why}");
                }
                false
            }
        };
        self.trials.insert(key, dropped);
        Ok(dropped)
    }

    /// What a dry run makes of an object with one more value, at a JSON pointer.
    async fn try_value(&self, target: &Target<'_>, stored: &Value, value: Option<(&str, &Value)>) -> Result<Written> {
        let patch: Value = value.iter().map(|(at, value)| json!({"op": "add", "path": at, "value": value})).collect();
        let path = format!("{}?dryRun=All", target.resource.path_of(stored));
        let mut written = self.writer.send(Method::PATCH, &path, JSON_PATCH, &patch).await?;
        if written.code == 404 {
            // It is a hook that is gone, or was itself only a dry run.
            let mut body = target.body.clone();
            if let Some((at, value)) = value {
                let Some(place) = body.pointer_mut(at) else {
                    return Ok(Written { stored: Ok(Value::Null), ..written });
                };
                *place = value.clone();
            }
            written = self.writer.try_create(&target.collection(), &body).await?;
        }
        Ok(written)
    }
}

fn read_warning(warning: &str) -> (FindingType, Option<Field>, &str) {
    // Where this is a warning, kubectl's default of strict validation makes it a refusal.
    if let Some(quoted) = warning.strip_prefix("unknown field ") {
        return (FindingType::ClientValidation, Some(Field::parse(quoted.trim_matches('"'))), warning);
    }
    let kind =
        if warning.to_lowercase().contains("deprecated") { FindingType::Deprecated } else { FindingType::Warning };
    match warning.split_once(": ").filter(|(field, _)| field.contains('.') && !field.contains(' ')) {
        Some((field, message)) => (kind, Some(Field::parse(field)), message),
        None => (kind, None, warning),
    }
}
