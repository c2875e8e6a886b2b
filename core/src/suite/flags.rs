//! The flags in a tool's arguments, as Go's `flag` and Cobra read them.

/// What follows one of these is not the tool's own.
const ENDS: [&str; 3] = ["--", "-args", "--args"];

/// The arguments of one call of a tool. A flag is named without its dashes.
#[derive(Clone, Debug)]
pub struct Flags(pub Vec<String>);

/// The name of a flag, and the value after its `=`.
fn split(word: &str) -> Option<(&str, Option<&str>)> {
    let flag = word.strip_prefix('-')?.trim_start_matches('-');
    match flag.split_once('=') {
        Some((name, value)) => Some((name, Some(value))),
        None => Some((flag, None)),
    }
}

impl Flags {
    fn own(&self) -> &[String] {
        let end = self.0.iter().position(|word| ENDS.contains(&word.as_str()));
        &self.0[..end.unwrap_or(self.0.len())]
    }

    /// The last one counts.
    fn position(&self, name: &str) -> Option<usize> {
        self.own().iter().rposition(|word| split(word).is_some_and(|(found, _)| found == name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        let at = self.position(name)?;
        match split(&self.0[at])? {
            (_, Some(value)) => Some(value),
            (_, None) => self.own().get(at + 1).map(String::as_str),
        }
    }

    /// The words that are no flags, nor the values of the flags `with_value`.
    pub fn positional(&self, with_value: &[&str]) -> Vec<&str> {
        let mut found = Vec::new();
        let mut words = self.own().iter();
        while let Some(word) = words.next() {
            match split(word) {
                None => found.push(word.as_str()),
                Some((name, None)) if with_value.contains(&name) => _ = words.next(),
                Some(_) => {}
            }
        }
        found
    }

    pub fn subcommand(&self, with_value: &[&str]) -> Option<&str> {
        self.positional(with_value).first().copied()
    }

    /// Removes a flag that takes a value.
    pub(super) fn remove(&mut self, name: &str) {
        while let Some(at) = self.position(name) {
            let is_apart = !self.0[at].contains('=') && at + 1 < self.own().len();
            self.0.drain(at..=at + usize::from(is_apart));
        }
    }

    /// Adds a flag where it overrides the others.
    pub(super) fn push(&mut self, flag: impl Into<String>) {
        let end = self.own().len();
        self.0.insert(end, flag.into());
    }
}
