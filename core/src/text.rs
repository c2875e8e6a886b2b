//! Shortening what programs print.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// The last `count` lines.
pub fn last_lines(text: &str, count: usize) -> &str {
    let text = text.trim_end();
    text.rmatch_indices('\n').nth(count.saturating_sub(1)).map_or(text, |(at, _)| &text[at + 1..])
}

/// kubeadm follows an error with a stack trace so long that its last lines hold nothing else.
pub fn without_go_stacks(text: &str) -> Cow<'_, str> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\S+\n\t\S+\.(go|s):\d+$\n?").unwrap());
    FRAME.replace_all(text, "")
}

/// At most about `limit` bytes: the head and the tail, with a note of what is left out.
pub fn head_and_tail(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}\n… {} bytes left out …\n{}", &text[..head], tail - head, &text[tail..])
}

/// A name that is safe as one component of a path.
pub fn file_name(text: &str) -> String {
    text.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || "-_=".contains(c) { c } else { '_' }).collect()
}

/// The first `digits` hex digits of a hash that is the same on every machine.
pub fn digest(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(bytes))[..digits].into()
}

/// Words as one line that a shell splits back into them.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let plain = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=./:,+@".contains(c));
    let quote = |word: &str| match plain(word) {
        true => word.to_owned(),
        false => shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned(),
    };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_on_line_and_character_boundaries() {
        assert_eq!(last_lines("a\nb\nc\n", 2), "b\nc");
        assert_eq!(last_lines("a", 2), "a");
        assert_eq!(head_and_tail("éééééé", 6), "é\n… 8 bytes left out …\né");
    }

    #[test]
    fn a_go_stack_leaves_only_its_message() {
        let stack = "main.main\n\tcmd/kubeadm/kubeadm.go:25\nruntime.goexit\n\t/go/src/runtime/asm_amd64.s:1371";
        let said = format!("see init.go:3\n\tfor why\n{stack}\nerror execution phase wait-control-plane\n{stack}");
        assert_eq!(without_go_stacks(&said), "see init.go:3\n\tfor why\nerror execution phase wait-control-plane\n");
    }

    #[test]
    fn a_shell_line_splits_back_into_its_words() {
        let words = ["run", "a b", "it's", "$(x)", "", "k=v"];
        assert_eq!(shlex::split(&shell_line(words)).unwrap(), words);
    }
}
