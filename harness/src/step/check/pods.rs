//! Whether a workload gets its Pods: the server has to admit one, and its Secrets and ConfigMaps have to fit.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use kubematrix_core::health::Unready;
use kubematrix_core::object::{self, list, text};
use kubematrix_core::pod::{self, Lack, Reference};
use kubematrix_core::release::workload::{Held, Want, pod_finding, pod_of, template_path};
use kubematrix_core::release::{Field, Finding, FindingType, Manifest, Verdict};
use kubematrix_core::scenario::verbs::Mode;
use kubematrix_core::version::Version;
use kubematrix_core::{catalog, matcher};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::kubectl::Kubectl;
use super::write::{Cause, Writer};
use crate::api::{Api, segment};
use crate::poll::{Poll, millis};
use crate::step::Cell;

/// The Secret or ConfigMap that a Pod refers to.
pub async fn referred(api: &Api, namespace: &str, reference: &Reference) -> Result<Option<Value>> {
    let plural = format!("{}s", reference.kind.to_lowercase());
    match api.get(&format!("/api/v1/namespaces/{}/{plural}/{}", segment(namespace), segment(&reference.name))).await {
        Err(error) if error.is(404) || error.is(400) => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// Why the server would not admit a Pod; nothing if it would.
pub async fn refusal(writer: &Writer<'_>, pod: &Value) -> Result<Vec<Cause>> {
    let pods = format!("/api/v1/namespaces/{}/pods", segment(object::namespace(pod)));
    let mut poll = Poll::within(Duration::from_secs(2), millis(200));
    loop {
        let written = writer.try_create(&pods, pod).await?;
        let Err(causes) = written.stored else { return Ok(Vec::new()) };
        let is_about_the_pod = matches!(written.code, 403 | 404 | 422) || Want::in_refusal(&causes[0].1).is_some();
        ensure!(is_about_the_pod, "a dry run of a Pod was refused for another reason: {}", causes[0].1);
        if !causes[0].1.contains("exceeded quota") || exceeds_quota_alone(&causes[0].1) {
            return Ok(causes);
        }
        // Quota comes last in admission, and the workload's real Pods may be what has used it up.
        let is_alike = |other: &Value| {
            let [ours, theirs] = [pod, other].map(|each| list(&each["spec"]["containers"]));
            let needs =
                |containers: &[Value]| containers.iter().map(|it| json!([it["name"], it["image"]])).collect::<Value>();
            object::name(other).starts_with(text(&pod["metadata"]["generateName"])) && needs(ours) == needs(theirs)
        };
        if writer.api.list(&pods).await?.iter().any(is_alike) {
            return Ok(Vec::new());
        } else if !poll.again().await {
            return Ok(causes);
        }
    }
}

/// The finding for a workload or a hook whose Pod does not come up. What only this node lacks gives no verdict.
pub fn pod_failed(manifest: &Manifest, why: &Unready) -> Finding {
    let finding = manifest.finding(FindingType::PodFailed, None, &why.to_string());
    match why {
        Unready::NoImage(_) | Unready::Unschedulable(_) => Finding { weight: Verdict::Unknown, ..finding },
        Unready::Crashed(_) | Unready::NotReady(_) => finding,
    }
}

/// A refusal of a Pod without the Pod's name, which is random.
pub fn without_name(refusal: &str) -> &str {
    refusal.split_once(" is forbidden: ").map_or(refusal, |(_, why)| why)
}

/// Reads `requested: cpu=2,pods=1, used: …, limited: cpu=1,pods=1`. Such a Pod exists only if it came before the quota.
fn exceeds_quota_alone(refusal: &str) -> bool {
    let amounts = |label: &str| {
        let list = refusal.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or_default();
        list.split(',').filter_map(|pair| matcher::amount(pair.split_once('=')?.1)).collect::<Vec<_>>()
    };
    amounts("requested: ").into_iter().zip(amounts("limited: ")).any(|(requested, limit)| requested > limit)
}

pub struct Pods<'a> {
    pub writer: &'a Writer<'a>,
    /// The objects of `check`'s input. A scenario has no such list.
    pub held: Option<&'a Held>,
    pub version: Version,
}

impl Pods<'_> {
    fn holds(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.held.is_some_and(|held| held.has(kind, namespace, name))
    }

    /// What keeps the server from admitting a stored workload's Pod.
    pub async fn admission(&self, manifest: &Manifest, stored: &Value) -> Result<Vec<Finding>> {
        let Some(mut pod) = pod_of(stored) else { return Ok(Vec::new()) };
        let mut findings = self.claims(manifest, stored).await?;
        loop {
            let causes = refusal(self.writer, &pod).await?;
            let want = causes.first().and_then(|(_, message)| Want::in_refusal(message));
            let Some(want) = want.filter(|want| pod["spec"][want.key] == *want.name) else {
                let refused = |(field, message): &Cause| {
                    let field = field.clone().unwrap_or_default().to_string();
                    let message = without_name(message);
                    pod_finding(manifest, FindingType::PodRefused, &field, &format!("its Pod is refused: {message}"))
                };
                findings.extend(causes.iter().map(refused));
                return Ok(findings);
            };
            findings.push(self.wanting(manifest, object::namespace(stored), &want));
            // Admission stops at the first thing that it misses, which must not hide a fault behind it.
            pod["spec"][want.key] = Value::Null;
            if want.kind == "ServiceAccount" {
                pod["spec"]["serviceAccount"] = Value::Null;
            }
        }
    }

    /// A StatefulSet makes its Pod only once it has made the Pod's claims.
    async fn claims(&self, manifest: &Manifest, set: &Value) -> Result<Vec<Finding>> {
        let claims = format!("/api/v1/namespaces/{}/persistentvolumeclaims", segment(object::namespace(set)));
        let mut findings = Vec::new();
        for (at, template) in list(&set["spec"]["volumeClaimTemplates"]).iter().enumerate() {
            let name = format!("{}-{}-0", object::name(template), object::name(set));
            let mut claim = json!({"metadata": template["metadata"], "spec": template["spec"]});
            claim["metadata"]["namespace"] = object::namespace(set).into();
            claim["metadata"]["name"] = name.clone().into();
            let written = self.writer.try_create(&claims, &claim).await?;
            let Err(causes) = written.stored else { continue };
            if self.writer.read(&format!("{claims}/{}", segment(&name))).await?.is_some() {
                continue;
            }
            ensure!(
                matches!(written.code, 403 | 422),
                "a dry run of a claim was refused for another reason: {}",
                causes[0].1
            );
            for (field, message) in causes {
                let field = Field::parse(&format!("spec.volumeClaimTemplates[{at}].{}", field.unwrap_or_default()));
                findings.push(manifest.finding(
                    FindingType::PodRefused,
                    Some(field),
                    &format!("its Pod's claim is refused: {message}"),
                ));
            }
        }
        Ok(findings)
    }

    pub fn wanting(&self, manifest: &Manifest, namespace: &str, want: &Want) -> Finding {
        let Want { kind, name, key } = want;
        let (finding_type, why) = match self.held.map(|held| held.has(kind, namespace, name)) {
            Some(true) => (FindingType::PodRefused, "does not exist at that moment"),
            None => (FindingType::MissingDependency, "does not exist"),
            Some(false) => (FindingType::MissingDependency, "is not in the input; install it with `--with PATH`"),
        };
        pod_finding(manifest, finding_type, &format!("spec.{key}"), &format!("its Pod is refused: {kind}/{name} {why}"))
    }

    /// What the Secrets and ConfigMaps of a workload's Pod lack.
    pub async fn references(&self, manifest: &Manifest, stored: &Value) -> Result<Vec<Finding>> {
        // As it was written, without the volumes that admission adds to a Pod.
        let Some(pod) = pod_of(&manifest.body) else { return Ok(Vec::new()) };
        let namespace = object::namespace(stored);
        let mut findings = Vec::new();
        let mut warned = HashSet::new();
        for reference in pod::references(&pod["spec"]) {
            let Reference { kind, name, key, field } = &reference;
            let object = referred(&self.writer.api, namespace, &reference).await?;
            // The control plane fills these in, a moment later.
            let is_token = object.as_ref().is_some_and(|it| it["type"] == "kubernetes.io/service-account-token");
            let is_root_ca =
                name == "kube-root-ca.crt" && catalog::behaviour().publishes_root_ca.contains(self.version);
            // A hook's own may have been deleted with it.
            let is_spent = object.is_none() && manifest.is_hook() && self.holds(kind, namespace, name);
            let (finding_type, message) = match reference.lack(object.as_ref()) {
                _ if is_token || is_root_ca || is_spent => continue,
                Some(Lack::Key) => {
                    let key = key.as_deref().unwrap_or_default();
                    (FindingType::MissingKey, format!("its Pod cannot start: {kind}/{name} has no key `{key}`"))
                }
                Some(Lack::Content) if warned.insert((*kind, name.clone())) => {
                    let state = if object.is_some() { "empty" } else { "absent" };
                    (
                        FindingType::Warning,
                        format!("its Pod starts only once something provides {kind}/{name}, which is {state}"),
                    )
                }
                _ => continue,
            };
            findings.push(pod_finding(manifest, finding_type, &format!("spec.{field}"), &message));
        }
        findings.extend(self.absent_claims(manifest, namespace).await?);
        Ok(findings)
    }

    async fn absent_claims(&self, manifest: &Manifest, namespace: &str) -> Result<Vec<Finding>> {
        let spec = Field::parse(&format!("{}.spec", template_path(&manifest.body).unwrap_or_default()));
        let volumes = manifest.body.pointer(&spec.pointer()).map_or(&[][..], |spec| list(&spec["volumes"]));
        let templates = list(&manifest.body["spec"]["volumeClaimTemplates"]);
        let mut findings = Vec::new();
        for (at, volume) in volumes.iter().enumerate() {
            let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() else { continue };
            let is_provided = self.holds("PersistentVolumeClaim", namespace, name)
                || templates.iter().any(|template| volume["name"] == object::name(template));
            let path = format!("/api/v1/namespaces/{}/persistentvolumeclaims/{}", segment(namespace), segment(name));
            if !is_provided && self.writer.read(&path).await?.is_none() {
                let message = format!("its Pod starts only once something provides PersistentVolumeClaim/{name}");
                findings.push(pod_finding(manifest, FindingType::Warning, &format!("spec.volumes[{at}]"), &message));
            }
        }
        Ok(findings)
    }
}

/// Why the server would not admit the Pod of a workload that a step has installed.
pub async fn refusals_of(cell: &Cell<'_>, manifest: &Manifest, stored: &Value) -> Result<Vec<Finding>> {
    let writer = Writer {
        api: cell.api(),
        kubectl: Kubectl(&cell.shell),
        mode: Mode::Client,
        leaves_charts_to_helm: true,
        upgrading: true,
        // A scenario waits for its webhooks itself.
        webhook_deadline: OnceLock::from(Instant::now()),
    };
    Pods { writer: &writer, held: None, version: cell.version() }.admission(manifest, stored).await
}
