//! Finds the secrets in what a user wrote: a command's words, text that need not parse, and documents.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::Value;

use super::is_secret_name;
use crate::object;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Text without one of these holds no secret that has a name, and most text is passed by with that.
static HINT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)pass|pw|secret|token|key|credential|authorization|from-literal|://"));
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/:@\s]*:([^/\s]+)@"));
/// Where a list such as Helm's `a=1,b=2`, or a URL's query, goes on.
static NEXT_ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^\\][,&;][A-Za-z0-9_.\[\]-]+="));
/// A key and its value in YAML or JSON: in quotes, to the end of the line, or inside braces.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(^[ \t-]*|[{,][ \t]*|["'])([A-Za-z0-9_.-]+)(?:["']:|:[ \t])[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|[^{\[,}]*)"#)
});
/// An entry of a container's `env`.
static ENV_ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"name["']?:[ \t]*["']?([A-Za-z0-9_.-]+)["']?[, \t\r\n]+["']?value["']?:[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|\$\{[^}\n]*\}|\{\{.*\}\}|[^,}\r\n]*)"#,
    )
});
/// An assignment whose value a shell makes from a literal, as in `p=$(echo x | base64)`.
static SUBSTITUTION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([A-Za-z0-9_.=-]+=)([^ =]*\$\([^)]*\))"#));
static ECHO: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\( *(?:echo|printf) ([^|)]*)"));
static SECRET_KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"kind["']?:[ \t]*["']?Secret(?-u:\b)"#));
static DATA_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[ \t{,"'])(?:data|stringData)["']?:[ \t]*"#));
static FLOW_VALUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^[{,]\s*[^:{},]+:\s*("(?:[^"\\]|\\.)*"|'[^']*'|\$\{[^}]*\}|\{\{.*?\}\}|[^,}]*)\s*"#));

/// The secrets in a command's words.
pub fn in_words<S: AsRef<str>>(words: &[S]) -> Vec<String> {
    let mut found = Vec::new();
    let mut previous = "";
    let mut makes_config_map = false;
    for word in words {
        let mut word = word.as_ref();
        if previous == "create" || word == "secret" {
            makes_config_map = ["configmap", "cm"].contains(&word);
        }
        // A ConfigMap's literal is secret only by its name.
        if makes_config_map && let Some(rest) = word.strip_prefix("--from-literal") {
            word = rest.trim_start_matches('=');
        }
        found.extend(in_word(previous, word));
        previous = word;
    }
    found
}

/// The secrets in one word, which the word before it may name.
pub fn in_word(previous: &str, word: &str) -> Vec<String> {
    let is_flag = previous.starts_with('-') && !previous.contains('=');
    if is_flag && !word.starts_with('-') && is_secret_name(previous) {
        return vec![word.into()];
    }
    let literal = if previous == "--from-literal" { Some(word) } else { word.strip_prefix("--from-literal=") };
    if let Some((_, value)) = literal.and_then(|literal| literal.split_once('=')) {
        return vec![value.into()];
    }
    if !HINT.is_match(word) {
        return Vec::new();
    }
    let has_spaces = word.contains(char::is_whitespace);
    let is_shell_text = is_flag && !previous.starts_with("--") && previous.ends_with('c');
    let mut found = if has_spaces || word.contains('{') { in_text_of_word(word) } else { Vec::new() };
    found.extend(URL_PASSWORD.captures_iter(word).map(|url| url[1].to_owned()));
    for (at, _) in word.match_indices('=') {
        let (before, value) = (&word[..at], &word[at + 1..]);
        if has_spaces && (is_shell_text || before.contains(char::is_whitespace)) {
            break;
        }
        if is_secret_name(last_name(before)) {
            let end =
                NEXT_ASSIGNMENT.find(value).map_or(value.len(), |next| value.ceil_char_boundary(next.start() + 1));
            found.push(value[..end].into());
            // As Helm reads it.
            found.extend(value[..end].contains("\\,").then(|| value[..end].replace("\\,", ",")));
        }
    }
    found
}

/// A word may hold a whole command, or a document. A single word is not split again.
fn in_text_of_word(word: &str) -> Vec<String> {
    if word.contains(char::is_whitespace) { in_text(word) } else { in_documents(word) }
}

/// The name with which the text ends.
pub(super) fn last_name(text: &str) -> &str {
    text.rsplit(|letter: char| !letter.is_alphanumeric() && !"_.-[]".contains(letter)).next().unwrap_or_default()
}

/// The secrets in shell text, YAML, JSON or a template of those. It need not be well formed.
pub fn in_text(text: &str) -> Vec<String> {
    if !HINT.is_match(text) {
        return Vec::new();
    }
    let mut found = in_documents(text);
    for line in text.replace("\\\n", " ").lines().filter(|line| HINT.is_match(line)) {
        let plain_words = || line.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect();
        // A line that is its own only word would be searched for ever.
        let words = shlex::split(line).filter(|words| words.iter().all(|word| word.len() < line.len()));
        for value in in_words(&words.unwrap_or_else(plain_words)) {
            // What ends the command, or the YAML around it, is no part of the word.
            let marks: &[char] = if value.contains('{') { &[';', '&', '|', ','] } else { &[';', '&', '|', ',', '}'] };
            found.push(value.trim_end_matches(marks).into());
        }
        for assignment in SUBSTITUTION.captures_iter(line) {
            if !in_word("", &format!("{}value", &assignment[1])).is_empty() {
                found.extend(echoed(&assignment[2]));
            }
        }
    }
    let literals: Vec<String> = found.iter().flat_map(|value| echoed(value)).collect();
    [found, literals].concat()
}

/// What `echo` and `printf` are given inside `$(…)`, less their flags and formats.
fn echoed(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for call in ECHO.captures_iter(text) {
        words.extend(shlex::split(&call[1]).unwrap_or_default());
    }
    words.retain(|word| !word.starts_with(['-', '%']));
    words
}

fn in_documents(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in text.lines().filter(|line| HINT.is_match(line)) {
        for pair in PAIR.captures_iter(line).filter(|pair| is_secret_name(&pair[2])) {
            let (Some(opening), Some(value)) = (pair.get(1), pair.get(3)) else { continue };
            let begins_line = opening.start() == 0 && !opening.as_str().contains(['{', '"', '\'']);
            let rest = &line[value.start()..];
            let is_map = rest.starts_with(['{', '[']) && !rest.starts_with("{{");
            if !is_map {
                found.push(unquoted(if begins_line || rest.starts_with("${") { rest } else { value.as_str() }));
            }
        }
    }
    for entry in ENV_ENTRY.captures_iter(text).filter(|entry| is_secret_name(&entry[1])) {
        found.push(unquoted(&entry[2]));
    }
    for document in text.split("\n---").filter(|document| names_a_secret(document)) {
        for value in data_of(document) {
            found.extend(decoded(&value));
            found.push(value);
        }
    }
    found
}

/// Whether the text has `kind: Secret` in it.
pub(crate) fn names_a_secret(text: &str) -> bool {
    SECRET_KIND.is_match(text)
}

/// Whether the text has a Secret in it, or an `env` entry with a secret name.
pub fn makes_secrets(text: &str) -> bool {
    names_a_secret(text) || ENV_ENTRY.captures_iter(text).any(|entry| is_secret_name(&entry[1]))
}

/// The values under `data` and `stringData`, told by indentation or braces alone.
pub(super) fn data_of(document: &str) -> Vec<String> {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let mut values = Vec::new();
    // The indentation of the key whose entries are being read, and that of its entries.
    let (mut outer, mut inner) = (None, None);
    let mut offset = 0;
    for line in document.split_inclusive('\n') {
        let (start, content) = (offset, line.trim());
        offset += line.len();
        let is_control = content.starts_with("{{") && !content.contains(": ");
        if content.is_empty() || content.starts_with('#') || is_control {
            continue;
        }
        if outer.is_some_and(|outer| indentation(line) > outer) {
            let is_entry = indentation(line) <= *inner.get_or_insert(indentation(line));
            match content.split_once(':') {
                Some((_, value)) if is_entry => values.push(unquoted(value)),
                _ => values.push(content.into()),
            }
            continue;
        }
        (outer, inner) = (None, None);
        for key in DATA_KEY.find_iter(line) {
            let mut rest = &document[start + key.end()..];
            if !rest.starts_with('{') {
                outer = Some(indentation(line));
                values.push(unquoted(&line[key.end()..]));
            }
            while let Some(entry) = FLOW_VALUE.captures(rest) {
                values.push(unquoted(&entry[1]));
                rest = &rest[entry[0].len()..];
            }
        }
    }
    values.retain(|value| !value.is_empty());
    values
}

/// A scalar as it stands in YAML or JSON, without its quotes or a comment after it.
fn unquoted(scalar: &str) -> String {
    let scalar = scalar.trim();
    if let Some(Ok(text)) = serde_json::Deserializer::from_str(scalar).into_iter::<String>().next() {
        return text;
    }
    let scalar = scalar.split(" #").next().unwrap_or_default().trim();
    // What follows these is on the next lines.
    if ["|", "|-", ">", ">-"].contains(&scalar) { String::new() } else { scalar.trim_matches(['"', '\'']).into() }
}

pub(super) fn decoded(encoded: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// A scalar as text.
pub(super) fn spelt(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The secrets anywhere in a document: values under secret names, and those in Secrets, `env` and commands.
pub fn in_tree(tree: &Value) -> Vec<String> {
    let mut found = Vec::new();
    gather("", tree, &mut found);
    found
}

/// `name` is the key that the value stands under.
fn gather(name: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        // A schema describes passwords and holds none, and is most of a release's text.
        Value::Object(_) if name == "openAPIV3Schema" => {}
        Value::Object(fields) => {
            if object::kind(value) == "Secret" {
                found.extend(in_secret(value));
            }
            if fields.contains_key("value") && is_secret_name(object::text(&value["name"])) {
                found.extend(spelt(&value["value"]));
            }
            for (key, field) in fields {
                let is_generic = (key == "key" || key == "value") && !field.is_object();
                if is_generic { gather(&format!("{name}.{key}"), field, found) } else { gather(key, field, found) }
            }
        }
        Value::Array(items) => {
            let words: Vec<String> = items.iter().filter_map(spelt).collect();
            found.extend(in_words(&words));
            for item in items.iter().filter(|item| item.is_object() || item.is_array()) {
                gather(name, item, found);
            }
        }
        _ if HINT.is_match(name) && is_secret_name(name) => found.extend(spelt(value)),
        Value::String(text) => found.extend(in_text(text)),
        _ => {}
    }
}

/// The values in a Secret, or in a patch for one.
pub fn in_secret(secret: &Value) -> Vec<String> {
    /// What a ServiceAccount's Secret holds beside its token.
    const PUBLIC_KEYS: [&str; 2] = ["namespace", "ca.crt"];
    let is_token = secret["type"] == "kubernetes.io/service-account-token";
    let mut found = Vec::new();
    for field in ["stringData", "data"] {
        for (key, value) in secret[field].as_object().into_iter().flatten() {
            if value.is_null() || (is_token && PUBLIC_KEYS.contains(&key.as_str())) {
                continue;
            }
            let written = spelt(value).unwrap_or_else(|| value.to_string());
            found.push(decoded(&written).filter(|_| field == "data").unwrap_or(written));
        }
    }
    found
}
