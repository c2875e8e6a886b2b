//! What a release's objects point at, held against what the cluster has.

use std::collections::HashSet;

use serde_json::Value;

use super::workload::{namespace_of, template_of};
use super::{Field, Finding, FindingType, Manifest};
use crate::crd;
use crate::object::{self, list, text};

/// A release on a cluster.
pub struct Installed<'a> {
    pub manifests: &'a [&'a Manifest],
    /// The namespace of objects that name none.
    pub namespace: &'a str,
    /// All that the cluster has.
    pub services: &'a [Value],
    pub pods: &'a [Value],
    /// The group and plural of each built-in resource that the cluster serves.
    pub served: &'a HashSet<(String, String)>,
    /// Whether the release's programs run.
    pub is_running: bool,
}

/// A port of a Service that the API server calls.
pub struct Callee<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    port: u64,
}

impl<'a> Callee<'a> {
    /// Reads the `service` of a webhook's client or of an APIService.
    pub fn of(reference: &'a Value) -> Option<Self> {
        let port = reference["port"].as_u64().unwrap_or(443);
        Some(Self { namespace: text(&reference["namespace"]), name: reference["name"].as_str()?, port })
    }

    /// Why a call cannot arrive, if it cannot.
    pub fn fault(&self, services: &[Value]) -> Option<String> {
        let Self { namespace, name, port } = *self;
        let Some(service) = find(services, namespace, name) else {
            return Some(format!("Service/{name} does not exist in the namespace {namespace}"));
        };
        let has_port = list(&service["spec"]["ports"]).iter().any(|own| own["port"] == port);
        (!has_port && service["spec"]["type"] != "ExternalName").then(|| format!("Service/{name} has no port {port}"))
    }
}

fn find<'a>(objects: &'a [Value], namespace: &str, name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object::namespace(object) == namespace && object::name(object) == name)
}

/// A warning if a Service sends to a port by a name that none of its Pods has.
fn unnamed_port(service: &Manifest, templates: &[&Value]) -> Option<Finding> {
    let mut names = HashSet::new();
    for template in templates {
        for container in
            [&template["spec"]["containers"], &template["spec"]["initContainers"]].into_iter().flat_map(list)
        {
            names.extend(list(&container["ports"]).iter().map(|port| text(&port["name"])));
        }
    }
    for (at, port) in list(&service.body["spec"]["ports"]).iter().enumerate() {
        if let Some(name) = port["targetPort"].as_str().filter(|name| !names.contains(name)) {
            let field = Field::parse(&format!("spec.ports[{at}].targetPort"));
            let message = format!("none of its Pods has a port named {name}, so this port has no endpoints");
            return Some(service.finding(FindingType::Warning, Some(field), &message));
        }
    }
    None
}

