//! What every server accepts in a manifest, although it is probably not meant.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::workload::{pod_finding, template_of};
use super::{Field, Finding, FindingType, Manifest, Segment};
use crate::object::list;
use crate::yaml::{Kind, Node};

/// The warnings for one object.
pub fn of(manifest: &Manifest) -> Vec<Finding> {
    let mut warnings = repeated_keys(manifest);
    warnings.extend(invalid_images(manifest));
    warnings
}

fn repeated_keys(manifest: &Manifest) -> Vec<Finding> {
    let mut repeated = Vec::new();
    find_repeated(manifest.node(), &mut Field::default(), &mut repeated);
    let mut warnings = Vec::new();
    for field in repeated {
        let message = "this key is repeated, and the last one wins";
        warnings.push(manifest.finding(FindingType::Warning, Some(field), message));
    }
    warnings
}

fn find_repeated(node: &Node, path: &mut Field, repeated: &mut Vec<Field>) {
    if let Kind::List(items) = &node.kind {
        for (index, item) in items.iter().enumerate() {
            path.0.push(Segment::Index(index));
            find_repeated(item, path, repeated);
            path.0.pop();
        }
    }
    let mut seen = HashSet::new();
    for (key, _, value) in node.entries() {
        path.0.push(Segment::Key(key.into()));
        if !seen.insert(key) {
            repeated.push(path.clone());
        }
        find_repeated(value, path, repeated);
        path.0.pop();
    }
}

/// The API server takes any text for an image. Only a kubelet reads it, and then never starts the Pod.
fn invalid_images(manifest: &Manifest) -> Vec<Finding> {
    let Some(template) = template_of(&manifest.body) else { return Vec::new() };
    let mut warnings = Vec::new();
    for key in ["initContainers", "containers"] {
        for (at, container) in list(&template["spec"][key]).iter().enumerate() {
            let Some(image) = container["image"].as_str() else { continue };
            if !image.is_empty() && !is_image_reference(image) {
                let message = format!("`{image}` is not an image reference, so no node can start the Pod");
                warnings.push(pod_finding(
                    manifest,
                    FindingType::Warning,
                    &format!("spec.{key}[{at}].image"),
                    &message,
                ));
            }
        }
    }
    warnings
}

/// An optional registry, a path in lower case, an optional tag and an optional digest.
fn is_image_reference(image: &str) -> bool {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
        let registry = format!(r"(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?");
        let part = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
        let tag = "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
        let digest = "(?:sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128})";
        let pattern = format!("^(?:{registry}/)?{part}(?:/{part})*(?::{tag})?(?:@{digest})?$");
        Regex::new(&pattern).expect("it is a valid pattern")
    });
    REFERENCE.is_match(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_needs_a_name_in_lower_case_and_no_empty_tag() {
        let pinned = format!("registry.example.com:5000/a/b_c:v1.2-RC@sha256:{}", "0".repeat(64));
        for valid in ["busybox", "localhost/a__b", "[::1]:5000/app:1", "Registry.Example.com/app", &pinned] {
            assert!(is_image_reference(valid), "{valid}");
        }
        for invalid in ["repo/app:", "/app:1", "repo//app", "repo/App", "app:1.0+build", "app:%!s(<nil>)", "a@sha256:0"]
        {
            assert!(!is_image_reference(invalid), "{invalid}");
        }
    }
}
