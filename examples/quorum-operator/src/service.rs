//! The headless Service that gives a store's members their names.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::{Api, Resource, ResourceExt, api::PostParams};
use serde_json::json;

use crate::{member::PORT, store::Store, workload::LABEL};

/// How the operator decides whether a Service has to be written.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Compare {
    /// Only the fields that the operator sets
    OwnFields,
    /// The whole spec, allowing for what Kubernetes 1.21 fills in. A newer default never compares equal
    WholeSpec,
}

/// Creates or updates the Service, and returns whether it had to.
pub async fn apply(services: &Api<Service>, store: &Store, compare: Compare) -> Result<bool> {
    let wanted = service(store)?;
    let Some(mut live) = services.get_opt(&store.name_any()).await? else {
        services.create(&PostParams::default(), &wanted).await?;
        return Ok(true);
    };
    let live_spec = live.spec.take().unwrap_or_default();
    let spec = merged(wanted.spec.unwrap_or_default(), live_spec.clone(), compare);
    if spec == live_spec {
        return Ok(false);
    }
    live.spec = Some(spec);
    services.replace(&store.name_any(), &PostParams::default(), &live).await?;
    Ok(true)
}

fn service(store: &Store) -> Result<Service> {
    let name = store.name_any();
    let labels = json!({LABEL: name});
    Ok(serde_json::from_value(json!({
        "metadata": {"name": name, "labels": labels, "ownerReferences": [store.controller_owner_ref(&())]},
        "spec": {
            "type": "ClusterIP",
            "clusterIP": "None",
            "sessionAffinity": "None",
            "selector": labels,
            "ports": [{"name": "member", "protocol": "TCP", "port": PORT, "targetPort": PORT}],
        },
    }))?)
}

/// The spec that the live Service should have.
fn merged(wanted: ServiceSpec, live: ServiceSpec, compare: Compare) -> ServiceSpec {
    match compare {
        Compare::OwnFields => ServiceSpec { selector: wanted.selector, ports: wanted.ports, ..live },
        Compare::WholeSpec => ServiceSpec {
            cluster_ips: live.cluster_ips,
            ip_families: live.ip_families,
            ip_family_policy: live.ip_family_policy,
            ..wanted
        },
    }
}
