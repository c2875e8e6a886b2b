//! The forms in which a secret may turn up in what programs print.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::Value;

use super::{MASK, SHORTEST, search};

/// How far before a `…` the start of a value is looked for.
const CUT_REACH: usize = 100;
/// How long a server's excerpt is at most, and how far before it the server names the kind.
const EXCERPT_LIMIT: usize = 200;
const KIND_REACH: usize = 1000;
/// One of these is in every match of [`CREDENTIALS`], and is much faster to look for.
const CREDENTIAL_STARTS: [&str; 5] = ["SDRzSU", "H4sI", "ZXlKaGJHY2", "eyJ", "-----BEGIN "];

static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    // Helm's record of a release, which holds its values, as stored and as decoded once; a JSON Web Token in base64
    // and as it is; and a private key.
    let pattern = r"SDRzSU[A-Za-z0-9+/=]{16,}|H4sI[A-Za-z0-9+/=]{16,}|ZXlKaGJHY2[A-Za-z0-9+/=]+|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*";
    Regex::new(pattern).expect("the pattern is valid")
});

/// What follows a word such as `password` or `Bearer`, and the password in a URL.
static INNER_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let named = r#"(?i-u:pass(?:word|wd|phrase)?|pwd|secret|token|auth|key)["']?[ \t]*[:=][ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^ \t\r\n,;&]+))"#;
    Regex::new(&format!(r"{named}|://[^/:@ ]*:([^@ ]+)@|^(?:Bearer|Basic) ([^ ]+)$")).expect("the pattern is valid")
});

/// The credentials inside a value, as in a registry's login or a file of settings.
pub fn inner_secrets(value: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    for found in INNER_SECRETS.captures_iter(value) {
        let inner = found.iter().skip(1).flatten().next().map_or("", |part| part.as_str());
        secrets.push(serde_json::from_str(&format!("\"{inner}\"")).unwrap_or_else(|_| inner.to_owned()));
        // A registry's `auth` is `user:password` in base64.
        if let Some((_, password)) = search::decoded(inner).unwrap_or_default().split_once(':') {
            secrets.push(password.into());
        }
    }
    secrets
}

/// A value as it is, and as JSON, YAML, a shell, a URL and base64 spell it.
pub fn of(value: &str) -> Vec<String> {
    let in_json = Value::from(value).to_string();
    let in_json = in_json[1..in_json.len() - 1].to_owned();
    // Go's JSON escapes three more characters, and kubectl quotes a patch once more when it reports one.
    let by_go = in_json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e");
    let quoted_again = by_go.replace('\\', "\\\\").replace('"', "\\\"");
    let mut spellings = vec![value.trim().into(), in_json, by_go, quoted_again, BASE64_STANDARD.encode(value)];
    if value.contains('\n') {
        let lines = value.lines().map(str::trim);
        spellings
            .extend(lines.filter(|line| line.len() >= 4 * SHORTEST && !line.starts_with("-----")).map(String::from));
    } else {
        spellings.extend([value.replace('\'', "''"), value.replace('\'', r"'\''"), in_a_url(value)]);
        spellings.extend(inside_base64(value));
    }
    spellings
}

fn in_a_url(value: &str) -> String {
    let mut spelt = String::new();
    for byte in value.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            spelt.push(byte.into());
        } else {
            spelt += &format!("%{byte:02X}");
        }
    }
    spelt
}

/// Inside a longer text, such as `user:password`, base64 spells a value in one of three ways.
fn inside_base64(value: &str) -> Vec<String> {
    let mut spellings = Vec::new();
    for shift in 0..3 {
        let encoded = BASE64_STANDARD.encode(" ".repeat(shift) + value);
        // The first and the last letter may also hold bits of the neighbours.
        let (start, end) = ((shift * 8).div_ceil(6), (shift + value.len()) * 8 / 6);
        if end - start >= 2 * SHORTEST {
            spellings.push(encoded[start..end].into());
        }
    }
    spellings
}

/// Masks each whole value of a Secret that a program has printed. No server need ever have seen it.
pub fn without_printed_secrets(text: String) -> String {
    if !text.contains("Secret") {
        return text;
    }
    let mut documents: Vec<String> = Vec::new();
    for document in text.split("\n---") {
        let values = if search::names_a_secret(document) { search::data_of(document) } else { Vec::new() };
        // With this line break, a value on the last line ends as any other does.
        let mut masked = format!("{document}\n");
        for value in &values {
            // In YAML, as a line of a block, and in quotes.
            for (before, after) in [(": ", "\n"), ("  ", "\n"), ("\"", "\""), ("'", "'")] {
                masked = masked.replace(&format!("{before}{value}{after}"), &format!("{before}{MASK}{after}"));
            }
        }
        masked.pop();
        documents.push(masked);
    }
    documents.join("\n---")
}

/// Masks what is known to be a credential by its form alone.
pub fn without_credentials(text: String) -> String {
    if CREDENTIAL_STARTS.iter().any(|start| text.contains(start)) {
        CREDENTIALS.replace_all(&text, MASK).into()
    } else {
        text
    }
}

/// Masks the excerpts that a server quotes of a Secret, or of anything else with a part of a secret in it. One is
/// written `...|text|...`, and may hold a line break.
pub fn without_excerpts<T>(text: &str, known: &BTreeMap<String, T>) -> String {
    let holds_a_part = |excerpt: &str| {
        let mut parts = excerpt.as_bytes().windows(2 * SHORTEST).filter_map(|part| str::from_utf8(part).ok());
        parts.any(|part| known.keys().any(|value| value.contains(part)))
    };
    let mut excerpts = Vec::new();
    for (start, opening) in text.match_indices("...|") {
        let inside = start + opening.len();
        let rest = &text[inside..text.floor_char_boundary(inside + EXCERPT_LIMIT)];
        // Its end may have been cut off.
        let length = rest.find("|...").map(|end| end + "|...".len()).or(rest.find('\n')).unwrap_or(rest.len());
        excerpts.push(start..inside + length);
    }
    // A short excerpt shows a part of the longer one after it.
    let any_holds_a_part = excerpts.iter().any(|excerpt| holds_a_part(&text[excerpt.clone()]));
    let (mut masked, mut done) = (String::new(), 0);
    for excerpt in excerpts {
        let before = &text[text.floor_char_boundary(excerpt.start.saturating_sub(KIND_REACH))..excerpt.start];
        if excerpt.start >= done && (any_holds_a_part || before.contains("Secret")) {
            masked.extend([&text[done..excerpt.start], MASK]);
            done = excerpt.end;
        }
    }
    masked + &text[done..]
}

/// Masks the start of a value that has been cut short with `…`, as in a step's name.
pub fn without_cut_values<T>(mut text: String, known: &BTreeMap<String, T>) -> String {
    let begins_a_value = |part: &str| {
        let next = known.range(part.to_owned()..).next();
        next.is_some_and(|(value, _)| value.starts_with(part))
    };
    let cuts: Vec<usize> = text.rmatch_indices('…').map(|(cut, _)| cut).collect();
    for cut in cuts.into_iter().filter(|cut| *cut >= SHORTEST) {
        let mut starts = cut.saturating_sub(CUT_REACH)..=cut - SHORTEST;
        if let Some(start) = starts.find(|start| text.get(*start..cut).is_some_and(begins_a_value)) {
            text.replace_range(start..cut, MASK);
        }
    }
    text
}