impl Installed<'_> {
    /// The findings that need no more questions to the cluster.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for manifest in self.manifests.iter().filter(|it| object::is_built_in(object::api_version(&it.body))) {
            match object::kind(&manifest.body) {
                "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
                    findings.extend(self.webhooks(manifest));
                }
                crd::KIND => findings.extend(self.conversion(manifest)),
                "Service" => findings.extend(self.selector(manifest)),
                "Ingress" => findings.extend(self.backends(manifest)),
                "Role" | "ClusterRole" => findings.extend(self.old_groups(manifest)),
                _ => {}
            }
        }
        findings
    }

    /// A finding for a field that points at something in a namespace, which is not there.
    pub fn dangling(&self, manifest: &Manifest, field: &str, namespace: &str, message: &str) -> Finding {
        let finding = manifest.finding(FindingType::Dangling, Some(Field::parse(field)), message);
        let is_custom = |manifest: &&Manifest| !object::is_built_in(object::api_version(&manifest.body));
        if !self.lives_in(namespace) {
            finding.excused("the release has nothing in that namespace, so something else may provide it")
        } else if !self.is_running && self.manifests.iter().any(is_custom) {
            finding.excused("an operator, which does not run here, may make it for one of the release's objects")
        } else {
            finding
        }
    }

    fn lives_in(&self, namespace: &str) -> bool {
        let is_there = |body: &Value| namespace_of(body, self.namespace) == namespace;
        let serves = |body: &Value| object::kind(body) == "Service" || template_of(body).is_some();
        self.manifests.iter().any(|manifest| is_there(&manifest.body) && serves(&manifest.body))
    }

    fn call(&self, manifest: &Manifest, field: &str) -> Option<Finding> {
        let callee = Callee::of(manifest.body.pointer(&Field::parse(field).pointer())?)?;
        Some(self.dangling(manifest, field, callee.namespace, &callee.fault(self.services)?))
    }

    fn webhooks(&self, manifest: &Manifest) -> Vec<Finding> {
        let mut findings = Vec::new();
        for at in 0..list(&manifest.body["webhooks"]).len() {
            findings.extend(self.call(manifest, &format!("webhooks[{at}].clientConfig.service")));
        }
        findings
    }

    fn conversion(&self, manifest: &Manifest) -> Option<Finding> {
        let fields = ["spec.conversion.webhook.clientConfig.service", "spec.conversion.webhookClientConfig.service"];
        let finding = fields.iter().find_map(|field| self.call(manifest, field))?;
        let is_never_called =
            list(&manifest.body["spec"]["versions"]).len() < 2 && finding.kind == FindingType::Dangling;
        Some(if is_never_called { finding.excused("with one version, nothing is converted yet") } else { finding })
    }

    fn selector(&self, manifest: &Manifest) -> Option<Finding> {
        let selector = manifest.body["spec"]["selector"].as_object().filter(|selector| !selector.is_empty())?;
        let namespace = namespace_of(&manifest.body, self.namespace);
        // A workload may have no Pod at the moment.
        let mut workloads = self.manifests.iter().map(|other| &other.body).collect::<Vec<_>>();
        workloads.retain(|body| namespace_of(body, self.namespace) == namespace);
        let templates: Vec<&Value> = workloads.into_iter().filter_map(template_of).collect();
        let mut pods = self.pods.iter().filter(|pod| object::namespace(pod) == namespace);
        let is_selected = |pod: &Value| selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value);
        let selected: Vec<&Value> = templates.iter().copied().filter(|template| is_selected(template)).collect();
        if !selected.is_empty() {
            return unnamed_port(manifest, &selected);
        }
        if templates.is_empty() || pods.any(is_selected) {
            return None;
        }
        let field = Field::parse("spec.selector");
        Some(manifest.finding(FindingType::Warning, Some(field), "it selects no Pod, so it has no endpoints"))
    }

    fn backends(&self, manifest: &Manifest) -> Vec<Finding> {
        let mut fields = vec!["spec.backend".to_owned(), "spec.defaultBackend".to_owned()];
        for (at, rule) in list(&manifest.body["spec"]["rules"]).iter().enumerate() {
            for path in 0..list(&rule["http"]["paths"]).len() {
                fields.push(format!("spec.rules[{at}].http.paths[{path}].backend"));
            }
        }
        let mut findings = Vec::new();
        for field in fields.iter().map(|field| Field::parse(field)) {
            let Some(backend) = manifest.body.pointer(&field.pointer()) else { continue };
            if let Some(fault) = self.backend_fault(namespace_of(&manifest.body, self.namespace), backend) {
                findings.push(manifest.finding(FindingType::Warning, Some(field), &fault));
            }
        }
        findings
    }

    fn backend_fault(&self, namespace: &str, backend: &Value) -> Option<String> {
        let name = backend["service"]["name"].as_str().or(backend["serviceName"].as_str())?;
        let ports =
            [&backend["service"]["port"]["number"], &backend["service"]["port"]["name"], &backend["servicePort"]];
        let port = ports.into_iter().find(|port| !port.is_null())?;
        // Some controllers take such a backend's name for that of an action in an annotation.
        if port == "use-annotation" {
            return None;
        }
        let Some(service) = find(self.services, namespace, name) else {
            return Some(format!("its backend, Service/{name}, does not exist"));
        };
        let has_port = list(&service["spec"]["ports"]).iter().any(|own| own["port"] == *port || own["name"] == *port);
        let is_lacking = !has_port && service["spec"]["type"] != "ExternalName";
        is_lacking.then(|| format!("its backend, Service/{name}, has no port {port}"))
    }

    /// The resources that a role grants only in built-in groups which do not have them, while another does.
    fn old_groups(&self, manifest: &Manifest) -> Vec<Finding> {
        let rules = list(&manifest.body["rules"]);
        let names = |rule: &Value, key: &str| list(&rule[key]).iter().map(|it| text(it).to_owned()).collect::<Vec<_>>();
        let mut findings = Vec::new();
        let mut seen = HashSet::new();
        for (at, rule) in rules.iter().enumerate() {
            for plural in names(rule, "resources") {
                let mut homes: Vec<&str> = Vec::new();
                for (group, _) in self.served.iter().filter(|(_, served)| *served == plural) {
                    homes.push(group);
                }
                let mut granted = Vec::new();
                for other in rules {
                    if names(other, "resources").iter().any(|named| *named == plural || named == "*") {
                        granted.extend(names(other, "apiGroups"));
                    }
                }
                let is_in_vain = |group: &String| {
                    group != "*" && object::is_built_in(&format!("{group}/v1")) && !homes.contains(&&**group)
                };
                if !homes.is_empty() && granted.iter().all(is_in_vain) && seen.insert(plural.clone()) {
                    homes.sort_unstable();
                    let message =
                        format!("it grants {plural} only in {granted:?}, and this version has them in {homes:?}");
                    let field = Field::parse(&format!("rules[{at}].apiGroups"));
                    findings.push(manifest.finding(FindingType::Warning, Some(field), &message));
                }
            }
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Source;
    use crate::release::input::{self, Input};

    const APP: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: web, namespace: default}\n\
                       spec: {selector: {app: web}, ports: [{port: 443, name: https}]}\n---\n\
                       apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n\
                       spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{ports: [{name: tls}]}]}}}\n";

    fn found(more: &str) -> Vec<String> {
        let source = Source::new("a.yaml", format!("{APP}---\nmetadata: {{name: a}}\n{more}"));
        let Some(Input::File { manifests, .. }) = input::file(&source).unwrap() else { panic!("a file was expected") };
        let installed = Installed {
            manifests: &manifests.iter().collect::<Vec<_>>(),
            namespace: "default",
            services: &[manifests[0].body.clone()],
            pods: &[],
            served: &[("apps".to_owned(), "deployments".to_owned())].into(),
            is_running: false,
        };
        installed.findings().iter().map(|finding| finding.kind.name()).collect()
    }

    #[test]
    fn a_webhook_dangles_only_where_the_release_lives() {
        let webhook = |service: &str| {
            let head = "apiVersion: admissionregistration.k8s.io/v1\nkind: MutatingWebhookConfiguration\n";
            found(&format!("{head}webhooks: [{{clientConfig: {{service: {service}}}}}]"))
        };
        assert!(webhook("{name: web, namespace: default}").is_empty());
        assert_eq!(webhook("{name: web, namespace: default, port: 9443}"), ["dangling"]);
        assert_eq!(webhook("{name: other, namespace: default}"), ["dangling"]);
        assert_eq!(webhook("{name: web, namespace: system}"), ["warning"]);
    }

    #[test]
    fn a_service_needs_its_named_port_in_a_pod() {
        let service = |port: &str| {
            found(&format!(
                "apiVersion: v1\nkind: Service\nspec: {{selector: {{app: web}}, ports: [{{targetPort: {port}}}]}}"
            ))
        };
        assert!(service("tls").is_empty() && service("8080").is_empty());
        assert_eq!(service("http"), ["warning"]);
    }

    #[test]
    fn an_ingress_needs_its_service_and_port_in_either_api() {
        let ingress = |spec: &str| found(&format!("apiVersion: networking.k8s.io/v1\nkind: Ingress\nspec: {spec}"));
        assert!(ingress("{backend: {serviceName: web, servicePort: https}}").is_empty());
        assert!(ingress("{defaultBackend: {service: {name: web, port: {number: 443}}}}").is_empty());
        assert_eq!(ingress("{defaultBackend: {service: {name: web, port: {number: 80}}}}"), ["warning"]);
        assert_eq!(ingress("{rules: [{http: {paths: [{backend: {serviceName: a, servicePort: 443}}]}}]}"), ["warning"]);
    }

    #[test]
    fn a_role_is_doubted_only_if_no_rule_names_the_group_that_has_the_resource() {
        let role = |groups: &[&str]| {
            let rules: Vec<String> =
                groups.iter().map(|it| format!("{{apiGroups: ['{it}'], resources: [deployments]}}")).collect();
            found(&format!("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nrules: [{}]", rules.join(", ")))
        };
        assert_eq!(role(&["extensions"]), ["warning"]);
        for groups in [&["extensions", "apps"][..], &["*"], &["shop.example.com"]] {
            assert!(role(groups).is_empty(), "{groups:?}");
        }
    }
}
