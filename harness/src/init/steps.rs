//! The steps that install some manifests and see them come up.

use indexmap::IndexSet;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::release::{LAST_APPLIED_LIMIT, Manifest};
use serde_json::{Value, json};

/// The end of the names of a chart's files in `ci/`, by chart-testing's convention.
pub const VALUES_SUFFIX: &str = "-values.yaml";

/// One thing to install.
#[derive(Clone)]
pub struct Part {
    /// As scenario.yaml spells it.
    pub path: String,
    pub form: Form,
    /// None for a chart, whose rollout Helm waits for.
    pub manifests: Vec<Manifest>,
    /// The names of a chart's files in `ci/`, without their suffix.
    pub values: Vec<String>,
    pub has_webhooks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    File,
    Kustomization,
    Chart,
}

impl Part {
    fn bodies(&self) -> impl Iterator<Item = &Value> {
        self.manifests.iter().map(|manifest| &manifest.body)
    }

    fn holds(&self, kind: &str) -> bool {
        self.bodies().any(|body| object::kind(body).ends_with(kind))
    }

    /// What others need comes first, and webhooks, which have nothing behind them yet, last.
    fn rank(&self) -> u8 {
        match () {
            () if self.holds("Namespace") || self.holds("CustomResourceDefinition") => 0,
            () if self.holds("WebhookConfiguration") => 2,
            () => 1,
        }
    }
}

/// Whether an object does not fit into the annotation in which client-side apply records it.
pub fn needs_server_side(parts: &[Part]) -> bool {
    parts.iter().flat_map(Part::bodies).any(|body| body.to_string().len() > LAST_APPLIED_LIMIT)
}

pub fn steps(parts: &[Part]) -> Vec<Value> {
    let bodies: Vec<&Value> = parts.iter().flat_map(Part::bodies).collect();
    let given =
        |kind: &str, name: &str| bodies.iter().any(|body| object::kind(body) == kind && object::name(body) == name);
    let named: IndexSet<&str> = bodies.iter().map(|body| object::namespace(body)).collect();
    let always_there = |name: &str| ["", "default", "kube-system", "kube-public"].contains(&name);
    let missing = named.into_iter().filter(|name| !always_there(name) && !given("Namespace", name));
    let mut steps: Vec<Value> = missing
        .map(|name| json!({"apply": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}}))
        .collect();

    let mut ordered: Vec<&Part> = parts.iter().collect();
    ordered.sort_by_key(|part| part.rank());
    let server_side = needs_server_side(parts);
    for group in ordered.chunk_by(|a, b| a.rank() == b.rank() && [a.form, b.form] == [Form::File; 2]) {
        steps.push(install(group, server_side));
    }
    let workloads = bodies.iter().filter(|body| object::is_built_in(object::api_version(body)));
    for workload in workloads.filter(|body| ["Deployment", "StatefulSet", "DaemonSet"].contains(&object::kind(body))) {
        let (kind, name) = (object::kind(workload), object::name(workload));
        let mut step = match rolls_out_anywhere(workload, &given) {
            true => json!({"wait": format!("{}/{name}", kind.to_lowercase())}),
            false => {
                json!({"assert": {"apiVersion": workload["apiVersion"], "kind": kind, "metadata": {"name": name}}})
            }
        };
        if !object::namespace(workload).is_empty() {
            step["namespace"] = object::namespace(workload).into();
        }
        steps.push(step);
    }
    steps
}

fn install(group: &[&Part], server_side: bool) -> Value {
    let paths: Vec<&str> = group.iter().map(|part| part.path.as_str()).collect();
    let mut step = match (group[0].form, &paths[..]) {
        (Form::Chart, _) if group[0].values.is_empty() => return json!({"helm": paths[0]}),
        (Form::Chart, _) => {
            return json!({"helm": paths[0], "values": format!("{}/ci/${{values}}{VALUES_SUFFIX}", paths[0])});
        }
        (Form::Kustomization, _) => json!({"apply": paths[0], "kustomize": true}),
        (Form::File, [only]) => json!({"apply": only}),
        (Form::File, _) => json!({"apply": paths}),
    };
    if server_side {
        step["mode"] = "server".into();
    }
    // kubectl goes through the objects once, in order, so one that comes with or before what it needs fails at first.
    let bodies: Vec<&Value> = group.iter().flat_map(|part| part.bodies()).collect();
    let too_early = |(at, body): (usize, &&Value)| {
        let is_its_namespace =
            |other: &&Value| object::kind(other) == "Namespace" && object::name(other) == object::namespace(body);
        let is_its_crd = |other: &&Value| other["spec"]["names"]["kind"] == body["kind"];
        object::kind(body) == "Pod" || bodies[at..].iter().any(is_its_namespace) || bodies.iter().any(is_its_crd)
    };
    if bodies.iter().enumerate().any(too_early) {
        step["retry"] = true.into();
    }
    step
}

/// Whether a workload needs nothing that one plain Linux node and the input itself do not give.
fn rolls_out_anywhere(workload: &Value, given: &dyn Fn(&str, &str) -> bool) -> bool {
    let (spec, pod) = (&workload["spec"], &workload["spec"]["template"]["spec"]);
    let selectors = pod["nodeSelector"].as_object().into_iter().flatten();
    let particular_node =
        selectors.filter(|(key, value)| !(key.ends_with("kubernetes.io/os") && *value == "linux")).count() > 0;
    let affinities = pod["affinity"].as_object().into_iter().flat_map(|rules| rules.values());
    let placed = affinities.filter(|rule| !rule["requiredDuringSchedulingIgnoredDuringExecution"].is_null()).count()
        > 0
        || ["nodeName", "schedulerName", "runtimeClassName", "topologySpreadConstraints"]
            .iter()
            .any(|key| !pod[key].is_null());
    let mut ports = list(&pod["containers"]).iter().flat_map(|container| list(&container["ports"]));
    let host_ports = pod["hostNetwork"] == true || ports.any(|port| !port["hostPort"].is_null());
    let claims =
        list(&pod["volumes"]).iter().map(|it| ("PersistentVolumeClaim", &it["persistentVolumeClaim"]["claimName"]));
    let classes =
        list(&spec["volumeClaimTemplates"]).iter().map(|it| ("StorageClass", &it["spec"]["storageClassName"]));
    let others = [("ServiceAccount", &pod["serviceAccountName"]), ("PriorityClass", &pod["priorityClassName"])];
    let mut references = claims.chain(classes).chain(others).map(|(kind, name)| (kind, text(name)));
    let lacking = references.any(|(kind, name)| !["", "default"].contains(&name) && !given(kind, name));
    let crowded = host_ports && spec["replicas"].as_u64() > Some(1);
    !(particular_node || placed || crowded || lacking || spec["paused"] == true)
}
