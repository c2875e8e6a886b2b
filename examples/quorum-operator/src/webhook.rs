//! The validating and the conversion webhook. Each answers in the review version that it was asked in.

use anyhow::{Context, Result, anyhow, ensure};
use hyper::{Method, StatusCode};
use kube::core::{
    Status,
    admission::{AdmissionResponse, AdmissionReview},
    conversion::{ConversionRequest, ConversionResponse, ConversionReview},
};
use serde_json::{Value, json};

use crate::{
    http::Handler,
    store::{self, Store},
};

const MAX_MEMBERS: i32 = 7;

/// Serves `/validate` and `/convert`.
pub struct Webhooks;

impl Handler for Webhooks {
    fn handle(&self, _: &Method, path: &str, body: &[u8]) -> (StatusCode, Value) {
        let review = match path {
            "/validate" => admit(body),
            "/convert" => convert(body),
            _ => Err(anyhow!("no such webhook")),
        };
        match review {
            Ok(review) => (StatusCode::OK, review),
            Err(error) => {
                eprintln!("{path}: {error:#}");
                (StatusCode::BAD_REQUEST, json!({"error": format!("{error:#}")}))
            }
        }
    }
}

fn admit(body: &[u8]) -> Result<Value> {
    let review: AdmissionReview<Store> = serde_json::from_slice(body)?;
    let request = review.try_into()?;
    let mut response = AdmissionResponse::from(&request);
    let store = request.object.as_ref().context("the review has no object")?;
    if let Err(reason) = validate(store, request.old_object.as_ref()) {
        response = response.deny(reason);
    }
    eprintln!("reviewed {:?} through {}: allowed={}", request.operation, request.kind.version, response.allowed);
    Ok(serde_json::to_value(response.into_review())?)
}

fn validate(new: &Store, old: Option<&Store>) -> Result<()> {
    // Whatever it holds, a Store on its way out must be able to lose its finalizer.
    if new.metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    let members = new.spec.members();
    ensure!((1..=MAX_MEMBERS).contains(&members), "a store has 1 to {MAX_MEMBERS} members, not {members}");
    ensure!(old.is_none_or(|old| old.spec.storage == new.spec.storage), "spec.storage cannot be changed");
    Ok(())
}

fn convert(body: &[u8]) -> Result<Value> {
    let mut request = ConversionRequest::from_review(serde_json::from_slice::<ConversionReview>(body)?)?;
    let target = &request.desired_api_version;
    eprintln!("converting {} to {target}", request.objects.len());
    let converted: Result<_> = request.objects.drain(..).map(|object| store::convert(object, target)).collect();
    let response = ConversionResponse::for_request(request);
    let response = match converted {
        Ok(objects) => response.success(objects),
        Err(error) => response.failure(Status::failure(&error.to_string(), "BadRequest")),
    };
    Ok(serde_json::to_value(response.into_review())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(path: &str, body: Value) -> (StatusCode, Value) {
        Webhooks.handle(&Method::POST, path, body.to_string().as_bytes())
    }

    fn store(members: i32, storage: &str) -> Value {
        json!({"metadata": {"name": "demo"}, "spec": {"image": "m", "members": members, "storage": storage}})
    }

    fn admission(new: Value, old: Value) -> Value {
        let request = json!({
            "uid": "7", "operation": "UPDATE", "userInfo": {}, "object": new, "oldObject": old,
            "kind": {"group": "quorum.example.com", "version": "v1", "kind": "Store"},
            "resource": {"group": "quorum.example.com", "version": "v1", "resource": "stores"},
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": request});
        post("/validate", review).1
    }

    #[test]
    fn a_valid_store_is_admitted_in_the_version_of_the_review() {
        let review = admission(store(7, "1Gi"), store(1, "1Gi"));
        assert_eq!(review["apiVersion"], "admission.k8s.io/v1beta1");
        assert_eq!(review["response"]["uid"], "7");
        assert_eq!(review["response"]["allowed"], true);
    }

    #[test]
    fn an_invalid_store_is_denied_with_the_reason() {
        for (new, reason) in [
            (store(0, "1Gi"), "a store has 1 to 7 members, not 0"),
            (store(8, "1Gi"), "a store has 1 to 7 members, not 8"),
            (store(3, "2Gi"), "spec.storage cannot be changed"),
        ] {
            let response = &admission(new, store(3, "1Gi"))["response"];
            assert_eq!(response["allowed"], false);
            assert_eq!(response["status"]["message"], reason);
        }
    }

    #[test]
    fn an_invalid_store_can_still_be_finalized() {
        let mut leaving = store(0, "1Gi");
        leaving["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z");
        assert_eq!(admission(leaving.clone(), leaving)["response"]["allowed"], true);
    }

    #[test]
    fn a_conversion_review_gets_its_objects_back_converted() {
        let request =
            json!({"uid": "7", "desiredAPIVersion": "quorum.example.com/v1beta1", "objects": [store(3, "1")]});
        let types = "apiextensions.k8s.io/v1beta1";
        let (_, review) =
            post("/convert", json!({"apiVersion": types, "kind": "ConversionReview", "request": request}));
        assert_eq!(review["apiVersion"], types);
        assert_eq!(review["response"]["result"]["status"], "Success");
        assert_eq!(review["response"]["convertedObjects"][0]["spec"]["size"], 3);
    }

    #[test]
    fn a_malformed_review_is_a_bad_request() {
        assert_eq!(post("/validate", json!([])).0, StatusCode::BAD_REQUEST);
    }
}
