//! A command line in which a variable stands for each secret, so that it can be published and still be run.

use std::ops::Range;
use std::path::Path;

use indexmap::IndexMap;

use super::{Redactor, is_secret_name, is_setting, names, search};
use crate::text::shell_line;

impl Redactor {
    /// The words as one line for a shell, which refuses to run it until the variables are set.
    pub fn command_line(&self, words: &[String]) -> String {
        // Each variable's name, with the secret that it stands for.
        let mut variables = IndexMap::new();
        let mut line = Vec::new();
        let mut previous = "";
        for word in words {
            let (mut spelt, mut done) = (String::new(), 0);
            for place in self.places_in_word(previous, word) {
                let before = &word[..place.start];
                if place.start > done {
                    spelt += &shell_line([&word[done..place.start]]);
                }
                let label = if before.is_empty() { previous } else { before.trim_end_matches(['=', ' ', '"', '\'']) };
                let name = variable_for(search::last_name(label), &word[place.clone()], &mut variables);
                spelt += &format!("\"${{{name}:?}}\"");
                done = place.end;
            }
            if done < word.len() || word.is_empty() {
                spelt += &shell_line([&word[done..]]);
            }
            line.push(spelt);
            previous = word;
        }
        line.join(" ")
    }

    fn places_in_word(&self, previous: &str, word: &str) -> Vec<Range<usize>> {
        let named = search::in_word(previous, word);
        // The chart in `charts/postgres` may well have `postgres` as a password.
        let value = word.strip_prefix("--").and_then(|flag| flag.split_once('=')).map_or(word, |(_, value)| value);
        if named.is_empty() && Path::new(value).exists() {
            return Vec::new();
        }
        let mut places = self.places(word);
        // A value that is too short to be masked everywhere is still masked where its name stands.
        for value in named.iter().filter(|value| !value.is_empty() && !is_setting(value)) {
            let start = if value == word { Some(0) } else { word.rfind(&format!("={value}")).map(|at| at + 1) };
            if let Some(place) = start.map(|start| start..start + value.len()) {
                places.retain(|other| other.end <= place.start || other.start >= place.end);
                places.push(place);
            }
        }
        places.sort_by_key(|place| place.start);
        places
    }
}

/// `label` is what the command calls the value.
fn variable_for(label: &str, secret: &str, variables: &mut IndexMap<String, String>) -> String {
    let mut words = names::words_of(label);
    words.retain(|word| word.is_ascii());
    // Neither `USER` nor `HOME` may take the place of a secret.
    if !is_secret_name(label) || words.is_empty() || words == ["pwd"] {
        words.push("secret".into());
    }
    let stem = words.join("_").to_uppercase();
    let mut name = stem.clone();
    for number in 2.. {
        if variables.entry(name.clone()).or_insert_with(|| secret.into()) == secret {
            break;
        }
        name = format!("{stem}_{number}");
    }
    name
}
