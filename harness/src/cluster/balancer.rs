//! Gives `LoadBalancer` Services an address, as a cloud would. Clients such as Helm wait for one.

use kubematrix_core::object::{self, list, text};
use serde_json::{Value, json};

use super::attend::{Attendant, Change, attend};
use super::stand_ins::StandIns;
use crate::api::{Api, ApiError, tolerating};

const SERVICES: &str = "/api/v1/services";

pub struct Balancer {
    api: Api,
    stand_ins: StandIns,
    _attendant: Attendant,
}

impl Balancer {
    pub fn start(api: Api, stand_ins: StandIns) -> Self {
        let shared = (api.clone(), stand_ins.clone());
        let attendant = attend(api.clone(), "Service", move |change| {
            let (api, stand_ins) = shared.clone();
            async move {
                if let Change::Present(service) = change {
                    assign(&api, &stand_ins, &service).await?;
                }
                Ok(())
            }
        });
        Self { api, stand_ins, _attendant: attendant }
    }

    /// Returns once every Service that is there now has its address.
    pub async fn catch_up(&self) -> Result<(), ApiError> {
        for service in self.api.list(SERVICES).await? {
            match assign(&self.api, &self.stand_ins, &service).await {
                // The attendant came first.
                Err(error) if error.is(409) => {}
                other => other?,
            }
        }
        Ok(())
    }
}

/// The address is the Service's own cluster IP, which a real node routes. A `loadBalancerClass` names someone else.
async fn assign(api: &Api, stand_ins: &StandIns, service: &Value) -> Result<(), ApiError> {
    let spec = &service["spec"];
    let is_ours = spec["type"] == "LoadBalancer" && spec["loadBalancerClass"].is_null();
    if !is_ours || !list(&service["status"]["loadBalancer"]["ingress"]).is_empty() || object::is_being_deleted(service)
    {
        return Ok(());
    }
    let namespace = object::namespace(service);
    let name = object::name(service);
    let patch = json!({
        "metadata": {"resourceVersion": service["metadata"]["resourceVersion"]},
        "status": {"loadBalancer": {"ingress": [{"ip": text(&spec["clusterIP"])}]}},
    });
    stand_ins.note(namespace, format!("Service/{name} got its LoadBalancer address from kubematrix"));
    let path = format!("/api/v1/namespaces/{namespace}/services/{name}/status");
    tolerating(404, api.merge(&path, &patch).await).map(drop)
}
