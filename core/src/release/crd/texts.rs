//! Strings for a schema's format, pattern and length.

use regex_syntax::hir::{Class, Hir, HirKind};

/// An operator that is running may act on these, so they name no host that exists.
const FORMATS: [(&str, &str); 14] = [
    ("date-time", "2020-01-02T03:04:05Z"),
    ("datetime", "2020-01-02T03:04:05Z"),
    ("date", "2020-01-02"),
    ("duration", "1h"),
    ("byte", "ZXhhbXBsZQ=="),
    ("uri", "https://example.invalid/a"),
    ("email", "a@example.invalid"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("cidr", "192.0.2.0/24"),
    ("mac", "02:00:00:00:00:01"),
    ("uuid", "00000000-0000-4000-8000-000000000001"),
    ("uuid4", "00000000-0000-4000-8000-000000000001"),
    ("hexcolor", "#ffffff"),
];
const NAME_FORMATS: [&str; 3] = ["hostname", "k8s-short-name", "k8s-long-name"];
/// What the functions of Kubernetes' CEL library take, by a part of their names.
const ARGUMENTS: [(&str, &str); 6] = [
    ("duration(", "1h"),
    ("timestamp(", "2020-01-02T03:04:05Z"),
    ("url(", "https://example.invalid/a"),
    ("cidr(", "192.0.2.0/24"),
    ("ip(", "192.0.2.1"),
    ("quantity(", "1"),
];
/// Between them they break most patterns.
pub const ASSORTED: [&str; 10] = ["example", "other", "Example", "1", "a", "a-b", "a.b", "a_b", "a b/c!", ""];
/// The characters that are tried for a class, before its own first one.
const LETTERS: [char; 7] = ['a', '1', 'A', '-', '.', '_', ' '];
const MOST_BRANCHES: usize = 12;

pub fn of_format(format: &str) -> Option<&'static str> {
    FORMATS.iter().find(|(name, _)| *name == format).map(|(_, sample)| *sample)
}

/// It errs towards no, since the sample is always there to be taken instead. Servers ignore a format that is unknown.
pub fn has_format(text: &str, format: &str) -> bool {
    if NAME_FORMATS.contains(&format) {
        return !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    }
    if format == "date-time" {
        return text.parse::<jiff::Timestamp>().is_ok();
    }
    of_format(format).is_none_or(|sample| sample == text)
}

/// Strings that the functions in a rule can read.
pub fn for_functions_in(rule: &str) -> Vec<&'static str> {
    let rule = rule.to_lowercase();
    ARGUMENTS.iter().filter(|(call, _)| rule.contains(call)).map(|(_, sample)| *sample).collect()
}

/// Various strings that are likely to match a pattern, the shortest kind first, and some of each of these lengths.
pub fn matching(pattern: &str, lengths: &[usize]) -> Vec<String> {
    let Ok(tree) = regex_syntax::parse(pattern) else { return Vec::new() };
    let mut spelt = Vec::new();
    for repeats in 0..3 {
        for letter in 0..LETTERS.len() {
            for branch in 0..MOST_BRANCHES {
                spelt.push(Spelling { branch, letter, repeats, stretch: 0 }.of(&tree));
            }
        }
    }
    for &length in lengths {
        for repeats in 0..2 {
            let plain = Spelling { branch: 0, letter: 0, repeats, stretch: 0 };
            let stretch = length.saturating_sub(plain.of(&tree).chars().count());
            spelt.push(Spelling { stretch, ..plain }.of(&tree));
        }
    }
    // An empty string is valid more often than it is of use.
    spelt.sort_by_key(String::is_empty);
    spelt
}

/// One way through a pattern.
#[derive(Clone, Copy)]
struct Spelling {
    branch: usize,
    /// Which of [`LETTERS`] is tried first.
    letter: usize,
    /// How often each part is repeated, where it may be.
    repeats: u32,
    /// How many more characters are still to be put in.
    stretch: usize,
}

impl Spelling {
    fn of(mut self, tree: &Hir) -> String {
        let mut text = String::new();
        self.write(tree, &mut text);
        text
    }

    fn write(&mut self, tree: &Hir, text: &mut String) {
        match tree.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(class) => text.extend(self.letter_of(class)),
            HirKind::Capture(capture) => self.write(&capture.sub, text),
            HirKind::Alternation(branches) => self.write(&branches[self.branch % branches.len()], text),
            HirKind::Concat(parts) => {
                for part in parts {
                    self.write(part, text);
                }
            }
            HirKind::Repetition(repetition) => {
                let most = repetition.max.unwrap_or(u32::MAX) as usize;
                let mut times = most.min(self.repeats.max(repetition.min) as usize);
                if matches!(repetition.sub.kind(), HirKind::Class(_)) {
                    let more = self.stretch.min(most - times);
                    self.stretch -= more;
                    times += more;
                }
                for _ in 0..times {
                    self.write(&repetition.sub, text);
                }
            }
        }
    }

    fn letter_of(&self, class: &Class) -> Option<char> {
        let ranges: Vec<_> = match class {
            Class::Unicode(class) => class.iter().map(|range| range.start()..=range.end()).collect(),
            Class::Bytes(class) => class.iter().map(|range| char::from(range.start())..=range.end().into()).collect(),
        };
        let mut preferred = LETTERS.into_iter().cycle().skip(self.letter).take(LETTERS.len());
        let found = preferred.find(|letter| ranges.iter().any(|range| range.contains(letter)));
        found.or_else(|| ranges.iter().cycle().nth(self.branch).map(|range| *range.start()))
    }
}
