//! Which of a Secret's values have changed in a way that locks its users out.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use serde_json::Value;

use crate::object::text;

/// The keys that both have with different values. A certificate and its key may be renewed, since both ends get them.
pub fn regenerated_keys(before: &Value, after: &Value) -> Vec<String> {
    let Some(values) = after["data"].as_object() else { return Vec::new() };
    let has_certificate = values.values().any(|value| decoded(value).contains("CERTIFICATE-----"));
    let mut keys = Vec::new();
    for (key, value) in values {
        let Some(old) = before["data"].get(key).filter(|old| *old != value) else { continue };
        let is_renewed =
            has_certificate && without_renewables(old).is_some_and(|rest| Some(rest) == without_renewables(value));
        if !is_renewed {
            keys.push(key.clone());
        }
    }
    keys
}

fn decoded(encoded: &Value) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(text(encoded)).unwrap_or_default()).into()
}

/// What a value holds beside certificates and private keys, if it holds any of those.
fn without_renewables(encoded: &Value) -> Option<String> {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)-----BEGIN [A-Z ]*(CERTIFICATE|PRIVATE KEY)-----.*?-----END [A-Z ]+-----")
            .expect("it is a valid pattern")
    });
    let value = decoded(encoded);
    BLOCK.is_match(&value).then(|| BLOCK.replace_all(&value, "").into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(values: &[(&str, &str)], nonce: u32) -> Value {
        let mut secret = json!({"data": {"user": BASE64_STANDARD.encode("admin")}});
        for (key, value) in values {
            secret["data"][key] = BASE64_STANDARD.encode(value.replace('?', &nonce.to_string())).into();
        }
        secret
    }

    #[test]
    fn only_a_certificate_and_its_own_key_may_change() {
        let certificate = ("crt", "-----BEGIN CERTIFICATE-----?-----END CERTIFICATE-----");
        let key = ("key", "-----BEGIN RSA PRIVATE KEY-----?-----END RSA PRIVATE KEY-----");
        let changed = |values: &[(&str, &str)]| regenerated_keys(&secret(values, 1), &secret(values, 2));
        assert_eq!(changed(&[certificate, key, ("password", "?")]), ["password"]);
        assert_eq!(changed(&[("app.conf", &format!("{}password=?", certificate.1))]), ["app.conf"]);
        assert_eq!(changed(&[key]), ["key"]);
    }
}
