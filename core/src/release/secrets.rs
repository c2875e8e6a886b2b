//! Which of a Secret's values have changed in a way that locks its users out.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::object::text;

/// The keys that both have with different values. A certificate and its key may be renewed, since both ends get them.
pub fn regenerated_keys(before: &Value, after: &Value) -> Vec<String> {
    let Some(values) = after["data"].as_object() else { return Vec::new() };
    let has_certificate = values.values().any(|value| has_pem(value, "CERTIFICATE"));
    let mut keys = Vec::new();
    for (key, value) in values {
        let is_renewable = has_pem(value, "CERTIFICATE") || (has_certificate && has_pem(value, "PRIVATE KEY"));
        if !is_renewable && before["data"].get(key).is_some_and(|old| old != value) {
            keys.push(key.clone());
        }
    }
    keys
}

fn has_pem(encoded: &Value, label: &str) -> bool {
    let bytes = BASE64_STANDARD.decode(text(encoded)).unwrap_or_default();
    String::from_utf8_lossy(&bytes).contains(&format!("{label}-----"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(values: &[(&str, &str)], nonce: u32) -> Value {
        let mut secret = json!({"data": {"user": BASE64_STANDARD.encode("admin")}});
        for (key, value) in values {
            secret["data"][key] = BASE64_STANDARD.encode(format!("{value}{nonce}")).into();
        }
        secret
    }

    #[test]
    fn only_a_certificate_and_its_own_key_may_change() {
        let (certificate, key) = (("crt", "-----BEGIN CERTIFICATE-----"), ("key", "-----BEGIN RSA PRIVATE KEY-----"));
        let changed = |values: &[(&str, &str)]| regenerated_keys(&secret(values, 1), &secret(values, 2));
        assert_eq!(changed(&[certificate, key, ("password", "a")]), ["password"]);
        assert_eq!(changed(&[key]), ["key"]);
    }
}
