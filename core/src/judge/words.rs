//! Telling apart the voices in a program's output.

use std::sync::LazyLock;

use regex::Regex;

/// What our proxy answers an API server that calls a webhook. The server quotes it in its refusal.
pub const NOBODY_SERVES: &str =
    "nothing serves this webhook: the node is simulated and no `start` step has `serve` for it";
pub const NOT_LISTENING: &str = "connection refused: the program that serves this webhook is not listening";

/// The text of a server's warning, if the line is one.
pub fn is_warning(line: &str) -> Option<&str> {
    // client-go prints the second form in programs that set no handler of their own, helm among them.
    let logged = || line.split_once(" warnings.go:")?.1.split_once("] ").map(|(_, text)| text);
    line.strip_prefix("Warning: ").or_else(logged)
}

/// Whether a shell, or a program such as `env`, says in this line that it could not run what it was given.
pub fn is_shell_complaint(line: &str) -> bool {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        let shell = r"(\S*/)?((ba|da|z)?sh(: -c)?(: line \d+|: \d+)?|\S+: (line )?\d+|env|xargs|timeout|nohup|sudo)";
        let what = "command not found|not found|No such file or directory|Permission denied|unbound variable";
        let syntax = "syntax error|Syntax error|unexpected EOF";
        Regex::new(&format!("^{shell}: (.*: ({what})$|{syntax})")).expect("the pattern is valid")
    });
    line.len() < 1000 && line.contains(": ") && COMPLAINT.is_match(line)
}

/// Whether kubectl says in this line that it was called wrongly, and so has asked the server nothing.
pub fn is_misuse_of_kubectl(line: &str) -> bool {
    let Some(error) = line.strip_prefix("error: ").or(line.strip_prefix("Error: ")) else { return false };
    let lacks_file = error.starts_with("the path \"") && error.ends_with("does not exist");
    lacks_file || ["unknown flag", "unknown shorthand flag", "unknown command"].iter().any(|it| error.starts_with(it))
}

/// Whether an API server says in these words, which a client may quote, that it had no time for a request. That is no
/// verdict on the request.
pub fn is_overload(words: &str) -> bool {
    const SIGNS: [&str; 10] = [
        "Timeout: request did not complete within",
        "unable to return a response in the time allotted",
        "etcdserver: request timed out",
        "etcdserver: too many requests",
        "etcdserver: leader changed",
        "resource quota evaluation timed out",
        "Too many requests, please try again later",
        "has received too many requests and has asked us to try again later",
        // A client has given up on discovery or on the schemas.
        "?timeout=32s\": net/http: request canceled (Client.Timeout exceeded",
        "?timeout=32s\": context deadline exceeded",
    ];
    let quotes_a_webhook = |line: &str| line.contains("calling webhook") || line.contains("admission webhook");
    words.lines().any(|line| !quotes_a_webhook(line) && SIGNS.iter().any(|sign| line.contains(sign)))
}
