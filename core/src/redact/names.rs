//! Whether a name says that its value is secret.

/// These count also where no mark parts them from the word before, as in `PGPASSWORD`.
const ENDINGS: [&str; 9] =
    ["password", "passwd", "passphrase", "token", "secret", "apikey", "credential", "credentials", "authorization"];
/// These also end other words, such as `bypass`.
const SHORT_WORDS: [&str; 3] = ["pass", "pwd", "pw"];
/// A key is secret only after one of these.
const KINDS_OF_KEY: [&str; 14] = [
    "api",
    "access",
    "secret",
    "private",
    "license",
    "licence",
    "encryption",
    "signing",
    "master",
    "auth",
    "client",
    "account",
    "app",
    "session",
];
/// Before `secret`, these make it the name of a Secret.
const KINDS_OF_REFERENCE: [&str; 9] =
    ["pull", "tls", "ssl", "ca", "cert", "certificate", "password", "credentials", "from"];
/// At the end of a name, these only say which of several values it is, or in what form.
const QUALIFIERS: [&str; 7] = ["old", "new", "previous", "next", "base", "hex", "plain"];
/// Before the last word, these make the name a switch.
const SWITCHES: [&str; 12] =
    ["use", "enable", "disable", "create", "generate", "require", "skip", "show", "ask", "no", "with", "empty"];

/// Of a dotted path, only the last part counts, and the one before it if the last is `key` or `value`.
pub fn is_secret_name(name: &str) -> bool {
    let mut parts = name.rsplit('.');
    let mut words = words_of(parts.next().unwrap_or_default());
    if words == ["key"] {
        // `secret.key` names a key of a Secret.
        let owner = words_of(parts.next().unwrap_or_default());
        return owner.last().is_some_and(|kind| kind != "secret" && KINDS_OF_KEY.contains(&kind.as_str()));
    }
    if words == ["value"] {
        words = words_of(parts.next().unwrap_or_default());
    }
    while words.last().is_some_and(|word| QUALIFIERS.contains(&word.as_str())) {
        words.pop();
    }
    let Some(last) = words.pop() else { return false };
    let before = words.last().map_or("", String::as_str);
    let is_reference = words.iter().any(|word| word == "existing")
        || last.starts_with("existing")
        || (last == "secret" && KINDS_OF_REFERENCE.contains(&before));
    // `PWD` is the working directory.
    if is_reference || SWITCHES.contains(&before) || name == "PWD" {
        return false;
    }
    ENDINGS.iter().any(|ending| last.ends_with(ending))
        || SHORT_WORDS.contains(&last.as_str())
        || KINDS_OF_KEY.iter().any(|kind| (last == "key" && before == *kind) || last.strip_suffix("key") == Some(kind))
}

/// The words of a name in any case style, in lower case and without numbers.
pub(super) fn words_of(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (at, letter) in letters.iter().enumerate() {
        let follows_lower = at > 0 && letters[at - 1].is_lowercase();
        let precedes_lower = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if !letter.is_alphabetic() || (letter.is_uppercase() && (follows_lower || precedes_lower)) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphabetic()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// What a name has in common with its other spellings: `my-app`, `myApp`, `my.app` and `VAR_MY_APP` are all `myapp`.
pub(super) fn essence(name: &str) -> String {
    let name = name.strip_prefix("VAR_").unwrap_or(name);
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
